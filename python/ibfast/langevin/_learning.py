"""The local learning coefficient of Lau, Furman, Wang, Murfet and Wei (2023)."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast._util.progress import Progress
from ibfast.langevin import _diagnostics
from ibfast.langevin._ensemble import Ensemble
from ibfast.langevin._hmc import HMC, refine
from ibfast.langevin._points import point
from ibfast.langevin._potentials import Potential, Quadratic, checked_potential
from ibfast.langevin._results import Saved
from ibfast.langevin._samplers import Sampler
from ibfast.langevin._tuning import burn

# An easy estimate gets by with a short burn-in. One that drags on starts again with a longer one.
_BURN_INS, _RETUNING = (80, 320, 1280), 4  # the latter is in draws for each step of the burn-in
_MOST_DRAWS = 2**18  # of each chain
_PATIENCE = 4000  # draws, after which chains that still disagree are given up
_GIVEN_STEPS = 10_000  # for a sampler that does not tune itself
_FULL_PASSES = 100  # of each chain, where steps take minibatches
_CHUNK = 2**20  # coordinates of draws that are held at once
_COPIES = 4  # of the trace, that extending it takes
_LEAST_VALUE = 0.25  # to which the tolerance is relative; a flat loss has the value 0
_CLEARLY_BELOW = 0.1  # in beta times the loss: a fifth of what one regular weight adds
# Where the loss is too sharp for the step size, a chain rejects many trajectories in a row, as it
# would by chance once in a million. Such places are as hard to enter as to leave, so chains that
# stick have missed more of them, and agree on a wrong value.
_STUCK_RUN, _MOST_STUCK = 8, 0.003  # equal draws in a row, and the share of draws that may be so
_MOST_REFINEMENTS = 6
_MOST_BIAS = 0.05  # relative, from the step size


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LearningCoefficient(Saved):
    """An estimate of how many weights, halved, the loss constrains near a point.

    Attributes
    ----------
    value : float
    error : float
        Its standard error from sampling. It leaves out the distance from this `beta` to the limit.
    r_hat : float
        The worse of those of the loss and of the distance from the point.
    converged : bool
    message : str
        Why not, if not.
    trace : ndarray, shape (chain, draw)
        ``beta * (f(w) - f(x))`` after the burn-in. `value` is its mean.
    beta : float
    """

    value: float
    error: float
    r_hat: float
    converged: bool
    message: str
    trace: Floats
    beta: float

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return (
            f"LearningCoefficient({self.value:.4g} +- {self.error:.2g}, r_hat={self.r_hat:.3f}, "
            f"converged={self.converged}{': ' if self.message else ''}{self.message})"
        )


def learning_coefficient(
    potential: Potential,
    x: ArrayLike,
    *,
    beta: float | None = None,
    localization: float = 1.0,
    sampler: Sampler | None = None,
    steps: int | None = None,
    chains: int = 4,
    tolerance: float = 0.005,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> LearningCoefficient:
    """Estimate ``beta * (E f(w) - f(x))``, under ``exp(-beta f(w) - localization |w - x|**2 / 2)``.

    As `beta` grows this tends to the learning coefficient at the minimum `x`. That is half the
    number of weights at a regular minimum, and less at a singular one.

    Parameters
    ----------
    potential : a potential, such as `NetworkLoss`
    x : array_like, shape (dim,)
        A local minimum, such as ``potential.flatten(run.weights)``.
    beta : float, optional
        By default 1 / log N for a sum over N examples, and N / log N for a mean.
    localization : float
        The precision of the Gaussian that keeps the chains near `x`.
    sampler : optional
        By default ``HMC()``. With ``SGLD(step_size, batch_size=...)`` each chain makes only 100
        full passes. SGLD and SGHMC run a second time at half the step size, to measure their bias.
    steps : int, optional
        Of each chain; the first third are burn-in. By default `HMC()` goes on until it reaches
        `tolerance`, and other samplers take 10,000.
    tolerance : float
        The relative standard error at which `HMC()` stops, unless `steps` is given.
    chains, seed, threads, progress
        As for `sample`.

    Returns
    -------
    LearningCoefficient

    Warns
    -----
    ConvergenceWarning
        With the cause, whenever `converged` is False.

    Examples
    --------
    >>> found = lv.learning_coefficient(lv.Quadratic(1), np.zeros(6), beta=1e4)
    >>> round(found.value, 1), found.converged
    (3.0, True)
    """
    x = point("x", x, checked_potential(potential).dim)
    if beta is None and (beta := potential._natural_beta()) is None:
        raise ValueError(f"beta is None, and {potential!r} is no sum over examples; give beta")
    beta, tolerance = checks.positive("beta", beta), checks.positive("tolerance", tolerance)
    tether = Quadratic(checks.positive("localization", localization), x)
    sampler = checks.instance("sampler", sampler or HMC(), Sampler, "one such as lv.SGLD(1e-5)")
    if sampler.temperature != 1:
        raise ValueError(
            f"the sampler's temperature is {sampler.temperature}; expected 1: set beta"
        )
    if steps is not None:
        steps = checks.integer("steps", steps, least=12)
    elif not sampler._tunes:
        steps = _GIVEN_STEPS
    if not np.isfinite(baseline := potential._evaluate(x[None], gradient=False)[0]):
        raise ValueError(f"the potential is {baseline} at x; expected a local minimum")

    def estimate(rule: Sampler, factor: int = 1) -> _Coefficient:
        run = Ensemble(beta * potential + tether, x, rule, chains, seed, threads)
        found = _Coefficient(run, beta * (potential - baseline), x)
        total = steps and factor * steps
        with Progress(progress, "learning coefficient", total) as bar:
            found.take(total, bar) if total else found.reach(tolerance, bar)
        return found

    found = estimate(sampler)
    fault = found.fault(math.inf if steps else tolerance)
    if not fault and not sampler._exact:
        fault = _bias(found, estimate(_halved(sampler), 2))
    if fault:
        warn_unconverged(f"the learning coefficient is unreliable: {fault}")
    return LearningCoefficient(
        found.value, found.error, found.r_hat, not fault, fault, found.trace, beta
    )


class _Coefficient:
    def __init__(self, run: Ensemble, excess: Potential, centre: Floats) -> None:
        self._run, self._excess, self._centre = run, excess, centre
        self.trace = self._distances = np.zeros((len(run.x), 0))
        self.value = self.error = self.r_hat = math.nan

    def take(self, steps: int, bar: Progress) -> None:
        rest, batched = steps - steps // 3, getattr(self._run.sampler, "batch_size", None)
        thin = -(-rest // (_FULL_PASSES if batched else _MOST_DRAWS))
        self._require_room(rest // thin)
        burn(self._run, steps // 3, bar, pooled=True)
        self._extend(rest // thin, thin, bar)

    def reach(self, tolerance: float, bar: Progress) -> None:
        for burn_in in _BURN_INS[:-1]:
            burn(self._run, burn_in, bar, pooled=True)
            if self._attempt(burn_in // 2, tolerance, bar, most=_RETUNING * burn_in):
                return
        burn(self._run, _BURN_INS[-1], bar, pooled=True)
        for left in reversed(range(_MOST_REFINEMENTS + 1)):
            if self._attempt(_BURN_INS[-1] // 2, tolerance, bar, may_refine=left > 0):
                return
            refine(self._run.memory)

    def _attempt(
        self,
        first: int,
        tolerance: float,
        bar: Progress,
        *,
        most: float = math.inf,
        may_refine: bool = False,
    ) -> bool:
        """Draw afresh until the matter is settled, or return False to try other settings."""
        self.trace = self._distances = self.trace[:, :0]
        self._run.divergences[:] = 0
        self._extend(first, 1, bar)
        while self.fault(tolerance) and self.trace.min() >= -_CLEARLY_BELOW:
            count = self.trace.shape[1]
            diverged = self._run.divergences.any()
            if count > most or (may_refine and (diverged or self._sticks())):
                return False
            if diverged:  # more draws cannot mend that
                return most == math.inf
            if count >= (_MOST_DRAWS if self.r_hat <= _diagnostics.MIXED else _PATIENCE):
                break
            self._extend(min(count // 2, _MOST_DRAWS - count), 1, bar)
        return True

    def _sticks(self) -> bool:
        moves = np.flatnonzero(np.diff(self._distances.ravel(), prepend=-1, append=-1))
        runs = np.diff(moves)
        return bool(runs[runs >= _STUCK_RUN].sum() > _MOST_STUCK * self._distances.size)

    def fault(self, tolerance: float) -> str:
        """Why the estimate cannot be trusted, or nothing."""
        if not np.isfinite(self.trace).all():
            return "a chain diverged; lower the sampler's step_size"
        if self.trace.min() < -_CLEARLY_BELOW:
            return (
                f"chains found a loss below that at x, by {-self.trace.min():.3g} / beta, so x is "
                "no minimum at this scale; train further, or raise localization"
            )
        if not self.r_hat <= _diagnostics.MIXED:
            return (
                f"the chains disagree or stand still (r_hat is {self.r_hat:.3g}); take more steps, "
                "or raise localization"
            )
        if self._sticks():
            return (
                "the chains stick where the loss is sharpest, and so see too little of those "
                "places; lower beta or the sampler's step_size, or raise localization"
            )
        if count := self._run.divergences.sum():
            return (
                f"{count} trajectories diverged, so the chains miss where the loss is sharpest; "
                "lower beta or the sampler's step_size, or raise localization"
            )
        if not self.error <= tolerance * max(abs(self.value), _LEAST_VALUE):
            return f"the error is still {self.error:.2g}; use more chains, or raise tolerance"
        return ""

    def _require_room(self, count: int) -> None:
        chains = len(self._run.x)
        held = (_COPIES + _diagnostics.COPIES) * chains * count
        self._run.require_room(f"judging {count} draws of each of {chains} chains", held)

    def _extend(self, count: int, thin: int, bar: Progress) -> None:
        run, traces, distances = self._run, [self.trace], [self._distances]
        self._require_room(self.trace.shape[1] + count)
        chunk = max(_CHUNK // run.x.size, 1)
        for first in range(0, count, chunk):
            draws = run.draw(thin * min(chunk, count - first), thin, bar)
            live = np.isfinite(draws[..., 0])
            traces.append(np.full_like(draws[..., 0], np.nan))
            traces[-1][live] = self._excess._evaluate(draws[live], gradient=False)
            distances.append(np.linalg.norm(draws - self._centre, axis=2))
        self.trace, self._distances = np.hstack(traces), np.hstack(distances)
        self.value, self.error = float(self.trace.mean()), 0.0
        judged = [self._distances]
        if np.ptp(self.trace) != 0:  # a flat loss has no error
            self.error = _diagnostics.error_of_mean(self.trace[..., None]).item()
            judged.append(self.trace)
        self.r_hat = float(_diagnostics.r_hat(np.stack(judged, axis=2)).max())


def _halved(sampler: Sampler) -> Sampler:
    """The same dynamics, in twice as many steps."""
    size = sampler.step_size
    if callable(size):
        return dataclasses.replace(sampler, step_size=lambda step: size(step // 2) / 2)
    return dataclasses.replace(sampler, step_size=size / 2)


def _bias(coarse: _Coefficient, fine: _Coefficient) -> str:
    """Bias grows at least in proportion to the step size, so it is at most twice the change."""
    change = abs(coarse.value - fine.value)
    noise = 2 * math.hypot(coarse.error, fine.error)  # two standard errors
    if change <= max(noise, _MOST_BIAS * abs(fine.value) / 2):
        return ""
    return (
        f"at half the step size the estimate goes from {coarse.value:.4g} to {fine.value:.4g}; "
        "lower step_size, or raise batch_size"
    )
