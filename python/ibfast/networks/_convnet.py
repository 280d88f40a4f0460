"""A convolution, an activation and pooling, and then a last layer."""

from __future__ import annotations

import dataclasses

from ibfast._problem.kernel_size import KernelSize
from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast.networks._convolutional import Convolutional, ConvShapes
from ibfast.networks._layers import Activation, Conv, Dense, LayerSpec, Pool
from ibfast.networks._nonlinear import NonLinear
from ibfast.networks._stack import Stack

_SHARED = ("kernel_size", "channels", "channel_axis", "padding", "outputs")  # with `Convolutional`


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class ConvNet(NonLinear):
    """``Convolutional(2)``, with an activation and then pooling between its two layers.

    Filters are ``(channels, input channels, *K)``, and the last layer is ``(channels, *S)`` for
    the pooled shape S, with a last axis for several outputs. With one channel and no
    `channel_axis`, layers have no axes of channels.

    Parameters
    ----------
    kernel_size, channels, channel_axis, padding, outputs
        As for `Convolutional`.
    activation : str
        As for `ibfast.layers.Activation`.
    pool : {"max", "average"}, optional
    pool_size : int
        Of a window, along each axis. Windows do not overlap, and a remainder at the end is dropped.

    Examples
    --------
    >>> net = ib.ConvNet(kernel_size=5, pool="max")
    >>> [layer.shape for layer in net.init((28, 28))]
    [(8, 1, 5, 5), (8, 14, 14)]
    """

    kernel_size: KernelSize | None = None
    channels: int = 8
    activation: str = "relu"
    pool: str | None = None
    pool_size: int = 2
    outputs: int = 1
    channel_axis: int | None = None
    padding: str = "circular"

    def __post_init__(self) -> None:
        checks.one_of("pool", self.pool, (None, "max", "average"))
        checks.assign(
            self,
            activation=Activation(self.activation).name,
            pool_size=checks.integer("pool_size", self.pool_size, least=1),
            **{name: getattr(self._linear, name) for name in _SHARED},
        )

    @property
    def _linear(self) -> Convolutional:
        return Convolutional(2, **{name: getattr(self, name) for name in _SHARED})

    def _as_matrices(self, shapes: list[Shape]) -> list[Shape]:
        return self._linear._as_matrices(shapes)

    def _layers(self) -> list[LayerSpec]:
        conv = Conv(
            self.channels, self.kernel_size, padding=self.padding, channel_axis=self.channel_axis
        )
        pooling = [Pool(self.pool, self.pool_size)] if self.pool else []
        return [conv, Activation(self.activation), *pooling, Dense(self.outputs)]

    def _stack(self, shape: Shape) -> Stack:
        layout, size = ConvShapes(self._linear, shape), self.pool_size if self.pool else 1
        if size > min(layout.signal):
            raise ValueError(f"pool_size is {size}; expected one that fits in {layout.signal}")
        filters, last = layout.shapes
        pooled = (*last[: -len(layout.signal)], *(length // size for length in layout.signal))
        shapes = [filters, (*pooled, *self._linear._stacked)]
        return dataclasses.replace(super()._stack(shape), shapes=shapes)
