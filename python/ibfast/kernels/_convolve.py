"""Convolution of signals with filters, linear or circular, and its gradients."""

from __future__ import annotations

import itertools
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._native import core
from ibfast._util.checks import one_of
from ibfast._util.limits import SMALL_JOB
from ibfast._util.threads import resolve_threads
from ibfast.kernels._operands import plain, require_room

Mode = Literal["full", "same", "valid", "causal"]
_Options = tuple[int, int, bool]  # ndim, the native number of the mode, and whether to scale

_RANKS, _NORMS = (1, 2, 3), ("ortho", None)
_ORIGINS = {"first": 0, "center": 1}
_MODES = {"full": 2, "same": 3, "valid": 4, "causal": 5}
_CIRCULAR: dict[tuple[object, object, object], _Options] = {
    (ndim, norm, origin): (ndim, _ORIGINS[origin], norm == "ortho")
    for ndim, norm, origin in itertools.product(_RANKS, _NORMS, _ORIGINS)
}
# Below this many elements, reading the environment for a thread count costs more than it can gain.
_SMALL = 4096


def convolve(
    x: ArrayLike,
    w: ArrayLike,
    mode: Mode = "full",
    *,
    ndim: int = 1,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> NDArray[Any]:
    """Convolve signals with filters along their last axes, as `scipy.signal.fftconvolve` does.

    In full, ``y[d] = sum(w[k] * x[d - k] for k in range(K))``, where `x` is zero beyond its ends.

    Parameters
    ----------
    x : array_like, shape (..., D), (..., H, W) or (..., T, H, W)
        Signals, images or volumes, real or complex.
    w : array_like, shape (..., K), and so on
        Filters of any length. Leading axes broadcast against those of `x`.
    mode : {"full", "same", "valid", "causal"}
        Which outputs to keep along each axis: all ``D + K - 1``; the middle D; the
        ``abs(D - K) + 1`` that need no padding; or the first D.
    ndim : {1, 2, 3}
        How many of the last axes to convolve.
    out : ndarray, optional
        Where to write the result. It has the result's shape and dtype, and may be `x`.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    y : ndarray
        In single precision if both inputs are, else in double. Complex if either is.

    Notes
    -----
    Rounding errors are relative to a signal's largest outputs. In every mode a NaN or an infinity
    spoils the outputs that depend on it, and may spoil the rest of that signal's, earlier ones
    included. It never reaches another signal's.

    Examples
    --------
    >>> ib.convolve([1, 2, 3], [1, 10])
    array([ 1., 12., 23., 30.])
    >>> ib.convolve([1, 2, 3], [1, 10], "causal")
    array([ 1., 12., 23.])
    """
    return _forward(x, w, linear_options(ndim, mode), out, threads)


def convolve_backward(
    x: ArrayLike,
    w: ArrayLike,
    grad: ArrayLike,
    mode: Mode = "full",
    *,
    ndim: int = 1,
    threads: int | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradients of ``sum(grad * convolve(x, w, mode))`` with respect to `x` and `w`.

    For complex values they are those of ``vdot(grad, y).real``, as in PyTorch: the derivatives in
    the real and the imaginary parts are the real and the imaginary parts of the gradient.

    Parameters
    ----------
    x, w, mode, ndim, threads
        As for `convolve`.
    grad : array_like
        Of the shape of that function's result.

    Returns
    -------
    grad_x, grad_w : ndarray
        Each has its operand's shape, summed over any axes along which that was broadcast. Both
        are complex if any argument is.

    Examples
    --------
    >>> ib.convolve_backward([1, 2, 3], [1, 10], [0, 0, 1], "causal")
    (array([ 0., 10.,  1.]), array([3., 2.]))
    """
    return _backward(x, w, grad, linear_options(ndim, mode), threads)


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
    x, w, ndim, out, threads
        As for `convolve`. A complex filter is not conjugated.
    norm : {"ortho", None}
        None drops the division by the square root of the number of positions.
    origin : {"first", "center"}
        The tap that lies over ``x[d]``: the first, or tap ``(K - 1) // 2`` as in PyTorch's
        circular ``padding="same"``.

    Returns
    -------
    y : ndarray
        Its last axes are those of `x`, and its dtype is as for `convolve`.

    Examples
    --------
    >>> ib.circular_conv([1, 2, 3], [1, 10], norm=None)
    array([21., 32., 13.])
    """
    return _forward(x, w, circular_options(ndim, norm, origin), out, threads)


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
        As for `convolve_backward`.

    Examples
    --------
    >>> ib.circular_conv_backward([1, 2, 3], [1, 10], [1, 0, 0], norm=None)
    (array([ 1., 10.,  0.]), array([1., 2.]))
    """
    return _backward(x, w, grad, circular_options(ndim, norm, origin), threads)


def linear_options(ndim: int, mode: str) -> _Options:
    return int(one_of("ndim", ndim, _RANKS)), _MODES[one_of("mode", mode, _MODES)], False


def circular_options(ndim: object, norm: object, origin: object) -> _Options:
    try:
        return _CIRCULAR[ndim, norm, origin]
    except (KeyError, TypeError):
        pass
    return _CIRCULAR[
        one_of("ndim", ndim, _RANKS),
        one_of("norm", norm, _NORMS),
        one_of("origin", origin, _ORIGINS),
    ]


def _forward(
    x: ArrayLike, w: ArrayLike, options: _Options, out: NDArray[Any] | None, threads: int | None
) -> NDArray[Any]:
    # The native code reads any ndarray as it is, but a subclass may have a mask.
    if type(x) is not np.ndarray or type(w) is not np.ndarray:
        x, w = plain(x=x, w=w)
    threads = _threads(threads, x, w, options, out is None)
    y = core.conv(x, w, *options, out, threads)
    if y is None:
        x, w = plain(x=x, w=w)
        y = core.conv(x, w, *options, out, threads)
        assert y is not None
    return y


def _backward(
    x: ArrayLike, w: ArrayLike, grad: ArrayLike, options: _Options, threads: int | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    if type(x) is not np.ndarray or type(w) is not np.ndarray or type(grad) is not np.ndarray:
        x, w, grad = plain(x=x, w=w, grad=grad)
    threads = _threads(threads, x, w, options, True)
    gradients = core.conv_backward(x, w, grad, *options, threads)
    if gradients is None:
        x, w, grad = plain(x=x, w=w, grad=grad)
        gradients = core.conv_backward(x, w, grad, *options, threads)
        assert gradients is not None
    return _sum_to(gradients[0], x.shape), _sum_to(gradients[1], w.shape)


def _sum_to(gradient: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Sum, in double precision, over the axes along which an array of `shape` was broadcast."""
    if gradient.shape == shape:
        return gradient
    aligned = (1,) * (gradient.ndim - len(shape)) + shape
    spread = tuple(axis for axis, size in enumerate(aligned) if size != gradient.shape[axis])
    if spread:
        gradient = gradient.sum(spread, np.result_type(gradient, np.float64)).astype(gradient.dtype)
    return gradient.reshape(shape)


def _threads(
    threads: int | None, x: NDArray[Any], w: NDArray[Any], options: _Options, new: bool
) -> int:
    """The thread count of a convolution, once it is known that a `new` result would fit."""
    signals, filters = x.size, w.size
    if threads is None and signals + filters < _SMALL:
        return 1
    ndim, mode, _ = options
    full = mode == _MODES["full"]
    if (
        new
        and signals * filters > SMALL_JOB
        and (full or signals * math.prod(w.shape[:-ndim]) > SMALL_JOB)
    ):
        pairs = list(itertools.zip_longest(x.shape[::-1], w.shape[::-1], fillvalue=1))
        lengths = [a + b - 1 if full else a for a, b in pairs[:ndim]]
        require_room("the result", x, math.prod(map(max, pairs[ndim:])) * math.prod(lengths))
    return resolve_threads(threads)
