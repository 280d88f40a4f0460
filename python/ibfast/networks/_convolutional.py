"""Linear convolutional networks."""

from __future__ import annotations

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
from ibfast._problem.kernel_size import KernelSize, checked_kernel_size, taps_of
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._combined import Branched
from ibfast.networks._curvature import Bilinear, Curvature, DenseCurvature, GaussNewton
from ibfast.networks._diagonal import Diagonal
from ibfast.networks._filters import bounded_factors, full_factors
from ibfast.networks._form import LinearForm, ProductForm
from ibfast.networks._interface import Weights
from ibfast.networks._layered import Layered
from ibfast.solvers import FourierLp, KernelNorm, Penalty


@dataclasses.dataclass(frozen=True, repr=False)
class Convolutional(Layered):
    """Convolutions, then an inner product with the last layer.

    At full width the predictor's spectrum is the product of the layers' spectra, and with two or
    more layers descent favours few frequencies. Examples are signals or images.

    With one channel and no `channel_axis`, layers have no axes of channels. Otherwise filters are
    ``(Cout, Cin, *K)``, and the last layer is ``(C, *S)``.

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
    outputs : int
        One for each class, if more than 1. They share the filters. The last layer then has a last
        axis for them, and the predictor a first one.
    intercept : bool
        Add the product of `depth` more weights to each output. They follow the layers as one array,
        (depth,) or (depth, outputs), and are penalised like one more frequency. A column of ones
        in X is no substitute, since it would change the grid.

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
    outputs: int = 1

    _flattens = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel_size is not None:
            checks.assign(self, kernel_size=checked_kernel_size(self.kernel_size))
        checks.assign(self, channels=checks.integer("channels", self.channels, least=1))
        checks.assign(self, channel_axis=checked_channel_axis(self.channel_axis))
        checks.one_of("padding", self.padding, ("circular", "zeros"))
        checks.assign(self, outputs=checks.integer("outputs", self.outputs, least=1))

    def penalty(self, shape: Shape | int) -> Penalty | None:
        layout = ConvShapes(self, checks.example_shape("shape", shape))
        if self._stacked:
            return None
        if layout.full:
            return FourierLp(2 / self.depth, channel_axis=self.channel_axis)
        known = self.depth == 2 and layout.circular and self.channel_axis is None
        if known and self.kernel_size and not self.intercept:
            return KernelNorm(self.kernel_size)
        return None

    def cost(self, beta: ArrayLike, intercept: ArrayLike = 0) -> float:
        """Return the least sum of squared weights whose predictor is `beta`.

        It is known wherever `penalty` is. With bounded kernels on images, too few channels may be
        unable to reach ``2 * penalty(beta)``; that raises ValueError.
        """
        return float(sum(np.square(layer).sum() for layer in self.factor(beta, intercept)))

    def factor(self, beta: ArrayLike, intercept: ArrayLike = 0) -> Weights:
        values = checks.one_example("beta", beta, stacked=bool(self._stacked))
        layout = ConvShapes(self, shape := values.shape[len(self._stacked) :])
        if (penalty := self.penalty(shape)) is None:
            raise NotImplementedError(f"the least cost of a predictor is not known for {self!r}")
        planes = self._planes(values)
        if layout.full:
            layers = full_factors(planes, layout.channels)
        else:
            layers = bounded_factors(planes[0], layout.taps, self.channels, penalty)
        layers = [layer.reshape(to) for layer, to in zip(layers, layout.shapes, strict=True)]
        own = np.concatenate(Diagonal(self.depth).factor(self._checked_intercept(intercept)))
        return layers + [own] * self.intercept

    @property
    def _outputs(self) -> int:
        return self.outputs

    def _planes(self, beta: Floats) -> Floats:
        layout = ConvShapes(self, beta.shape[len(self._stacked) :])
        return layout.basis.encode(beta).reshape(-1, *layout.signal)

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        *filters, last = ConvShapes(self, shape).shapes
        return [*filters, (*last, *self._stacked)]

    def _as_matrices(self, shapes: list[Shape]) -> list[Shape]:
        """With the axis that one channel leaves out. A single layer is the predictor itself."""
        if self.channels > 1 or self.channel_axis is not None or self.depth == 1:
            return shapes
        return [(1, *shape) for shape in shapes[: self.depth]] + shapes[self.depth :]

    def _fan_ins(self, shape: Shape) -> list[int]:
        layout = ConvShapes(self, shape)
        filters = [channels * math.prod(layout.taps) for channels in layout.channels[:-1]]
        return [*filters, math.prod(layout.shapes[-1])]

    def _example_shape(self, weights: Weights) -> Shape:
        last = weights[-1].shape[: weights[-1].ndim - len(self._stacked)]
        if self.channel_axis is None:
            return last[self.channels > 1 :]
        shape = list(last[1:])
        axis, _ = split_channels((1, *shape), self.channel_axis)
        shape.insert(axis or 0, math.prod(weights[0].shape[len(weights) > 1 :][:1]))
        return tuple(shape)

    def _form(self, shape: Shape) -> LinearForm:
        layout = ConvShapes(self, shape)
        if layout.full and layout.bare:
            return self._for_outputs(lambda: ProductForm(fourier_basis(shape), self.depth))
        return self._plain_form(shape)

    def _plain_form(self, shape: Shape) -> LinearForm:
        return self._for_outputs(lambda: _Filters(ConvShapes(self, shape), self.outputs))

    def _for_outputs(self, make: Callable[[], LinearForm]) -> LinearForm:
        return Branched(make, self.outputs) if self._stacked else make()


class ConvShapes:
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

    def __init__(self, layout: ConvShapes, copies: int) -> None:
        signal, taps = ((1, *sizes)[-2:] for sizes in (layout.signal, layout.taps))
        spectra = sum(map(math.prod, itertools.pairwise(layout.channels))) * math.prod(signal)
        checks.require_memory("the network", 8 * spectra * copies)
        native = core.convolutional_map(signal, taps, layout.channels, layout.circular)
        super().__init__(native, layout.basis, layout.shapes, len(layout.channels))
        self._layout, self.reaches_penalty = layout, layout.full
        self.exact_curvature = self.degree <= 2 or self.size <= DenseCurvature.FEW

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        if self.degree == 1:
            return GaussNewton(lambda rows: self.jacobian_rows(weights, rows))
        if self.degree > 2:
            return super().curvature(weights, upstream)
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


def _by_tap(planes: Floats, layout: ConvShapes) -> _Inner:
    order, size = len(planes) * math.prod(layout.taps), planes[0].size
    checks.require_memory("the flow", 2 * order * (size + order))
    room = [(0, 0), *((0, taps - 1) for taps in layout.taps)]
    padded = np.pad(planes, room, "wrap" if layout.circular else "constant")
    shifts = np.lib.stride_tricks.sliding_window_view(padded, (1, *layout.signal)).reshape(
        order, -1
    )
    factors = Symmetric(np.eye(order) - shifts @ shifts.T / size)
    return lambda filters: factors.solve(filters.reshape(-1, order).T).T, factors.negatives
