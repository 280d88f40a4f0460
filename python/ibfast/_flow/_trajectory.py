"""Gradient flow, followed on a clock on which it never slows down.

The symbols are those of `_primal_dual`. At first the clock s is the one on which the multipliers q
sum to 1:

    dw/ds = J' Z' q,    dt = exp(shift) ds.

Once the margin reaches `cap`, weight decay holds it there and the scale grows on as a logarithm:

    dw/ds = J' Z' q - decay * (w - anchor),    d log(scale)/ds = decay,    the shift is fixed.

By homogeneity that is the same flow, except that the loss sharpens no further, which turns the
direction by about 1 / cap.

A coupled loss is followed on the true clock: for ever, or until it has become exponential. So is
any loss under the Krylov solver, or under weight decay.
Once classes are seen to overlap, the clock s is the log of the time, and the shift is s itself.
Once those that overlap have settled, `hold` keeps them there, and the first clock serves the rest.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from ibfast._flow._bdf import Bdf
from ibfast._flow._krylov import Krylov
from ibfast._flow._model import Smooth
from ibfast._flow._overlap import Overlapping
from ibfast._flow._primal import Primal
from ibfast._flow._primal_dual import NEGLIGIBLE, PrimalDual
from ibfast._flow._stall import StallDetector
from ibfast._flow._step import Elimination, Guess, State
from ibfast._flow._system import Systems
from ibfast._problem.coupled import Coupled, Squared
from ibfast._problem.groups import Indices
from ibfast._problem.losses import EXPONENTIAL, MarginLoss, log_sum_exp
from ibfast._problem.rows import ChosenRows
from ibfast._problem.vectors import length, unit
from ibfast._util.checks import Floats

# Under the cap, the starting weights decay only to this share of the norm. A coordinate that
# shrinks for a long while would otherwise reach exactly zero, and could never grow again.
_ANCHOR = 1e-10
_STEEP = 1e3  # a held margin then errs by about 1e-6, and its rounding stays harmless at the cap
_EPS = float(np.finfo(float).eps)
_LONGEST = 1e6  # step under the cap, in units of the decay time; rounding grows with it
_LONGEST_INEXACT = 0.7  # without the curvature, Newton's method diverges on steps longer than 1
_LARGEST_STEP = 1e300  # beyond it nothing moves, and the step's arithmetic would overflow
_FIRST_STEP = 0.5  # moves the weights by this share of the tolerance
_MOST_FAILURES = 100  # in a row, which shrink a step by far more than rounding resolves
_NOISY = 0.01  # rounding errors above this share of the tolerance can get steps refused
_USUAL_TOL = 1e-6  # which the limit must meet, however rough the path may be
_UPHILL = 0.5  # a relative rise of the log loss that no step's own error explains
_COARSE_MULTIPLIERS = 1e-11  # `rounding` above which only a pivoted system finds them well enough
_LOOSENING = 30  # of the tolerance, after a setback
_MOST_SETBACKS = 4  # enough to loosen the finest usual tolerance, and then to try the coarsest
_TAIL = 7  # beyond a margin of this - log(tol), a tailed loss is exponential to 0.1% of tol
_SMALLEST_TRACKED = 1e-4  # under the cap, errors in weights count against this share of the typical
_NEGLIGIBLE_SHIFT = 40  # time at a shift this far below the last is lost in rounding
_LONGEST_LOG_STEP = 30  # on the log of the time, where a step that nothing limits could overflow
_LAST_SHIFT = 1400  # the roots of the multipliers overflow just beyond it
_LARGEST_EXPONENT = 100  # of a loss that the true clock can start from
_HUGE = 1e300  # stands for infinity, which the root finder cannot take
_FRACTION_ROUNDING = 1e-15
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(24)  # integrate exp over that range


@dataclasses.dataclass(frozen=True)
class Moment:
    """The true weights are `weights` times exp(log_scale)."""

    weights: Floats
    log_scale: float
    log_time: float


class Trajectory:
    """`tol` is each step's relative error: in every weight if `entrywise`, else in the norm.

    Where rounding errors keep refusing steps, it is loosened as far as `coarsest`. `on_attempt` is
    called before each attempt at a step.
    """

    def __init__(
        self,
        model: Smooth,
        loss: MarginLoss | Coupled,
        start: Floats,
        on_attempt: Callable[[], None],
        *,
        tol: float,
        coarsest: float,
        entrywise: bool,
        cap: float,
        decay: float,
    ) -> None:
        self._model, self.rows, self._on_attempt = model, model.rows, on_attempt
        systems, self._primal = Systems(), None
        overflows = loss is EXPONENTIAL and model.margins(start).min() < -_LARGEST_EXPONENT
        if isinstance(loss, Coupled) or (model.matrix_free and not overflows):
            self._primal = (Krylov if model.matrix_free else Primal)(model, systems, loss)
        self._loss = loss if isinstance(loss, MarginLoss) else EXPONENTIAL
        self._tol, self._entrywise, self._cap = tol, entrywise, cap
        self._primal_dual = PrimalDual(model, systems, self._loss, tol)
        self._start_direction = unit(start)
        self._floor = length(start) / math.sqrt(len(start)) or 1.0
        self._overlap: Overlapping | None = None
        self._decay, self._stalls, self._coarsest = 0.0, StallDetector(start), coarsest
        self._weight_decay, self._anchor, self.capped = decay, 0.0, False
        self._least_noise = _NOISY * min(tol, _USUAL_TOL) / _EPS / model.rows.norms.max()
        self.steps = 0
        # Against cancellation: by decay, `fit_outputs`, `follow_overlap` or `hold`.
        self.protected, self.holds = decay > 0, False
        self.after_records: tuple[float, bool] | None = None  # the accuracy to go on with
        self.now = self._earlier = Moment(start, 0.0, -math.inf)
        self.point = self._evaluate(start)
        self._earlier_shift = self.point.shift
        self._restart()

    @property
    def growing(self) -> slice:
        """The rows that are not held."""
        return self._primal_dual.growing

    @property
    def stable(self) -> bool:
        """Whether the last step was so long that it would have exposed any growing direction."""
        return self._bdf.last_step * self._decay >= _LONGEST / 10

    @property
    def rounding(self) -> float:
        """About the rounding error of the margins that carry weight, relative to their size."""
        point, own = self.point, self.growing
        errors, q = self._primal_dual.margin_rounding(point.predictor)[own], point.multipliers[own]
        return float(q @ errors / (q @ np.abs(point.margins[own])))

    @property
    def disturbed(self) -> bool:
        """Whether rounding errors in the sum of the rows could have moved the last step notably.

        They cannot along directions in which the loss is curved, since the step damps those.
        """
        point, step = self.point, self._primal_dual
        if (system := step.systems.last) is None:
            return False
        used = np.flatnonzero(point.multipliers)
        terms = point.multipliers[used] @ np.abs(self.rows[used])
        noise = (_EPS * terms + NEGLIGIBLE * terms.max()) * np.cos(np.arange(len(terms)) ** 2)
        response = Elimination(step, system, point.weights, point.weights, noise)
        response.add(response.solve(np.zeros(len(system.rows)), point.weights))
        return self._norm(response.move) > _NOISY

    def fit_outputs(self, fitted: Floats) -> None:
        """Under the squared loss, take the best fit's outputs as targets, which is the same flow.

        Residuals that no predictor can remove cancel in the gradient only to rounding. Over a long
        time, that error would push the weights along directions that X does not see.
        """
        assert self._primal is not None
        self._primal.loss, self.protected = Squared(fitted), True

    def follow_overlap(self) -> None:
        """Go on in the form for classes that overlap, which cannot take huge margins."""
        loss = self._primal.loss if self._primal else self._loss
        point, self._overlap = self.point, Overlapping(loss, self._model)
        self._primal = Primal(self._model, Systems(independent=True), self._overlap)
        shift, self.protected = max(self.now.log_time, point.shift), True
        self.point = self._primal.at(
            point.weights, point.gradient * math.exp(shift - point.shift), shift
        )
        self._restart()

    def hold(self, growing: NDArray[np.bool_], anchors: Indices, margins: Floats) -> None:
        """Go on with the `growing` rows, whose loss is exponential by now, and hold the anchors.

        Each is held at its margin by a pair of steep, opposite exponentials. They stand for the
        loss of the rows that overlap, which on this clock has become as steep as a constraint.
        """
        chosen = np.concatenate([np.flatnonzero(growing), anchors, anchors])
        factors = np.repeat([1, _STEEP, -_STEEP], [growing.sum(), len(anchors), len(anchors)])
        self.rows = ChosenRows(self.rows, chosen, factors)
        self._model = dataclasses.replace(self._model, rows=self.rows)
        shifts = _STEEP * np.append(margins, -margins) - math.log(len(anchors) or 1)
        self._primal_dual = PrimalDual(self._model, Systems(), EXPONENTIAL, self._tol, held=shifts)
        self._primal, self._overlap, self._loss = None, None, EXPONENTIAL
        self.protected = self.holds = True
        self.point = self._evaluate(self.point.weights)
        self._restart()

    def anchor(self) -> None:
        """Let the starting weights decay only to a small share of the norm."""
        self._anchor = _ANCHOR

    def advance(self) -> bool:
        """Take one step, or return False if none can be taken."""
        least = self.point.margins[self.growing].min()
        if self._weight_decay and not self._decay and self.point.shift > -_LARGEST_EXPONENT:
            self._start_weight_decay()
        tailed = self._primal and (isinstance(loss := self._primal.loss, MarginLoss) or loss.tailed)
        if tailed and not self._decay and least >= _TAIL - math.log(self._tol):
            self._primal = None
            self.point = self._evaluate(self.point.weights)
            self._restart()
        if not (self.capped or self._primal) and least >= self._cap:
            self._start_decay()
        self._set_error_scales()
        if self._stalls.drifting(self.steps, self.point.weights, self._error_scales):
            return False
        noisy, failures = self._noisy(), 0
        while self._stalls.setbacks <= _MOST_SETBACKS:
            self._on_attempt()
            if self._stalls.setback(self.steps, self.point.weights, noisy):
                self._loosen()
            if self._decay:
                longest = _LONGEST if self._model.exact_curvature else _LONGEST_INEXACT
                self._bdf.step = min(self._bdf.step, longest / self._decay)
            if self._overlap:
                self._bdf.step = min(
                    self._bdf.step, _LONGEST_LOG_STEP, _LAST_SHIFT - self.point.shift
                )
            if not 0 < self._bdf.step < _LARGEST_STEP:
                break
            if self._attempt():
                return True
            failures += 1
            if failures % _MOST_FAILURES == 0:
                if not (noisy and self._loosen()):
                    break
                self._restart()
        return False

    def within(self, fraction: float) -> Moment:
        """The moment at this fraction of the last step."""
        weights = self._bdf.before((1 - fraction) * self._bdf.last_step)[:-1]
        return Moment(weights, *self._clocks(fraction))

    def crossing(self, target: Callable[[Moment], float]) -> float:
        """The first fraction of the last step at which a rising `target` is not negative."""

        def excess(fraction: float) -> float:
            return float(np.clip(target(self.within(fraction)), -_HUGE, _HUGE))

        if self.steps == 0 or excess(1) <= 0:
            return 1.0
        if excess(0) >= 0:
            return 0.0
        nudge = _FRACTION_ROUNDING
        fraction = float(optimize.brentq(excess, 0, 1, xtol=nudge, disp=False))
        while excess(fraction) < 0:
            fraction, nudge = min(fraction + nudge, 1.0), 2 * nudge
        return fraction

    def set_accuracy(self, tol: float, entrywise: bool) -> None:
        self._tol = self._primal_dual.tol = tol
        self._entrywise = entrywise

    def _attempt(self) -> bool:
        """Try the planned step, and plan the next one."""
        bdf, point = self._bdf, self.point
        guess, base, gamma = bdf.propose()
        # The decay is linear, so it is solved for exactly: it divides the step's equation.
        base, damping, shift = base[:-1], 1 + gamma * self._decay, guess[-1]
        if self._overlap:
            shift = self._overlap.shift = point.shift + bdf.step
        if self._decay:
            anchor = self._anchor * length(point.weights) * self._start_direction
            base, shift = (base + gamma * self._decay * anchor) / damping, point.shift
        start = Guess(guess[:-1], point.predictor, point.multipliers, point.gradient, shift)
        method = self._primal or self._primal_dual
        found = method.solve(start, base, gamma / damping, gamma, self._norm)
        if found is None or self._uphill(found):
            bdf.fail()
            return False
        if not bdf.judge(np.append(found.weights, found.shift), lambda x: self._norm(x[:-1])):
            return False
        self._earlier_shift = point.shift
        self.point, self._earlier, self.steps = found, self.now, self.steps + 1
        self.now = Moment(found.weights, *self._clocks(1.0))
        return True

    def _uphill(self, found: State) -> bool:
        """The loss never rises along a flow, so a step that raises it has followed rounding."""
        if self._primal or self._weight_decay or not self._primal_dual.systems.pivoted:
            return False
        before, after = (
            self._loss.log_total(one.margins[self.growing]) for one in (self.point, found)
        )
        return after - before > _UPHILL * max(abs(before), 1)

    def _loosen(self) -> bool:
        if self._tol >= self._coarsest:
            return False
        self.set_accuracy(min(_LOOSENING * self._tol, self._coarsest), self._entrywise)
        return True

    def _noisy(self) -> bool:
        """Whether the margins are sums in which enough cancels for rounding to disturb a step."""
        size = max(abs(float(self.point.margins[self.growing].min())), 1)
        return bool(np.abs(self.point.predictor).max() > self._least_noise * size)

    def _clocks(self, fraction: float) -> tuple[float, float]:
        """The log scale and log time. Time is the integral of exp(shift), by Gauss quadrature."""
        earlier, step = self._earlier, self._bdf.last_step
        if self.capped:
            # Time is the inverse of the loss, up to factors that vanish beside exp(cap).
            log_scale = earlier.log_scale + self._decay * step * fraction
            return log_scale, self.point.shift * float(np.exp(self._model.degree * log_scale))
        if fraction == 0:
            return 0.0, earlier.log_time
        end = (1 - fraction) * step
        first = self._earlier_shift
        last = self._bdf.before(end, slice(-1, None))[0] if end else self.point.shift
        span = fraction * step * _NEGLIGIBLE_SHIFT / max(last - first, _NEGLIGIBLE_SHIFT)
        shifts = self._bdf.before(end + span * (_NODES + 1) / 2, slice(-1, None))[:, 0]
        elapsed = log_sum_exp(shifts + np.log(_NODE_WEIGHTS * span / 2))
        return 0.0, float(np.logaddexp(earlier.log_time, elapsed))

    def _evaluate(self, weights: Floats) -> State:
        predictor = self._model.outputs(weights)
        margins = self.rows.margins(predictor)
        if not np.isfinite(margins).all():
            raise ValueError(
                "the starting weights give outputs that overflow; lower init, or scale X"
            )
        if self._primal:
            return self._primal.at(weights)
        slopes, held = self._loss.log_slopes(margins[self.growing]), self._primal_dual.held
        multipliers = np.exp(slopes - slopes.max())
        multipliers = np.append(
            multipliers / multipliers.sum(), np.exp(held - margins[len(slopes) :])
        )
        gradient, shift = self.rows.combine(multipliers), -log_sum_exp(slopes)
        return State(weights, predictor, margins, multipliers, multipliers, gradient, shift)

    def _start_weight_decay(self) -> None:
        """Change to the true clock. Hardly any time passes while the loss is too large for it."""
        point, gain = self.point, math.exp(-self.point.shift)
        q, self._decay = gain * point.multipliers, self._weight_decay
        self.point = State(
            point.weights, point.predictor, point.margins, q, q, gain * point.gradient, 0.0
        )
        self._primal_dual.normalized = False
        self._restart()

    def _start_decay(self) -> None:
        """Hold the margin at the cap. By Euler's identity, decay |w|**2 = degree * margin."""
        point, degree = self.point, self._model.degree
        least = float(point.margins[self.growing].min())
        self._cap = (
            least if self.holds else self._cap
        )  # rescaling would move the rows that are held
        excess, self.capped = (least / self._cap) ** (1 / degree), True
        predictor = self._model.outputs(weights := point.weights / excess)
        margins = self.rows.margins(predictor)
        shift = self._cap + np.log(point.multipliers[self.growing].max())
        self.point = point = dataclasses.replace(
            point, weights=weights, predictor=predictor, margins=margins, shift=shift
        )
        self.anchor()
        self.now = Moment(point.weights, math.log(excess), self.now.log_time)
        self._decay = degree * self._cap / float(point.weights @ point.weights)
        self._primal_dual.normalized = False
        self._primal_dual.systems.pivoted |= self.rounding > _COARSE_MULTIPLIERS
        self._restart()

    def _restart(self) -> None:
        point = self.point
        self._set_error_scales()
        slope = self._model.vjp(point.weights, point.gradient)
        speed = self._norm(slope) + self._decay * self._norm(point.weights)
        step = _FIRST_STEP / speed if speed else math.inf
        self._bdf = Bdf(np.append(point.weights, point.shift), step)

    def _set_error_scales(self) -> None:
        weights = self.point.weights
        typical = math.sqrt(weights @ weights / len(weights))
        floor = self._floor * math.exp(-self.now.log_scale)
        self._error_scales: Floats | float
        if self._entrywise:
            self._error_scales = np.abs(weights) + max(
                floor, _SMALLEST_TRACKED * typical * self.capped
            )
        else:
            self._error_scales = max(floor, typical)

    def _norm(self, move: Floats) -> float:
        relative = move / self._error_scales
        return math.sqrt(relative @ relative / len(move)) / self._tol
