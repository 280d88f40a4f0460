"""The least loss plus a 1-norm, by methods that keep the zeros exact and never visit them."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from ibfast._problem.entries import Entries
from ibfast._problem.groups import Groups
from ibfast._problem.risk import Risk
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Grouped
from ibfast.solvers._methods.euclidean import nonnegative_fit
from ibfast.solvers._sums import EPS

_MOST_STEPS, _MOST_HALVINGS, _MOST_IDLE = 500, 40, 4
_BATCH = 16  # the fewest groups that may enter at a time
_RIDGE = 1e-12  # of the Hessian's diagonal, which repeated columns would leave singular
_SUFFICIENT = 0.1  # the share of the promised decrease that a step must achieve
_MOST_PROXIMAL_STEPS, _STRIDE = 20_000, 10  # the second is the steps between estimates


def on_support(norm: Grouped, rows: Floats, risk: Risk, strength: float) -> Iterator[Estimate]:
    """Newton's method on the groups in use, and on those that most want to enter.

    The rows are in the norm's basis. A group is a modulus times a phase, and the penalty is linear
    in the moduli. So each step is a least-squares problem in which those may not be negative.
    """
    groups, prices = norm.groups, strength * norm.gains
    predictor, sizes, margins = np.zeros(rows.shape[1]), np.zeros(groups.count), np.zeros(len(rows))
    value, idle = risk.total(margins), 0
    for _ in range(_MOST_STEPS):
        slopes = risk.slopes(margins)
        pull = slopes @ rows
        demands = groups.norms(pull) / prices
        gap = 1 - risk.least(slopes / max(demands.max(), 1)) / (value or 1)
        yield Estimate(norm.decode(predictor), slopes, None, gap * (value > 0) * (not idle))
        used = sizes > 0
        wanted = np.flatnonzero((demands > 1) & ~used)
        used[wanted[np.argsort(-demands[wanted])[: max(_BATCH, used.sum() // 2)]]] = True
        if idle == _MOST_IDLE or not used.any():
            return
        kept, columns = groups.only(used)
        part, moduli, pull = rows[:, columns], sizes[used], pull[columns]
        phases = np.where(moduli[kept.labels] > 0, predictor[columns], pull)
        phases /= kept.norms(phases)[kept.labels]
        hessian = risk.hessian(part, slopes)
        growth, turn, promised = _newton(kept, hessian, pull, phases, moduli, prices[used])
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            turned, grown = phases + share * turn, moduli + share * growth
            moved = turned * (grown / kept.norms(turned))[kept.labels]
            margins = part @ moved
            gained = value - (found := risk.total(margins) + prices[used] @ grown)
            if gained >= _SUFFICIENT * share * promised - 16 * EPS * value:
                break
        else:
            return
        predictor = np.zeros_like(predictor)
        predictor[columns], sizes[used] = moved, grown
        value, idle = found, (idle + 1) * (gained <= 16 * EPS * value)


def _newton(
    groups: Groups, hessian: Floats, pull: Floats, phases: Floats, moduli: Floats, prices: Floats
) -> tuple[Floats, Floats, float]:
    """The changes of the moduli and of the phases, and the decrease that their slope promises."""
    labels = groups.labels
    turning = np.flatnonzero((moduli[labels] > 0) & (np.bincount(labels)[labels] > 1))
    owners, count = labels[turning], len(turning)

    def in_polar(values: Floats) -> Floats:
        """Along the last axis: the parts across the phases that can turn, then those along all."""
        along = groups.sums(values * phases)
        across = values[..., turning] - along[..., owners] * phases[turning]
        return np.concatenate([across, along], axis=-1)

    matrix, descent = in_polar(in_polar(hessian).T), in_polar(pull)
    descent[count:] -= prices
    diagonal = matrix.diagonal() * (1 + _RIDGE)
    diagonal[:count] += prices[owners] / moduli[owners]
    np.fill_diagonal(matrix, diagonal)
    upper, failed = lapack.dpotrf(matrix)
    if failed:
        return 0 * moduli, 0 * phases, math.inf
    target, last = lapack.dtrtrs(upper, descent, trans=1)[0], upper[count:, count:]
    growth = nonnegative_fit(last, target[count:] + last @ moduli) - moduli
    target[count:] = last @ growth
    across, turn = lapack.dtrtrs(upper, target)[0][:count], np.zeros(len(phases))
    turn[turning] = across / moduli[owners]
    return growth, turn, float(descent @ np.concatenate([across, growth]))


def on_entries(examples: Entries, risk: Risk, strength: float) -> Iterator[Estimate]:
    """For the nuclear norm and the squared loss: accelerated proximal steps, with restarts."""
    step = 1 / examples.summed(risk.curvature(ones := np.ones(len(examples)), ones)).max()
    matrix = ahead = np.zeros(examples.matrix)
    streak = 0
    for count in range(_MOST_PROXIMAL_STEPS):
        pull = examples.summed(risk.slopes(examples.of(ahead)))
        left, values, right = np.linalg.svd(ahead + step * pull, full_matrices=False)
        values = np.maximum(values - step * strength, 0)
        found = (left * values) @ right
        streak = 0 if np.vdot(ahead - found, found - matrix) > 0 else streak + 1
        matrix, ahead = found, found + streak / (streak + 3) * (found - matrix)
        if count % _STRIDE == 0:
            slopes = risk.slopes(outputs := examples.of(matrix))
            demand = np.linalg.norm(examples.summed(slopes), 2) / strength
            value = risk.total(outputs) + strength * values.sum()
            gap = 1 - risk.least(slopes / max(demand, 1)) / value if value else 0.0
            yield Estimate(matrix.ravel(), slopes, None, gap)
