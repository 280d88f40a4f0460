"""Linear convolutional networks."""

import dataclasses
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.basis import (
    Basis,
    ChannelBasis,
    checked_channel_axis,
    fourier_basis,
    split_channels,
)
from ibfast._problem.dense import Symmetric
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._curvature import Bilinear, Curvature, Differenced, GaussNewton
from ibfast.networks._filters import bounded_factors, full_factors
from ibfast.networks._form import LinearForm, ProductForm
from ibfast.networks._layered import Layered
from ibfast.networks._network import Weights
from ibfast.solvers import FourierLp, KernelNorm, KernelSize, Penalty, checked_kernel_size, taps_of


@dataclasses.dataclass(frozen=True, repr=False)
class Convolutional(Layered):
    """Convolutions, then an inner product with the last layer.

    At full width the predictor's spectrum is the product of the layers' spectra, and gradient
    descent finds one with few frequencies. Examples are signals or images.

    With one channel and no `channel_axis`, layers have no axes of channels. Otherwise filters are
    (Cout, Cin, *K), and the last layer is (C, *S).

    Parameters
    ----------
    depth : int
        The number of layers.
    kernel_size : int or (int, int), optional
        By default that of the whole example.
    channels : int
        Of each hidden layer.
    channel_axis : int, optional
        The axis of X that holds input channels, usually 1 or -1.
    padding : {"circular", "zeros"}
        What a filter reads beyond the end. Its first tap lies over the position that it gives.

    Examples
    --------
    >>> net = ib.Convolutional(2)
    >>> first, last = weights = net.init(8)
    >>> x = np.arange(8.0)
    >>> np.allclose(net.forward(weights, [x]), ib.circular_conv(x, first) @ last)
    True
    >>> [layer.shape for layer in ib.Convolutional(3, kernel_size=3, channels=4).init((8, 8))]
    [(4, 1, 3, 3), (4, 4, 3, 3), (4, 8, 8)]
    """

    _: dataclasses.KW_ONLY
    kernel_size: KernelSize | None = None
    channels: int = 1
    channel_axis: int | None = None
    padding: str = "circular"

    _flattens = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel_size is not None:
            object.__setattr__(self, "kernel_size", checked_kernel_size(self.kernel_size))
        object.__setattr__(self, "channels", checks.integer("channels", self.channels, least=1))
        object.__setattr__(self, "channel_axis", checked_channel_axis(self.channel_axis))
        checks.one_of("padding", self.padding, ("circular", "zeros"))

    def penalty(self, shape: Shape | int) -> Penalty | None:
        layout = _Layout(self, checks.example_shape("shape", shape))
        if layout.full:
            return FourierLp(2 / self.depth, channel_axis=self.channel_axis)
        known = self.depth == 2 and layout.circular and self.channel_axis is None
        return KernelNorm(self.kernel_size) if known and self.kernel_size else None

    def cost(self, beta: ArrayLike) -> float:
        """Return the least sum of squared weights whose predictor is `beta`.

        It is known wherever `penalty` is. With bounded kernels on images, too few channels may be
        unable to reach ``2 * penalty(beta)``; that raises ValueError.
        """
        return float(sum(np.square(layer).sum() for layer in self.factor(beta)))

    def factor(self, beta: ArrayLike) -> Weights:
        values = checks.one_example("beta", beta)
        layout = _Layout(self, values.shape)
        if self.penalty(values.shape) is None:
            raise NotImplementedError(f"the least cost of a predictor is not known for {self!r}")
        planes = self._planes(values)
        if layout.full:
            layers = full_factors(planes, layout.channels)
        else:
            layers = bounded_factors(planes[0], layout.taps, self.channels)
        return [layer.reshape(shape) for layer, shape in zip(layers, layout.shapes, strict=True)]

    def _planes(self, beta: Floats) -> Floats:
        layout = _Layout(self, beta.shape)
        return layout.basis.encode(beta).reshape(-1, *layout.signal)

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        return _Layout(self, shape).shapes

    def _example_shape(self, weights: Weights) -> Shape:
        if self.channel_axis is None:
            return weights[-1].shape[self.channels > 1 :]
        shape = list(weights[-1].shape[1:])
        axis, _ = split_channels((1, *shape), self.channel_axis)
        shape.insert(axis or 0, math.prod(weights[0].shape[len(weights) > 1 :][:1]))
        return tuple(shape)

    def _form(self, shape: Shape) -> LinearForm:
        layout = _Layout(self, shape)
        if layout.full and layout.bare:
            return ProductForm(fourier_basis(shape), self.depth)
        return _Filters(layout)

    def _plain_form(self, shape: Shape) -> LinearForm:
        return _Filters(_Layout(self, shape))


