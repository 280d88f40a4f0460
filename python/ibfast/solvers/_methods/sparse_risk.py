"""The least loss plus a 1-norm, by methods that keep the zeros exact and never visit them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ibfast._problem.basis import Basis
from ibfast._problem.entries import Entries
from ibfast._problem.groups import Groups, Indices
from ibfast._problem.risk import Risk
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Grouped
from ibfast.solvers._methods.euclidean import nonnegative_fit
from ibfast.solvers._sums import EPS

_MOST_STEPS, _MOST_TRIALS, _MOST_IDLE = 500, 40, 4
_BATCH = 32  # the fewest groups that may enter at a time
_RIDGE = 1e-12  # of the Hessian's diagonal, which repeated columns would leave singular
_SUFFICIENT = 0.1  # the share of the promised decrease that a step must achieve
_TAIL = 0.55  # a share above which a longer step is tried; a quadratic achieves a half
_NEARLY = 1.001  # the largest demand, beside its price, below which the gap is worth finding
_MOST_PROXIMAL_STEPS, _STRIDE = 20_000, 10  # the second is the steps between estimates


def on_support(norm: Grouped, examples: Floats, risk: Risk, strength: float) -> Iterator[Estimate]:
    """Newton's method on the groups in use, and on those that most want to enter.

    The examples are in the caller's basis. A group is a modulus times a phase, and the penalty is
    linear in the moduli. So each step is a least-squares problem in which they may not be negative.
    """
    groups, prices, signs = norm.groups, strength * norm.gains, risk.targets.signs
    predictor, sizes = np.zeros(norm.basis.size), np.zeros(groups.count)
    known: dict[int, Floats] = {}
    value, idle = risk.total(margins := np.zeros(len(examples))), 0
    for _ in range(_MOST_STEPS):
        slopes = risk.slopes(margins)
        pull = norm.encode((slopes * signs) @ examples)
        demands, used = groups.norms(pull) / prices, sizes > 0
        if (most := demands.max()) < _NEARLY:
            gap = 1 - risk.least(slopes / max(most, 1)) / value if value else 0.0
            # A wrong demand may add only its square to the gap, but it moves the predictor.
            gap = max(gap, np.abs(demands - 1).max(where=used, initial=0) / 10) * (not idle)
            yield Estimate(norm.decode(predictor), slopes, None, gap)
        wanted = np.flatnonzero((demands > 1) & ~used)
        used[wanted[np.argsort(-demands[wanted])[: max(_BATCH, used.sum() // 2)]]] = True
        if idle == _MOST_IDLE or not used.any():
            return
        kept, columns = groups.only(used)
        part, moduli, pull = _columns(norm, examples, columns, known), sizes[used], pull[columns]
        phases = np.where(moduli[kept.labels] > 0, predictor[columns], pull)
        phases /= kept.norms(phases)[kept.labels]
        hessian = risk.hessian(part, slopes)
        growth, turn, promised = _newton(kept, hessian, pull, phases, moduli, prices[used])
        best: Any = None
        share = 1.0
        # Halve the step until it gains enough. In a loss's tail, doubling it gains more.
        for _ in range(_MOST_TRIALS):
            turned, grown = phases + share * turn, np.maximum(moduli + share * growth, 0)
            moved = turned * (grown / kept.norms(turned))[kept.labels]
            found = risk.total(reached := signs * (part @ moved)) + prices[used] @ grown
            enough = value - _SUFFICIENT * share * promised + 16 * EPS * value
            if better := found < (enough if best is None else best[0]):
                best = found, reached, moved, grown
            if best and not (better and share >= 1 and value - found > _TAIL * promised):
                break
            share *= 2 if best else 0.5
        if best is None:
            return
        idle, predictor = (idle + 1) * (value - best[0] <= 16 * EPS * value), 0 * predictor
        value, margins, predictor[columns], sizes[used] = best


def _columns(norm: Grouped, examples: Floats, wanted: Indices, known: dict[int, Floats]) -> Floats:
    """Those in the norm's basis. Few frequencies are ever wanted, so X is never transformed."""
    if type(norm.basis) is Basis:
        return examples[:, wanted]
    if new := [column for column in wanted.tolist() if column not in known]:
        units = np.equal.outer(new, np.arange(norm.basis.size)).astype(float)
        known.update(zip(new, norm.decode(units) @ examples.T, strict=True))
    return np.array([known[column] for column in wanted.tolist()]).T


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
    if ((growth := lapack.dtrtrs(last, target[count:])[0]) < -moduli).any():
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
