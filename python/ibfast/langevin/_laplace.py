"""The Gaussian that matches a potential at a minimum."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._points import point
from ibfast.langevin._potentials import Potential, checked_potential

_MOST_ROUNDS = 200  # Newton's method needs a few dozen even from far away
_PROBE = 1e-4  # standard deviations, at which a difference has little truncation or rounding
_LEAST_CURVATURE = 1e-4  # so that a flat direction widens at most a hundredfold in a round
_NEAR = 1e-7  # standard deviations from the mode
_SETTLED = 1e-3  # how far the Hessian may move between rounds, and with the probe's length
_ROUNDING = 1e-14  # of a value, relative to its size
_HALVINGS = 60


@dataclasses.dataclass(frozen=True, eq=False)
class Laplace:
    """A local minimum, and the inverse of the Hessian there.

    Attributes
    ----------
    mode : ndarray, shape (dim,)
        A good start, and a good `control_variate`.
    covariance : ndarray, shape (dim, dim)
        A good `preconditioner`.
    """

    mode: Floats
    covariance: Floats


def laplace(potential: Potential, x0: ArrayLike) -> Laplace:
    """Descend from `x0` to a minimum by Newton's method, and return the Gaussian that fits there.

    The Hessian is exact for `Quadratic`, `Polynomial`, the regressions, and the `NetworkLoss` of a
    built-in network and loss. Any other term takes differences, at ``2 * dim`` gradients a round.
    The coordinates may have any scales.

    Parameters
    ----------
    potential : a potential
    x0 : array_like, shape (dim,)

    Returns
    -------
    Laplace

    Raises
    ------
    ValueError
        If it finds no minimum with a positive definite Hessian.

    Examples
    --------
    >>> found = lv.laplace(lv.Polynomial([1, 0, -2, 0, 1]), [3])
    >>> print(found.mode.round(6), found.covariance.round(6))
    [1.] [[0.125]]
    """
    x = point("x0", x0, checked_potential(potential).dim)
    checks.require_memory(f"the Hessian of {len(x)} coordinates", 10 * len(x) ** 2)
    if not np.isfinite(value := potential.value(x[None])[0]):
        raise ValueError(f"the potential is {value} at x0; start where it is finite")
    axes = np.eye(len(x))  # in rows, each one standard deviation long as far as is known
    for _ in range(_MOST_ROUNDS):
        hessian = _hessian(potential._hvp, x, axes, _PROBE)
        if not np.isfinite(hessian).all():  # the probes left the potential's support
            axes *= _PROBE
            continue
        curvatures, directions = np.linalg.eigh(hessian)
        axes = directions.T @ axes / np.sqrt(np.maximum(abs(curvatures), _LEAST_CURVATURE))[:, None]
        slopes = axes @ potential.gradient(x)
        moved = _descended(potential, x, -slopes @ axes)
        if np.linalg.norm(slopes) < _NEAR or np.array_equal(moved, x):
            if np.linalg.norm(slopes) < _PROBE and abs(curvatures - 1).max() < _SETTLED:
                # Differences refute the Hessian at a kink, or at a minimum like that of x**4.
                differences = functools.partial(Potential._hvp, potential)
                if (
                    abs(_hessian(differences, x, axes, _PROBE / 2) - np.eye(len(x))).max()
                    > _SETTLED
                ):
                    break
                return Laplace(moved, axes.T @ axes)
            if curvatures[0] < -_LEAST_CURVATURE:  # a saddle, which Newton's step does not leave
                moved = _descended(potential, x, axes[0])
        x = moved
        if not max(abs(x).max(), abs(axes).max()) < 1e30:
            break
    raise ValueError(
        "found no minimum with a positive definite Hessian from x0: the potential may be flat in "
        "some direction, have a kink there, or fall for ever. A prior, such as potential + "
        "lv.Quadratic(1), helps with the first and the last, and lv.HMC() needs no minimum"
    )


def _hessian(hvp: Callable[..., Floats], x: Floats, axes: Floats, probe: float) -> Floats:
    with np.errstate(all="ignore"):
        hessian = hvp(x, axes, probe) @ axes.T
        return np.asarray(hessian + hessian.T) / 2


def _descended(potential: Potential, x: Floats, move: Floats) -> Floats:
    """The first of x + move, x + move / 2 and so on that is no higher than x, else x."""
    level = potential._evaluate(x[None], gradient=False)[0]
    for halvings in range(_HALVINGS):
        trial: Floats = x + move / 2**halvings
        if potential._evaluate(trial[None], gradient=False)[0] <= level + _ROUNDING * abs(level):
            return trial
    return x
