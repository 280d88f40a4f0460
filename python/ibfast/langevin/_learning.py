"""The local learning coefficient of Lau, Furman, Wang, Murfet and Wei (2023)."""

from __future__ import annotations

import dataclasses
import math
import time

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast._util.progress import Progress
from ibfast.langevin import _diagnostics
from ibfast.langevin._ensemble import Ensemble
from ibfast.langevin._hmc import HMC, LEAPFROG_STEPS, MOST_LEAPFROG_STEPS, leapfrog_steps, refine
from ibfast.langevin._points import point
from ibfast.langevin._potentials import Potential, Quadratic, checked_potential
from ibfast.langevin._results import Saved
from ibfast.langevin._samplers import Sampler
from ibfast.langevin._tuning import burn, retune

# An easy estimate gets by with a short burn-in. One that drags on starts again with a longer one.
_BURN_INS, _RETUNING = (80, 320, 1280), 4  # the latter is in draws for each step of the burn-in
_MOST_DRAWS = 2**18  # of each chain
_PATIENCE = 4000  # draws, after which chains that still disagree are given up
_GIVEN_STEPS = 10_000  # for a sampler that does not tune itself
_FULL_PASSES = 100  # of each chain, where steps take minibatches
_CHUNK = 2**20  # coordinates of draws that are held at once
_COPIES = 10  # of the trace, that extending it takes
_LEAST_VALUE = 0.25  # to which the tolerance is relative; a flat loss has the value 0
_CLEARLY_BELOW = 0.1  # in beta times the loss: a fifth of what one regular weight adds
# Where the loss is too sharp for the step size, a chain rejects many trajectories in a row, as it
# would by chance once in a million. Such places are as hard to enter as to leave, so chains that
# stick have missed more of them, and agree on a wrong value.
_STUCK_RUN, _MOST_STUCK = 8, 0.003  # equal draws in a row, and the share of draws that may be so
_MOST_REFINEMENTS = 6
# Crossing the flat directions takes long trajectories, but the loss varies along the stiff ones,
# which a few leapfrog steps renew. So short trajectories follow each long one, at half of its cost.
_SHORT, _WORTH_AVERAGING = 16, 128  # leapfrog steps of a short one, and of a long one at least
# Where the flat directions curve, as in a deep network, no fixed metric helps. A chain then crosses
# them as a random walk unless its trajectories are longer than HMC's own limit.
_LONGEST, _FEWEST_LONG = (
    8192,
    32,
)  # leapfrog steps; such trajectories that tune, and that are judged
_MOST_BIAS = 0.05  # relative, from the step size
_INTERRUPT = "Ctrl-C"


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
        ``beta * (f(w) - f(x))`` after the burn-in. `value` is its mean. Where `HMC()` follows a
        long trajectory with short ones, an entry is their mean.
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
    max_seconds: float | None = None,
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
    max_seconds : float, optional
        Return the estimate so far after about this long. So does Ctrl-C, once there is one.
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

    limit = math.inf if max_seconds is None else checks.positive("max_seconds", max_seconds)
    deadline = time.monotonic() + limit

    def estimate(rule: Sampler, factor: int = 1) -> _Coefficient:
        run = Ensemble(beta * potential + tether, x, rule, chains, seed, threads)
        with _Timed(progress, steps and factor * steps, deadline) as bar:
            found = _Coefficient(run, beta * (potential - baseline), x, bar)
            try:
                found.take(factor * steps) if steps else found.reach(tolerance, localization)
            except _OutOfTimeError:
                found.stop(f"max_seconds={limit:g}")
            except KeyboardInterrupt:
                if factor == 1 and not found.has_draws:
                    raise
                found.stop(_INTERRUPT)
        return found

    found = estimate(sampler)
    fault = found.fault(math.inf if steps and not found.stopped else tolerance)
    if found.stopped and (fault or found.stopped == _INTERRUPT or not sampler._exact):
        fault = f"{found.stopped} stopped the chains early{fault and ', and '}{fault}"
    if not fault and not sampler._exact:
        fault = _bias(found, estimate(_halved(sampler), 2))
    if fault:
        warn_unconverged(f"the learning coefficient is unreliable: {fault}")
    return LearningCoefficient(
        found.value, found.error, found.r_hat, not fault, fault, found.trace, beta
    )


