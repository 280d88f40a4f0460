"""HMC's metric, fitted to draws and their gradients. cpp/langevin/metric.hpp gives its layout.

The metric M solves M cov(gradients) M = cov(draws). For a Gaussian that is the inverse Hessian,
exactly, however poorly the draws have mixed: so a few short windows undo any scaling of the data.
In many dimensions it is diagonal, but for the few directions that are far stiffer or wider than the
rest. The work is done under the old metric, where rounding is mild.
"""

import math

import numpy as np

from ibfast._util.checks import Floats

FEWEST_DRAWS = 4  # distinct ones, from which scales are fitted
_MOST_DENSE = 100  # coordinates; a full metric needs more draws, and dim**2 work per gradient
_MOST_RANK, _MOST_VALUES = 32, 2**18  # directions, and the numbers that they may take in each chain
_DRAWS_PER_DIRECTION, _LEAST_RANK = 4, 4
_OUTLYING = 2  # a smaller gain is not worth the work of more directions at each gradient
_PROBES = 8  # vectors with which the widest direction is sought
_ROUNDS = 3  # in which the diagonal and the directions are fitted in turn
# Added to the gradients' variance, where the draws' is 1. Along a flat direction it lets the metric
# reach 1,000 times as far as the draws did, and no further.
_RIDGE = 1e-12
_CREEPING, _UNSEEN = 0.7, 3  # a correlation of successive draws, and a factor for what they missed


def metric_arrays(dim: int) -> int:
    """How many a fitted metric takes."""
    rank = min(_MOST_RANK, _MOST_VALUES // dim)
    return dim if dim <= _MOST_DENSE else 2 + rank if rank >= _LEAST_RANK else 1


def fit_metric(root: Floats, x: Floats, g: Floats, distinct: int) -> float | None:
    """Improve `root` in place, and return the widest direction's deviation under it, or None.

    `x` and `g` are (draw, dim), and ``x.T @ x`` and ``g.T @ g`` are the covariances.
    """
    count, dim = x.shape
    dense = len(root) == dim
    own_x, own_g = _whitened(root, x, g)
    if not np.all(((scales := _scales(own_x, own_g)) > 0) & (scales < np.inf)):
        return None
    if dense and distinct > 2 * dim:
        change, widest = _geometric_mean(own_x, own_g)
        root[:] = change @ root
        return widest
    if dense:
        root *= scales[:, None]
        own_x = own_x / scales
    else:
        rank = min(len(root) - 2, distinct // _DRAWS_PER_DIRECTION)
        for _ in range(_ROUNDS):
            root[0] *= _scales(own_x, own_g)
            if rank >= _LEAST_RANK:
                _fit_directions(root[1:], x / root[0], g * root[0], rank)
            own_x, own_g = _whitened(root, x, g)
            if rank < _LEAST_RANK or not root[1].any():
                break
    course = own_x @ _leading(own_x, min(count, dim, _PROBES))[0]
    # Noise alone stretches the widest direction of so few draws by this much. And if the chain
    # only crept along that direction, then it has not seen the ends.
    widest = np.linalg.norm(course) - np.sqrt(dim / count)
    creeping = course[1:] @ course[:-1] > _CREEPING * (course @ course)
    return float(widest * (_UNSEEN if creeping else 1))


def _scales(x: Floats, g: Floats) -> Floats:
    spreads = np.linalg.norm(x, axis=0)
    return np.asarray(spreads * ((spreads * np.linalg.norm(g, axis=0)) ** 2 + _RIDGE) ** -0.25)


def _geometric_mean(x: Floats, g: Floats) -> tuple[Floats, float]:
    """The columns of a root of M, in rows, and the widest direction's deviation under it."""
    triangle = np.asarray(np.linalg.qr(x, "r"))
    _, stiffness, directions = np.linalg.svd(g @ triangle.T, full_matrices=False)
    widths = (stiffness**2 + _RIDGE) ** 0.25
    return directions / widths[:, None] @ triangle, float(widths[0])


def _whitened(root: Floats, x: Floats, g: Floats) -> tuple[Floats, Floats]:
    if len(root) == x.shape[1]:
        return np.asarray(np.linalg.solve(root.T, x.T).T), g @ root.T
    x, g = x / root[0], g * root[0]
    if len(root) == 1:
        return x, g
    gains = root[1, : np.count_nonzero(root[1])]
    axes = root[2 : 2 + len(gains)]
    return x - x @ axes.T * (gains / (1 + gains)) @ axes, g + g @ axes.T * gains @ axes


def _leading(rows: Floats, count: int) -> Floats:
    """About the first right singular vectors, by a step of subspace iteration."""
    sample = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    span = np.linalg.qr(rows @ (rows.T @ np.linalg.qr(rows @ sample.T).Q)).Q
    return np.asarray(np.linalg.svd(span.T @ rows, full_matrices=False)[2])


def _fit_directions(low_rank: Floats, x: Floats, g: Floats, rank: int) -> None:
    """One half of the draws proposes directions, and the other measures them.

    So a direction that only noise or the chain's path made stand out is not kept. Nor is any if
    others that are as stiff or wide remain, as when they turn from place to place.
    """
    half = len(x) // 2
    basis = np.linalg.qr(np.vstack([_leading(v[:half], rank // 2) for v in (g, x)]).T).Q
    x, g = (v[half:] - v[half:].mean(axis=0) for v in (x, g))
    inner_x, inner_g = x @ basis, g @ basis
    rest = np.sqrt(np.linalg.norm(x - inner_x @ basis.T) / np.linalg.norm(g - inner_g @ basis.T))
    _, widths, turn = np.linalg.svd(_geometric_mean(inner_x, inner_g)[0])
    if not np.all(((widths := widths / rest) > 0) & (widths < np.inf)):
        return
    kept = np.flatnonzero(np.maximum(widths, 1 / widths) > _OUTLYING)
    trial = np.vstack([np.ones(x.shape[1]), np.zeros_like(low_rank)])
    trial[1, : len(kept)], trial[2 : 2 + len(kept)] = widths[kept] - 1, turn[kept] @ basis.T
    # The stiffest direction limits the step, and the widest sets the length of a trajectory.
    before, after = (
        math.prod(np.linalg.norm(v @ _leading(v, rank // 2)[0]) for v in pair)
        for pair in ((x, g), _whitened(trial, x, g))
    )
    low_rank[:] = trial[1:] * (before > _OUTLYING * after)
