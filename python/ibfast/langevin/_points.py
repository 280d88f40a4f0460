"""Checks of points, and of the vectors and matrices that must fit them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._util import checks
from ibfast._util.checks import Floats, Shape


def points(name: str, value: ArrayLike, dim: int | None) -> tuple[Floats, Shape]:
    """Points in rows, and the shape in which they came, less the axis of coordinates.

    Where the dimension is known to be 1, that axis may be left out.
    """
    array = checks.finite_array(name, value)
    if array.ndim == 0 or (dim == 1 and array.shape[-1] != 1):
        array = array[..., None]
    if array.shape[-1] == 0 or dim not in (None, array.shape[-1]):
        raise ValueError(f"{name} has shape {array.shape}; expected (..., {dim or 'dim'})")
    return np.ascontiguousarray(array.reshape(-1, array.shape[-1])), array.shape[:-1]


def point(name: str, value: ArrayLike, dim: int | None) -> Floats:
    rows, _ = points(name, value, dim)
    if len(rows) != 1:
        raise ValueError(f"{name} has shape {np.shape(value)}; expected ({dim or 'dim'},)")
    return np.array(rows[0])


def vector(name: str, value: ArrayLike) -> Floats:
    """A number, which suits any dimension, or one number per coordinate."""
    array = checks.finite_array(name, value).copy()
    if array.ndim > 1 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; expected a number or a vector")
    return array


def dimension(**arrays: Floats) -> int | None:
    """The length that these arrays share, unless all are single numbers."""
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        found = " and ".join(f"{name} has length {length}" for name, length in lengths.items())
        raise ValueError(f"{found}; expected the same")
    return next(iter(lengths.values()), None)


def fitted(name: str, array: Floats, dim: int) -> Floats:
    if array.ndim and len(array) != dim:
        raise ValueError(f"{name} has shape {array.shape}, but the points have dimension {dim}")
    return array if array.ndim else np.full(dim, array)


def symmetric(name: str, value: ArrayLike) -> Floats:
    """A number, a diagonal, or a symmetric matrix."""
    array = checks.finite_array(name, value)
    checks.require_memory(name, 3 * array.size)
    if array.size == 0 or array.ndim > 2 or (array.ndim == 2 and len(array) != array.shape[1]):
        raise ValueError(f"{name} has shape {array.shape}; expected a vector or a square matrix")
    if array.ndim == 2 and np.abs(array - array.T).max() > 1e-6 * np.abs(array).max():
        raise ValueError(f"{name} is not symmetric; expected a symmetric matrix")
    return (array + array.T) / 2


def callback(
    name: str, function: Callable[[Floats], ArrayLike], per_point: bool
) -> Callable[[Floats], NDArray[Any]]:
    """Hold a user's function of x (n, dim) to one number per point, or else to the shape of x."""

    def checked(x: Floats) -> NDArray[Any]:
        result = checks.real_array(f"the result of {name}", function(x))
        expected = (len(x),) if per_point else x.shape
        flat = per_point or x.shape[1] == 1
        if result.shape != expected and not (flat and result.shape in ((len(x),), (len(x), 1))):
            raise ValueError(
                f"{name} returned shape {result.shape} for x of shape {x.shape}; "
                f"expected {expected}"
            )
        return result

    return checked