class _OutOfTimeError(Exception):
    pass


class _Timed(Progress):
    """The chains report after every slice of steps, which is when they can stop."""

    def __init__(self, show: bool | None, total: int | None, deadline: float) -> None:
        super().__init__(show, "learning coefficient", total)
        self._deadline = deadline

    def update(self, done: int, **figures: float) -> None:
        super().update(done, **figures)
        if done and time.monotonic() > self._deadline:
            raise _OutOfTimeError


class _Coefficient:
    """The latest estimate, and the draws that will make the next."""

    def __init__(self, run: Ensemble, excess: Potential, centre: Floats, bar: Progress) -> None:
        self._run, self._excess, self._centre, self._bar = run, excess, centre, bar
        self.trace = self._moved = np.zeros((len(run.x), 0))
        self.value = self.error = self.r_hat = self._least = math.nan
        self.stopped, self._divergences = "", 0
        # For each draw: its mean and least excess, its distance, and whether it moved.
        self._parts: list[Floats] = []

    def take(self, steps: int) -> None:
        rest, batched = steps - steps // 3, getattr(self._run.sampler, "batch_size", None)
        thin = -(-rest // (_FULL_PASSES if batched else _MOST_DRAWS))
        self._require_room(rest // thin)
        burn(self._run, steps // 3, self._bar, pooled=True)
        self._extend(rest // thin, thin)

    def reach(self, tolerance: float, localization: float) -> None:
        run = self._run
        for stage, burn_in in enumerate(_BURN_INS):
            self._parts = []
            burn(run, burn_in, self._bar, pooled=True)
            wanted = leapfrog_steps(run.memory, localization)
            capped = wanted > 2 * MOST_LEAPFROG_STEPS and not run.memory[0, LEAPFROG_STEPS, 0]
            first = burn_in // 2
            if capped and stage:
                run.memory[:, LEAPFROG_STEPS, 0], first = min(wanted, _LONGEST), _FEWEST_LONG
                retune(run, _FEWEST_LONG, self._bar)
                break
            if burn_in == _BURN_INS[-1]:
                break
            most = first if capped else _RETUNING * burn_in
            if self._attempt(first, tolerance, most=most, averaged=stage > 0):
                return
        for left in reversed(range(_MOST_REFINEMENTS + 1)):
            if self._attempt(first, tolerance, may_refine=left > 0):
                return
            refine(run.memory)

    @property
    def has_draws(self) -> bool:
        return bool(self.trace.size or self._parts)

    def stop(self, cause: str) -> None:
        """Judge what there is. In the first burn-in, that is where the chains stand."""
        if not self.has_draws:
            self._note(self._run.x, self._run.x[:, None, None])
        if not self.trace.size or self._count >= min(self.trace.shape[1], _BURN_INS[0]):
            self._judge()
        self.stopped = cause

    def _attempt(
        self,
        first: int,
        tolerance: float,
        *,
        most: float = math.inf,
        may_refine: bool = False,
        averaged: bool = True,
    ) -> bool:
        """Draw afresh until the matter is settled, or return False to try other settings."""
        self._parts, self._run.divergences[:] = [], 0
        length = min(leapfrog_steps(self._run.memory), MOST_LEAPFROG_STEPS)
        short = length // (2 * _SHORT) * (averaged and length >= _WORTH_AVERAGING)
        patience = _PATIENCE / max(self._run.memory[0, LEAPFROG_STEPS, 0] / MOST_LEAPFROG_STEPS, 1)
        self._extend(first, short=short)
        while self.fault(tolerance) and self._least >= -_CLEARLY_BELOW:
            count = self._count
            if count > most or (may_refine and (self._divergences or self._sticks())):
                return False
            if self._divergences:  # more draws cannot mend that
                return most == math.inf
            if count >= (_MOST_DRAWS if self.r_hat <= _diagnostics.MIXED else patience):
                break
            self._extend(min(count // 2, _MOST_DRAWS - count), short=short)
        return True

    def _sticks(self) -> bool:
        runs = np.diff(np.flatnonzero(np.r_[1, self._moved.ravel(), 1]))
        return bool(runs[runs >= _STUCK_RUN].sum() > _MOST_STUCK * self._moved.size)

    def fault(self, tolerance: float) -> str:
        """Why the estimate cannot be trusted, or nothing."""
        if not np.isfinite(self.trace).all():
            return "a chain diverged; lower the sampler's step_size"
        if self._least < -_CLEARLY_BELOW:
            return (
                f"chains found a loss below that at x, by {-self._least:.3g} / beta, so x is "
                "no minimum at this scale; train further, or raise localization"
            )
        if self.trace.shape[1] < _diagnostics.FEWEST_DRAWS:
            return "their draws are too few to judge"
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
        if count := self._divergences:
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

    @property
    def _count(self) -> int:
        return sum(part.shape[2] for part in self._parts)

    def _extend(self, count: int, thin: int = 1, short: int = 0) -> None:
        run = self._run
        self._require_room(self._count + count)
        chunk = max(_CHUNK // (run.x.size * (1 + short)), 1)
        for first in range(0, count, chunk):
            size, begun, start = min(chunk, count - first), run.step, run.x.copy()
            draws = np.full((len(start), size, 1 + short, start.shape[1]), np.nan)
            try:
                self._fill(draws, thin)
            finally:  # what was drawn before a stop counts too
                taken = (run.step - begun) // (thin * (1 + short))
                if done := size if run.diverged_at.min() >= 0 else taken:
                    self._note(start, draws[:, :done])
        self._judge()

    def _fill(self, draws: Floats, thin: int) -> None:
        run, (chains, count, each, dim) = self._run, draws.shape
        if each == 1:
            run.fill(draws.reshape(chains, count, dim), thin, self._bar)
            return
        lengths = run.memory[:, LEAPFROG_STEPS, 0]
        usual = lengths.copy()
        for own in draws.swapaxes(0, 1):
            own[:, :1], lengths[:] = run.draw(1, 1, self._bar), _SHORT
            own[:, 1:], lengths[:] = run.draw(each - 1, 1, self._bar), usual

    def _note(self, start: Floats, draws: Floats) -> None:
        """The draws from `start` are (chain, draw, trajectory, dim), the long trajectory first."""
        excess, live = np.full(draws.shape[:3], np.nan), np.isfinite(draws[..., 0])
        excess[live] = self._excess._evaluate(draws[live], gradient=False)
        before = np.concatenate([start[:, None], draws[:, :-1, -1]], axis=1)
        distances = np.linalg.norm(draws[:, :, 0] - self._centre, axis=2)
        moved = (draws[:, :, 0] != before).any(axis=2)
        self._parts.append(np.array([excess.mean(axis=2), excess.min(axis=2), distances, moved]))

    def _judge(self) -> None:
        self._parts = [np.concatenate(self._parts, axis=2)]
        trace, least, distances, self._moved = self._parts[0]
        self.trace = trace.copy()
        self._least, self._divergences = float(least.min()), int(self._run.divergences.sum())
        self.value, self.error = float(self.trace.mean()), 0.0
        judged = [distances]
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
    if fine.stopped:
        return f"{fine.stopped} stopped the run at half the step size, so the bias is unknown"
    change = abs(coarse.value - fine.value)
    noise = 2 * math.hypot(coarse.error, fine.error)  # two standard errors
    if change <= max(noise, _MOST_BIAS * abs(fine.value) / 2):
        return ""
    return (
        f"at half the step size the estimate goes from {coarse.value:.4g} to {fine.value:.4g}; "
        "lower step_size, or raise batch_size"
    )
