"""A convolution, an activation and pooling, and then a last layer."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.kernels import circular_conv_backward, conv_layer
from ibfast.networks._convolutional import Convolutional, Layout
from ibfast.networks._interface import Weights
from ibfast.networks._nonlinear import NEAR_KINK, NonLinear, NonLinearForm
from ibfast.solvers import KernelSize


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
    activation : {"relu", "leaky_relu", "square", "identity"}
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
        linear, size = self._linear, checks.integer("pool_size", self.pool_size, least=1)
        self._check(pool_size=size, **{name: getattr(linear, name) for name in _SHARED})

    @property
    def degree(self) -> int:  # type: ignore[override]
        return 3 if self.activation == "square" else 2

    @property
    def _linear(self) -> Convolutional:
        return Convolutional(2, **{name: getattr(self, name) for name in _SHARED})

    def _first_layer(self, weights: Weights, shape: Shape) -> Floats:
        layout = Layout(self._linear, shape)
        room = [(0, size - taps) for size, taps in zip(layout.signal, layout.taps, strict=True)]
        return np.pad(weights[0].reshape(-1, *layout.taps), [(0, 0), *room])

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        return _Form(self, shape).shapes

    def _form(self, shape: Shape, layers: Weights, data: NDArray[Any] | None) -> NonLinearForm:
        return _Form(self, shape)


_SHARED = ("kernel_size", "channels", "channel_axis", "padding")


class _Form(NonLinearForm):
    """Inside, a signal is an image of one row."""

    def __init__(self, net: ConvNet, shape: Shape) -> None:
        layout, size = Layout(net._linear, shape), net.pool_size if net.pool else 1
        if size > min(layout.signal):
            raise ValueError(f"pool_size is {size}; expected one that fits in {layout.signal}")
        filters, last = layout.shapes
        pooled = (*last[: -len(layout.signal)], *(length // size for length in layout.signal))
        super().__init__([filters, (*pooled, *net._stacked)], net.outputs, net.degree)
        self._layout, self._activation = layout, net._activation
        self._maximum = net.pool == "max" and size > 1
        self.kinked = self._activation.kinked or self._maximum
        self._signal, self._taps, self._window = (
            (1, *sizes)[-2:] for sizes in (layout.signal, layout.taps, [size] * len(layout.signal))
        )
        room = [0 if layout.circular else taps - 1 for taps in self._taps]
        self._grid = tuple(map(sum, zip(self._signal, room, strict=True)))

    def inputs(self, examples: NDArray[Any], signs: Floats | None = None) -> Floats:
        # The loop over data holds the hidden values and the spectra of up to 32 tiles of 8.
        held = 4 * min(len(examples) + 8, 256) * sum(self._layout.channels) * math.prod(self._grid)
        checks.require_memory("the network", held + 2 * examples.size)
        planes = self._planes(examples)
        return Basis(planes.shape[1:]).signed_rows(planes, np.ones(len(planes)))

    def native(self, inputs: Floats) -> core.Model:
        extents = self._grid, self._signal, self._taps, self._window
        counts = *self._layout.channels, self.outputs
        return core.convnet_model(inputs, extents, counts, self._maximum, *self._activation.native)

    def subgradients(
        self, weights: Floats, examples: NDArray[Any], slopes: Floats, move: Floats, price: float
    ) -> tuple[Floats, Floats]:
        planes, count, scale = (
            self._planes(examples),
            len(examples),
            math.prod(self._signal) ** -0.5,
        )
        filters, moves = (
            scale * self.unpack(flat)[0].reshape(-1, planes.shape[1], *self._taps)
            for flat in (weights, move)
        )
        z, change = (self._windows(conv_layer(planes, w, norm=None)) for w in (filters, moves))
        values, near = (
            self._activation.value(z),
            NEAR_KINK * np.abs(z).max((2, 3, 4), keepdims=True),
        )
        upstream = slopes @ self.unpack(weights)[1].reshape(-1, self.outputs).T
        upstream = upstream.reshape(*z.shape[:-1], 1)
        sides, errors = self._activation.choose(z, np.abs(z) <= near, upstream, change, price)
        shares: Floats | float = 1 / z.shape[-1]
        if self._maximum:
            behind = values.max(axis=-1, keepdims=True) - values
            errors += np.abs(upstream) * behind
            tied = behind <= NEAR_KINK * np.abs(values).max((2, 3, 4), keepdims=True)
            gains = np.where(tied, upstream * sides * change - price * errors, -np.inf)
            shares = 1.0 * (np.arange(z.shape[-1]) == gains.argmax(axis=-1)[..., None])
        features = values.max(axis=-1) if self._maximum else values.mean(axis=-1)
        back = np.zeros((count, len(filters), *self._grid))
        self._view(back)[:] = (shares * sides * upstream).reshape(*z.shape[:-1], *self._window)
        # Each example gets filters of its own, so that their gradients stay apart.
        apart = np.zeros((count, *filters.shape))
        back = np.broadcast_to(back[:, :, None], (*apart.shape[:3], *self._grid))
        first = circular_conv_backward(planes[:, None], apart, back, ndim=2, norm=None)[1]
        parts = scale * first, features.reshape(count, -1, 1) * slopes[:, None]
        gradients = np.hstack([part.reshape(count, -1) for part in parts])
        return gradients, (shares * errors).reshape(count, -1).sum(axis=1)

    def _planes(self, examples: NDArray[Any]) -> Floats:
        """(N, input channels, *grid)."""
        planes = self._layout.basis.encode(examples).reshape(len(examples), -1, *self._signal)
        room = [(0, end - size) for end, size in zip(self._grid, self._signal, strict=True)]
        return np.pad(planes, [(0, 0), (0, 0), *room])

    def _view(self, planes: Floats) -> Floats:
        """(N, channels, *pooled, *window), as a view."""
        (high, wide), (rows, columns) = self._window, self._signal
        windows = np.lib.stride_tricks.sliding_window_view(
            planes[..., :rows, :columns], (high, wide), (2, 3), writeable=True
        )
        return windows[:, :, ::high, ::wide]

    def _windows(self, planes: Floats) -> Floats:
        return (view := self._view(planes)).reshape(*view.shape[:4], -1)