class _Layout:
    """A network's sizes, for examples of one shape."""

    def __init__(self, net: Convolutional, shape: Shape) -> None:
        axis, self.signal = split_channels(shape, net.channel_axis)
        self.taps = taps_of(net.kernel_size or self.signal, self.signal)
        self.channels = [1 if axis is None else shape[axis]] + [net.channels] * (net.depth - 1)
        self.circular, self.bare = net.padding == "circular", axis is None and net.channels == 1
        # Whether the DFT makes the network diagonal.
        self.full = net.depth == 1 or (self.circular and self.taps == self.signal)
        self.basis = Basis(shape) if axis is None else ChannelBasis(shape, axis, Basis(self.signal))
        self.shapes = [self.taps] * (net.depth - 1) + [self.signal]
        if not self.bare:
            filters = [
                (after, before, *self.taps) for before, after in itertools.pairwise(self.channels)
            ]
            self.shapes = [*filters, (self.channels[-1], *self.signal)]


class _Filters(LinearForm):
    """The weights as they are, convolved layer by layer."""

    _FEW = 256  # weights, up to which a deep network's whole Hessian repays its cost

    def __init__(self, layout: _Layout) -> None:
        signal, taps = ((1, *sizes)[-2:] for sizes in (layout.signal, layout.taps))
        spectra = sum(map(math.prod, itertools.pairwise(layout.channels))) * math.prod(signal)
        checks.require_memory("the network", 8 * spectra)
        native = core.convolutional_map(signal, taps, layout.channels, layout.circular)
        super().__init__(native, layout.basis, layout.shapes, len(layout.channels))
        self._layout, self.reaches_penalty = layout, layout.full
        self.exact_curvature = self.degree <= 2 or self.size <= self._FEW

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        if self.degree == 1 or not self.exact_curvature:
            return GaussNewton(lambda rows: self.images(weights, rows))
        if self.degree > 2:
            return Differenced(self.map, weights, upstream)
        layout, split = self._layout, math.prod(self.shapes[0])
        planes = upstream.reshape(-1, *layout.signal)
        part = slice(split, None) if layout.full else slice(split)
        inner, negatives = _by_frequency(planes) if layout.full else _by_tap(planes, layout)
        return Bilinear(self.map, weights, upstream, part, inner, layout.channels[1] * negatives)


_Inner = tuple[Callable[[Floats], Floats], int]  # as `Bilinear` takes it, for one hidden channel


def _by_frequency(planes: Floats) -> _Inner:
    basis = fourier_basis(planes.shape[1:])
    groups, squares = basis.groups, np.square(basis.encode(planes)).sum(axis=0)
    counts = groups.sums(np.ones(basis.size))
    values = (1 - groups.sums(squares) / counts)[groups.labels]

    def inner(layers: Floats) -> Floats:
        return basis.decode(basis.encode(layers.reshape(-1, *basis.shape)) / values)

    return inner, int((values < 0).sum())


def _by_tap(planes: Floats, layout: _Layout) -> _Inner:
    order, size = len(planes) * math.prod(layout.taps), planes[0].size
    checks.require_memory("the flow", 2 * order * (size + order))
    room = [(0, 0), *((0, taps - 1) for taps in layout.taps)]
    padded = np.pad(planes, room, "wrap" if layout.circular else "constant")
    shifts = np.lib.stride_tricks.sliding_window_view(padded, (1, *layout.signal)).reshape(
        order, -1
    )
    factors = Symmetric(np.eye(order) - shifts @ shifts.T / size)
    return lambda filters: factors.solve(filters.reshape(-1, order).T).T, factors.negatives
