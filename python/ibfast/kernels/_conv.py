"""Circular convolution and its gradients."""

from __future__ import annotations

import itertools
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._native import core
from ibfast._util.checks import one_of, real_array
from ibfast._util.limits import SMALL_JOB, require_memory
from ibfast._util.threads import resolve_threads

_OPTIONS: dict[tuple[object, object, object], tuple[int, bool, bool]] = {
    (ndim, norm, origin): (ndim, norm == "ortho", origin == "center")
    for ndim in (1, 2)
    for norm in ("ortho", None)
    for origin in ("first", "center")
}
# Below this many elements, reading the environment for a thread count costs more than it can gain.
_SMALL = 4096


def circular_conv(
    x: ArrayLike,
    w: ArrayLike,
    *,
    ndim: int = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> NDArray[Any]:
    """Correlate signals with filters, wrapping round at the ends, as neural networks do.

    ``y[d] = sum(w[k] * x[(d + k) % D] for k in range(K)) / sqrt(D)``

    Parameters
    ----------
    x : array_like, shape (..., D) or (..., H, W)
        Signals or images.
    w : array_like, shape (..., K) or (..., KH, KW)
        Filters of any length. Leading axes broadcast against those of `x`.
    ndim : {1, 2}
        How many of the last axes to convolve.
    norm : {"ortho", None}
        None drops the division by the square root of the number of positions.
    origin : {"first", "center"}
        The tap that lies over ``x[d]``: the first, or tap ``(K - 1) // 2`` as in PyTorch's
        circular ``padding="same"``.
    out : ndarray, optional
        Where to write the result. It has the result's shape and dtype, and may be `x`.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    y : ndarray, shape (..., D) or (..., H, W)
        float32 if both inputs are, else float64.

    Examples
    --------
    >>> ib.circular_conv([1, 2, 3], [1, 10], norm=None)
    array([21., 32., 13.])
    """
    options = checked_options(ndim, norm, origin)
    # The native code reads any ndarray as it is, but a subclass may have a mask.
    if type(x) is not np.ndarray or type(w) is not np.ndarray:
        x, w = _plain(x=x, w=w)
    threads = _threads(threads, x, w, options[0], out is None)
    y = core.conv(x, w, *options, out, threads)
    if y is None:
        x, w = _plain(x=x, w=w)
        y = core.conv(x, w, *options, out, threads)
        assert y is not None
    return y


def circular_conv_backward(
    x: ArrayLike,
    w: ArrayLike,
    grad: ArrayLike,
    *,
    ndim: int = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradients of ``sum(grad * circular_conv(x, w))`` with respect to `x` and `w`.

    Parameters
    ----------
    x, w, ndim, norm, origin, threads
        As for `circular_conv`.
    grad : array_like
        Of the shape of that function's result.

    Returns
    -------
    grad_x, grad_w : ndarray
        Each has its operand's shape, summed over any axes along which that was broadcast.

    Examples
    --------
    >>> ib.circular_conv_backward([1, 2, 3], [1, 10], [1, 0, 0], norm=None)
    (array([ 1., 10.,  0.]), array([1., 2.]))
    """
    options = checked_options(ndim, norm, origin)
    if type(x) is not np.ndarray or type(w) is not np.ndarray or type(grad) is not np.ndarray:
        x, w, grad = _plain(x=x, w=w, grad=grad)
    threads = _threads(threads, x, w, options[0], True)
    gradients = core.conv_backward(x, w, grad, *options, threads)
    if gradients is None:
        x, w, grad = _plain(x=x, w=w, grad=grad)
        gradients = core.conv_backward(x, w, grad, *options, threads)
        assert gradients is not None
    grad_x, grad_w = gradients
    shape = x.shape
    if grad_x.shape != shape:
        aligned = (1,) * (grad_x.ndim - len(shape)) + shape
        spread = tuple(axis for axis, size in enumerate(aligned) if size != grad_x.shape[axis])
        grad_x = grad_x.sum(spread, dtype=np.float64).astype(grad_x.dtype).reshape(shape)
    return grad_x, grad_w


def conv_layer(
    x: ArrayLike,
    w: ArrayLike,
    *,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> NDArray[Any]:
    """Apply a layer of filters: ``y[b, o]`` sums ``circular_conv(x[b, i], w[o, i])`` over i.

    Parameters
    ----------
    x : array_like, shape (B, Cin, D) or (B, Cin, H, W)
    w : array_like, shape (Cout, Cin, K) or (Cout, Cin, KH, KW)
    norm, origin, threads
        As for `circular_conv`.

    Returns
    -------
    y : ndarray, shape (B, Cout, D) or (B, Cout, H, W)

    Examples
    --------
    >>> ib.conv_layer([[[1, 2, 3], [1, 1, 1]]], [[[1, 10], [100, 0]]], norm=None).round(9)
    array([[[121., 132., 113.]]])
    """
    options, threads = checked_options(1, norm, origin)[1:], resolve_threads(threads)
    x, w = _plain(x=x, w=w)
    if x.ndim > 2 and w.ndim > 2:
        _require_room("the result", x, len(x) * len(w) * math.prod(x.shape[2:]))
    return core.layer(x, w, *options, threads)


def conv_layer_backward(
    x: ArrayLike,
    w: ArrayLike,
    grad: ArrayLike,
    *,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradients of ``sum(grad * conv_layer(x, w))`` with respect to `x` and `w`.

    Examples
    --------
    >>> x, w = np.ones((5, 3, 8, 8)), np.ones((4, 3, 2, 2))
    >>> [one.shape for one in ib.conv_layer_backward(x, w, np.ones((5, 4, 8, 8)))]
    [(5, 3, 8, 8), (4, 3, 2, 2)]
    """
    options, threads = checked_options(1, norm, origin)[1:], resolve_threads(threads)
    x, w, grad = _plain(x=x, w=w, grad=grad)
    _require_room("the gradients", x, x.size + w.size)
    return core.layer_backward(x, w, grad, *options, threads)


def checked_options(ndim: object, norm: object, origin: object) -> tuple[int, bool, bool]:
    try:
        return _OPTIONS[ndim, norm, origin]
    except (KeyError, TypeError):
        pass
    return _OPTIONS[
        one_of("ndim", ndim, (1, 2)),
        one_of("norm", norm, ("ortho", None)),
        one_of("origin", origin, ("first", "center")),
    ]


def _threads(threads: int | None, x: NDArray[Any], w: NDArray[Any], ndim: int, new: bool) -> int:
    """The thread count of a convolution, once it is known that a `new` result would fit."""
    signals, filters = x.size, w.size
    if threads is None and signals + filters < _SMALL:
        return 1
    if new and signals * filters > SMALL_JOB and signals * math.prod(w.shape[:-ndim]) > SMALL_JOB:
        pairs = itertools.zip_longest(
            x.shape[-ndim - 1 :: -1], w.shape[-ndim - 1 :: -1], fillvalue=1
        )
        _require_room("the result", x, math.prod(map(max, pairs)) * math.prod(x.shape[-ndim:]))
    return resolve_threads(threads)


def _require_room(job: str, x: NDArray[Any], values: int) -> None:
    require_memory(job, values * (0.5 if x.dtype.type is np.float32 else 1))


def _plain(**values: ArrayLike) -> list[NDArray[Any]]:
    """Convert to contiguous arrays of the one dtype that the kernel will compute in."""
    arrays = [real_array(name, value) for name, value in values.items()]
    single = all(array.dtype.type is np.float32 for array in arrays)
    dtype = np.dtype(np.float32 if single else np.float64)
    for index, (name, array) in enumerate(zip(values, arrays, strict=True)):
        if not (array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned):
            require_memory(f"a contiguous copy of {name}", array.size * dtype.itemsize / 8)
            arrays[index] = array.astype(dtype, order="C")
    return arrays
