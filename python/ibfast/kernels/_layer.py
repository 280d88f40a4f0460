"""Convolutional layers, which sum over channels, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._native import core
from ibfast._util.checks import Shape, counter, one_of
from ibfast._util.threads import resolve_threads
from ibfast.kernels._convolve import circular_options
from ibfast.kernels._operands import plain, require_room

Padding = str | int | Sequence[int | Sequence[int]]
PerAxis = int | Sequence[int]


class LayerOptions(NamedTuple):
    """A layer's checked options. The lists have a value for each axis."""

    circular: bool
    zeros: list[int]  # before the first axis, after it, and so on; if circular, samples that wrap
    stride: list[int]
    dilation: list[int]
    groups: int

    def result_shape(self, x: Shape, w: Shape) -> Shape:
        if x[1] != w[1] * self.groups or w[0] % self.groups:
            raise ValueError(
                f"{_shapes(x, w)}; expected (B, Cin, *S) and (Cout, Cin / groups, *K), "
                f"where groups, which is {self.groups}, divides Cin and Cout"
            )
        lengths = []
        for axis, stride in enumerate(self.stride):
            padded = x[2 + axis] + self.zeros[2 * axis] + self.zeros[2 * axis + 1]
            spare = padded - (w[2 + axis] - 1) * self.dilation[axis] - 1
            if spare < 0:
                raise ValueError(
                    f"{_shapes(x, w)}; expected filters that, once dilated, fit the padded input"
                )
            lengths.append(spare // stride + 1)
        return (x[0], w[0], *lengths)

    def steps(self, result: Shape) -> list[tuple[int, int, int, int]]:
        """The axes as the native code takes them."""
        return list(zip(result[2:], self.zeros[::2], self.stride, self.dilation, strict=True))

    def speedup(self, x: Shape, w: Shape, *, single: bool) -> float:
        """How many times as fast the layer should be as direct sums at the CPU's peak rate."""
        return core.layer_speedup(x, w, self.steps(self.result_shape(x, w)), self.groups, single)


def conv_layer(
    x: ArrayLike,
    w: ArrayLike,
    *,
    padding: Padding = "circular",
    groups: int = 1,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> NDArray[Any]:
    """Apply a layer of filters: ``y[b, o]`` sums ``x[b, i]`` correlated with ``w[o, i]`` over i.

    With ``norm=None`` and zero padding, this is PyTorch's ``conv1d``, ``conv2d`` or ``conv3d``.

    Parameters
    ----------
    x : array_like, shape (B, Cin, S...)
        With one, two or three axes in S. Real or complex.
    w : array_like, shape (Cout, Cin / groups, K...)
    padding : {"circular", "same", "valid", "causal"}, int or sequence
        "circular" wraps round. "same" adds zeros on both sides, with any odd one at the end, and
        "causal" adds them all at the start. These three keep the shape S at a stride of 1. "valid"
        adds none. A number is the zeros on each side; a sequence has, for each axis, such a number
        or a pair ``(before, after)``.
    groups : int
        The channels form this many separate layers. With ``groups=Cin`` it is depthwise.
    stride, dilation : int, or one for each axis
        The steps between outputs, and between a filter's taps.
    norm : {"ortho", None}
        At any padding, "ortho" divides by the square root of the number of positions in S.
    origin : {"first", "center"}
        For circular padding, as in `circular_conv`.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    y : ndarray, shape (B, Cout, ...)
        Its dtype is as for `convolve`. A NaN in `x` stays within its example and its group.

    Examples
    --------
    >>> ib.conv_layer([[[1, 2, 3], [1, 1, 1]]], [[[1, 10], [100, 0]]], norm=None).round(9)
    array([[[121., 132., 113.]]])
    >>> ib.conv_layer([[[1, 2, 3]]], [[[1, 10]]], padding="causal", norm=None)
    array([[[10., 21., 32.]]])
    """
    x, w = plain(x=x, w=w)
    options = layer_options(x.shape, w.shape, padding, groups, stride, dilation, origin)
    shape, ortho = options.result_shape(x.shape, w.shape), circular_options(1, norm, origin)[2]
    require_room("the result", x, math.prod(shape))
    native = options.steps(shape), options.groups, options.circular, ortho
    return core.layer(x, w, *native, resolve_threads(threads))


def conv_layer_backward(
    x: ArrayLike,
    w: ArrayLike,
    grad: ArrayLike,
    *,
    padding: Padding = "circular",
    groups: int = 1,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradients of ``sum(grad * conv_layer(x, w))`` with respect to `x` and `w`.

    The options are those of `conv_layer`, and complex gradients are as in `convolve_backward`.

    Examples
    --------
    >>> x, w = np.ones((5, 3, 8, 8)), np.ones((4, 3, 2, 2))
    >>> [one.shape for one in ib.conv_layer_backward(x, w, np.ones((5, 4, 8, 8)))]
    [(5, 3, 8, 8), (4, 3, 2, 2)]
    """
    x, w, grad = plain(x=x, w=w, grad=grad)
    options = layer_options(x.shape, w.shape, padding, groups, stride, dilation, origin)
    shape, ortho = options.result_shape(x.shape, w.shape), circular_options(1, norm, origin)[2]
    require_room("the gradients", x, x.size + w.size)
    native = options.steps(shape), options.groups, options.circular, ortho
    return core.layer_backward(x, w, grad, *native, resolve_threads(threads))


def layer_options(
    x: Shape,
    w: Shape,
    padding: Padding = "circular",
    groups: int = 1,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    origin: str = "first",
) -> LayerOptions:
    """Check the options of a layer on arrays of these shapes."""
    ndim = len(x) - 2
    if ndim not in (1, 2, 3) or len(w) != len(x) or 0 in (*x[2:], *w[2:]):
        raise ValueError(
            f"{_shapes(x, w)}; expected (B, Cin, *S) and (Cout, Cin / groups, *K), "
            "with 1, 2 or 3 axes in S and in K, none of them empty"
        )
    strides = [_size("stride", one, 1) for one in _per_axis("stride", stride, ndim)]
    dilations = [_size("dilation", one, 1) for one in _per_axis("dilation", dilation, ndim)]
    named = padding if isinstance(padding, str) else None
    if origin == "center" and named not in ("circular", "same"):
        raise ValueError(f"origin is 'center', but padding={padding!r} already places the filter")
    zeros = []
    if named is None:
        for sides in _per_axis("padding", padding, ndim):
            zeros += [_size("padding", one, 0) for one in _per_axis("padding", sides, 2)]
    else:
        one_of("padding", named, ("circular", "same", "valid", "causal"))
        for taps, step in zip(w[2:], dilations, strict=True):
            total = 0 if named == "valid" else (taps - 1) * step
            centered = named == "same" or origin == "center"
            before = total if named == "causal" else total // 2 if centered else 0
            zeros += [before, total - before]
    return LayerOptions(named == "circular", zeros, strides, dilations, _size("groups", groups, 1))


def _per_axis(name: str, value: Any, count: int) -> list[Any]:
    """Return `count` values, given as one for all or as one for each."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    values = list(value) if isinstance(value, tuple | list) else [value]
    if len(values) not in (1, count):
        raise ValueError(f"{name} has {value!r:.60}; expected one number, or {count} of them")
    return values * (count // len(values))


def _size(name: str, value: object, least: int) -> int:
    return counter(name, value, bits=31, least=least)


def _shapes(x: Shape, w: Shape) -> str:
    return f"x has shape {tuple(x)} and w has shape {tuple(w)}"
