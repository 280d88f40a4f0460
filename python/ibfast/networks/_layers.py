"""The kinds of layer. Each says what it makes of its input's shape; cpp/layers does the rest."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ibfast._problem.basis import checked_channel_axis, split_channels
from ibfast._problem.kernel_size import KernelSize, checked_kernel_size, taps_of
from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast.kernels import Padding, PerAxis, layer_options

Native = tuple[str, Sequence[float]]  # a layer as cpp/bindings/layers.cpp takes it


class Traits(NamedTuple):
    degree: int | None  # of homogeneity
    rising: bool = False  # whether it never falls, and so commutes with max pooling
    kinked: bool = False


ACTIVATIONS = {
    "relu": Traits(1, rising=True, kinked=True),
    "leaky_relu": Traits(1, rising=True, kinked=True),
    "square": Traits(2),
    "identity": Traits(1, rising=True),
    "tanh": Traits(None, rising=True),
    "gelu": Traits(None),
}


class Placed(NamedTuple):
    """A layer once its input is known. Values have the shape (channels, *signal)."""

    natives: list[Native]
    output: Shape
    shapes: Sequence[Shape] = ()  # of its weights
    fan_ins: Sequence[int] = ()  # how many of each array's weights meet in one output; 0 in a bias

    def with_bias(self, channels: int) -> Placed:
        natives = [*self.natives, ("bias", [channels])]
        return Placed(natives, self.output, [*self.shapes, (channels,)], [*self.fan_ins, 0])


class LayerSpec(abc.ABC):
    """A subclass is a frozen dataclass."""

    def __repr__(self) -> str:
        given = [
            repr(getattr(self, field.name))
            if field.default is dataclasses.MISSING
            else f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)  # type: ignore[arg-type]
            if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    @abc.abstractmethod
    def _placed(self, shape: Shape) -> Placed: ...

    @abc.abstractmethod
    def _degree(self, before: int) -> int | None:
        """The degree of its outputs in the weights, given that of its inputs."""

    @property
    def _kinked(self) -> bool:
        return False


class Weighted(LayerSpec):
    bias: bool

    def _degree(self, before: int) -> int | None:
        return None if self.bias and before else before + 1


@dataclasses.dataclass(frozen=True, repr=False)
class Dense(Weighted):
    """Flattens its input, and multiplies it by a matrix of shape (inputs, width).

    Parameters
    ----------
    width : int
    bias : bool
        Add one more weight to each output. They follow the matrix as an array of shape (width,).
    """

    width: int
    bias: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        checks.assign(
            self,
            width=checks.integer("width", self.width, least=1),
            bias=checks.flag("bias", self.bias),
        )

    def _placed(self, shape: Shape) -> Placed:
        matrix = math.prod(shape), self.width
        placed = Placed([("dense", matrix)], (1, self.width), [matrix], matrix[:1])
        return placed.with_bias(self.width) if self.bias else placed


@dataclasses.dataclass(frozen=True, repr=False)
class Conv(Weighted):
    """Cross-correlates signals or images with filters, as `conv_layer` does.

    The filters have shape (channels, input channels / groups, K...).

    Parameters
    ----------
    channels : int
    kernel_size : int or (int, int), optional
        By default that of the whole input.
    bias : bool
        Add one more weight to each channel. They follow the filters as an array of shape
        (channels,).
    padding : {"circular", "zeros", "same", "causal", "valid"}, int or sequence
        The first two are as for `Convolutional`: a filter's first tap lies over the position that
        it gives, and it reads the start again or zeros beyond the end. With "same" its middle tap
        lies there and with "causal" its last, and it reads zeros. "valid" keeps only the positions
        at which the whole filter fits. Numbers are the zeros on each side, as in `conv_layer`.
    stride, dilation : int or (int, int)
        The steps between outputs, and between a filter's taps.
    groups : int
        The channels form this many separate layers.
    norm : {"ortho", None}
        By default the outputs are divided by the root of the input's number of positions, as in
        `conv_layer`. None leaves them as PyTorch has them.
    channel_axis : int, optional
        In a first layer, the axis of X that holds channels, usually 1 or -1.
    """

    channels: int
    kernel_size: KernelSize | None = None
    _: dataclasses.KW_ONLY
    bias: bool = False
    padding: Padding = "circular"
    stride: PerAxis = 1
    dilation: PerAxis = 1
    groups: int = 1
    norm: str | None = "ortho"
    channel_axis: int | None = None

    def __post_init__(self) -> None:
        if isinstance(padding := self.padding, str):
            checks.one_of("padding", padding, ("circular", "zeros", "same", "causal", "valid"))
        checks.one_of("norm", self.norm, ("ortho", None))
        checks.assign(
            self,
            channels=checks.integer("channels", self.channels, least=1),
            kernel_size=None if self.kernel_size is None else checked_kernel_size(self.kernel_size),
            bias=checks.flag("bias", self.bias),
            padding=padding if isinstance(padding, str) else _integers("padding", padding, 0),
            stride=_integers("stride", self.stride, 1),
            dilation=_integers("dilation", self.dilation, 1),
            groups=checks.integer("groups", self.groups, least=1),
            channel_axis=checked_channel_axis(self.channel_axis),
        )

    def _placed(self, shape: Shape) -> Placed:
        signal = split_channels(shape[1:], None)[1]
        taps = self.kernel_size or signal
        if isinstance(self.padding, str):  # numbers of zeros may make room for larger filters
            taps = taps_of(taps, signal)
        taps = (taps,) * len(signal) if isinstance(taps, int) else tuple(taps)
        if shape[0] % self.groups or self.channels % self.groups:
            raise ValueError(
                f"groups is {self.groups}; expected a number that divides both the {shape[0]} "
                f"input channels and the {self.channels} output channels"
            )
        x, filters = (1, shape[0], *signal), (self.channels, shape[0] // self.groups, *taps)
        # Zeros at the end leave the filters where they lie on a circle.
        padding = "circular" if self.padding == "zeros" else self.padding
        options = layer_options(x, filters, padding, self.groups, self.stride, self.dilation)
        result = options.result_shape(x, filters)
        axes = [(1, 1, 1, 0, 1, 1)] * (2 - len(signal))
        axes += [(a, b, *c) for a, b, c in zip(signal, taps, options.steps(result), strict=True)]
        scale = math.prod(signal) ** -0.5 if self.norm else 1
        channels = filters[1], self.channels // self.groups
        fields = self.groups, scale, *axes[0], *axes[1], *channels, self.padding == "circular"
        placed = Placed([("conv", fields)], result[1:], [filters], [math.prod(filters[1:])])
        return placed.with_bias(self.channels) if self.bias else placed


@dataclasses.dataclass(frozen=True, repr=False)
class Embedding(Weighted):
    """Looks up a row for each of an example's T tokens, and sums those rows.

    It must be the first layer. X has shape (N, T), and holds integers from 0 to ``count - 1``.
    Each of the T places has a table of its own, so the weights have shape (T, count, width).

    Parameters
    ----------
    count : int
        The number of different tokens.
    width : int
    """

    count: int
    width: int

    bias = False
    _MOST = 2**24  # the integers that float32 holds exactly

    def __post_init__(self) -> None:
        count = checks.integer("count", self.count, least=1)
        if count > self._MOST:
            raise ValueError(f"count is {count}; expected at most {self._MOST}")
        checks.assign(self, count=count, width=checks.integer("width", self.width, least=1))

    def _placed(self, shape: Shape) -> Placed:
        if len(shape) != 2:
            raise ValueError(f"the examples have shape {shape[1:]}; expected (T,) tokens")
        table = shape[1], self.count, self.width
        return Placed([("embedding", table[1:])], (1, self.width), [table], table[:1])


@dataclasses.dataclass(frozen=True, repr=False)
class Activation(LayerSpec):
    """Applies a function to each value.

    Parameters
    ----------
    name : {"relu", "leaky_relu", "square", "identity", "tanh", "gelu"}
        As in PyTorch: the leaky one has a slope of 0.01 below zero, and "gelu" is the exact one.
    """

    name: str

    def __post_init__(self) -> None:
        checks.one_of("activation", self.name, ACTIVATIONS)

    def _placed(self, shape: Shape) -> Placed:
        return Placed([(self.name, ())], shape)

    def _degree(self, before: int) -> int | None:
        own = ACTIVATIONS[self.name].degree
        return before and own and before * own

    @property
    def _kinked(self) -> bool:
        return ACTIVATIONS[self.name].kinked


@dataclasses.dataclass(frozen=True, repr=False)
class Pool(LayerSpec):
    """Takes the largest value or the mean of each window, in each channel.

    Parameters
    ----------
    kind : {"max", "average"}
    size : int
        Of a window, along each axis. Windows do not overlap, and a remainder at the end is dropped.
    """

    kind: str
    size: int = 2

    def __post_init__(self) -> None:
        checks.one_of("kind", self.kind, ("max", "average"))
        checks.assign(self, size=checks.integer("size", self.size, least=1))

    def _placed(self, shape: Shape) -> Placed:
        signal = split_channels(shape[1:], None)[1]
        if self.size > min(signal):
            raise ValueError(f"the pool size is {self.size}; expected one that fits in {signal}")
        native = "pool", (*_in_plane(signal), *_in_plane([self.size] * len(signal)), self._kinked)
        return Placed([native], (shape[0], *(length // self.size for length in signal)))

    def _degree(self, before: int) -> int | None:
        return before

    @property
    def _kinked(self) -> bool:
        return self.kind == "max" and self.size > 1


def _integers(name: str, value: Any, least: int) -> Any:
    """An int, or tuples of those, so that a layer can be compared, hashed and stored."""
    if isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0:
        return tuple(_integers(name, one, least) for one in value)
    return checks.integer(name, value, least=least)


def _in_plane(sizes: Sequence[int]) -> Shape:
    """Natively, a signal is an image of one row."""
    return (1, *sizes)[-2:]
