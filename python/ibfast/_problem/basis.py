"""Orthonormal coordinates for examples, in which the models and penalties act entry by entry."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.groups import Groups
from ibfast._util.checks import Floats, Shape, integer, require_memory

_CHUNK = 1 << 16  # values transformed at a time
_PADDING = 8  # of rows, as the native loops require


class Basis:
    """The standard basis for examples of one shape. Any basis lays coordinates out as `Groups`."""

    has_intercept = False
    stacked: Shape = ()  # the axis of outputs that predictors have, if there are several

    def __init__(self, shape: Shape) -> None:
        self.shape = shape  # of a predictor
        self.example, self.outputs = shape, 1
        self.size = math.prod(shape)
        self.pairs = 0

    @property
    def each(self) -> "Basis":
        """The basis of one output."""
        return self

    @property
    def reals(self) -> int:
        return self.size - 2 * self.pairs

    @property
    def groups(self) -> Groups:
        return Groups(self.pairs, self.reals)

    def encode(self, values: NDArray[Any]) -> Floats:
        """(..., *shape) to (..., size)."""
        lead = values.shape[: values.ndim - len(self.shape)]
        return values.astype(np.float64, copy=False).reshape(*lead, self.size)

    def decode(self, coordinates: Floats) -> Floats:
        """(..., size) to (..., *shape)."""
        return coordinates.reshape(*coordinates.shape[:-1], *self.shape).copy()

    def join(self, values: NDArray[Any], intercept: Floats | float) -> Floats:
        """`encode`, with an intercept of shape (..., *stacked) if the basis has one."""
        return self.encode(values)

    def intercept(self, coordinates: Floats) -> Floats:
        """(..., size) to (..., *stacked): what `decode` leaves out."""
        return np.zeros(coordinates.shape[:-1] + self.stacked)

    def convert(self, coordinates: Floats, source: "Basis") -> Floats:
        """Coordinates in another basis of the same predictors, written in this one."""
        return self.join(source.decode(coordinates), source.intercept(coordinates))

    def signed_rows(self, X: NDArray[Any], signs: Floats) -> Floats:
        """Each example's coordinates times its sign, in aligned rows that are padded with zeros."""
        pitch = -(-self.size // _PADDING) * _PADDING
        require_memory("X in float64", len(X) * pitch)
        memory = np.zeros(len(X) * pitch + _PADDING)
        start = -memory.ctypes.data // 8 % _PADDING
        rows = memory[start : start + len(X) * pitch].reshape(len(X), pitch)
        count = max(1, _CHUNK // self.size)
        for first in range(0, len(X), count):
            chunk = slice(first, first + count)
            np.multiply(self.join(X[chunk], 1.0), signs[chunk, None], out=rows[chunk, : self.size])
        return rows


class FourierBasis(Basis):
    """The unitary DFT of real examples, over every axis.

    A frequency and its mirror image make one pair, stored times sqrt 2 to keep inner products.
    A frequency that is its own mirror image is real.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._axes = tuple(range(-len(shape), 0))
        self._half = (*shape[:-1], shape[-1] // 2 + 1)
        # Positions in the half spectrum, which holds both images of a few frequencies.
        bins = np.indices(self._half).reshape(len(shape), -1)
        mirrored = -bins % np.array(shape)[:, None]
        here = np.arange(bins.shape[1])
        there = np.ravel_multi_index(tuple(mirrored), self._half, mode="clip")
        inside = mirrored[-1] < self._half[-1]
        paired, real = here[~inside | (here < there)], here[inside & (here == there)]
        self._twins = here[inside & (here > there)], there[inside & (here > there)]
        self.pairs = len(paired)
        self.frequencies = bins[:, np.concatenate([paired, real])]  # (axes, groups)
        self._parts = np.concatenate([2 * paired, 2 * paired + 1, 2 * real])
        self._gains = np.repeat([math.sqrt(2), 1], [2 * self.pairs, self.reals])

    def encode(self, values: NDArray[Any]) -> Floats:
        lead = values.shape[: values.ndim - len(self.shape)]
        plain = np.ascontiguousarray(values, np.float64)
        half = np.ascontiguousarray(np.fft.rfftn(plain, axes=self._axes, norm="ortho"))
        parts = half.view(np.float64).reshape(*lead, 2 * math.prod(self._half))
        coordinates: Floats = parts.take(self._parts, axis=-1) * self._gains
        return coordinates

    def decode(self, coordinates: Floats) -> Floats:
        lead = coordinates.shape[:-1]
        half = np.zeros((*lead, math.prod(self._half)), complex)
        half.view(np.float64)[..., self._parts] = coordinates / self._gains
        half[..., self._twins[0]] = half[..., self._twins[1]].conj()
        return np.fft.irfftn(half.reshape(*lead, *self._half), self.shape, self._axes, "ortho")


class StackedBasis(Basis):
    """For predictors that have one example's shape for each output: that basis for each in turn."""

    def __init__(self, outputs: int, example: Shape, each: Basis | None = None) -> None:
        super().__init__((outputs, *example))
        self._each = each or Basis(example)
        self.example, self.outputs, self.stacked = example, outputs, (outputs,)
        self.size, self.has_intercept = outputs * self._each.size, self._each.has_intercept

    @property
    def each(self) -> Basis:
        return self._each

    def encode(self, values: NDArray[Any]) -> Floats:
        return self.join(values, 0.0)

    def join(self, values: NDArray[Any], intercept: Floats | float) -> Floats:
        coordinates = self._each.join(values, intercept)
        return coordinates.reshape(*coordinates.shape[:-2], self.size)

    def decode(self, coordinates: Floats) -> Floats:
        return self._each.decode(_in_parts(coordinates, self.outputs))

    def intercept(self, coordinates: Floats) -> Floats:
        return self._each.intercept(_in_parts(coordinates, self.outputs))

    def signed_rows(self, X: NDArray[Any], signs: Floats) -> Floats:
        return self._each.signed_rows(X, signs)


class MergedBasis(StackedBasis):
    """The same coordinates, reordered so that all outputs' groups make one `Groups`."""

    def __init__(self, outputs: int, each: Basis) -> None:
        super().__init__(outputs, each.shape, each)
        one = each.groups
        sections = np.repeat(
            range(3 * one.channels), [one.pairs, one.pairs, one.reals] * one.channels
        )
        self._order = np.argsort(np.tile(sections, outputs), kind="stable")
        self._places = np.argsort(self._order)

    @property
    def groups(self) -> Groups:
        one = self.each.groups
        return Groups(self.outputs * one.pairs, self.outputs * one.reals, one.channels)

    def join(self, values: NDArray[Any], intercept: Floats | float) -> Floats:
        return super().join(values, intercept)[..., self._order]

    def decode(self, coordinates: Floats) -> Floats:
        return super().decode(coordinates[..., self._places])

    def intercept(self, coordinates: Floats) -> Floats:
        return super().intercept(coordinates[..., self._places])


class InterceptBasis(Basis):
    """Another basis, and then one real coordinate that no transform touches: the intercept.

    An example has 1 there. A layout that repeats for several channels has `parts` such coordinates,
    one after each channel. They hold equal shares, and so form one group whose norm is the
    intercept's size.
    """

    has_intercept = True

    def __init__(self, inner: Basis, parts: int = 1) -> None:
        super().__init__(inner.shape)
        self._inner, self._parts = inner, parts
        self.size, self.pairs = inner.size + parts, inner.pairs

    @property
    def groups(self) -> Groups:
        inner = self._inner.groups
        assert inner.channels == self._parts
        return Groups(inner.pairs, inner.reals + 1, inner.channels)

    def encode(self, values: NDArray[Any]) -> Floats:
        return self.join(values, 0.0)

    def join(self, values: NDArray[Any], intercept: Floats | float) -> Floats:
        inner = self._inner.encode(values)
        coordinates = np.empty((*inner.shape[:-1], self.size))
        parts = _in_parts(coordinates, self._parts)
        parts[..., :-1] = _in_parts(inner, self._parts)
        parts[..., -1] = np.asarray(intercept)[..., None] / math.sqrt(self._parts)
        return coordinates

    def decode(self, coordinates: Floats) -> Floats:
        inner = _in_parts(coordinates, self._parts)[..., :-1]
        return self._inner.decode(inner.reshape(*coordinates.shape[:-1], self._inner.size))

    def intercept(self, coordinates: Floats) -> Floats:
        shares = _in_parts(coordinates, self._parts)[..., -1]
        return np.asarray(shares.sum(axis=-1) / math.sqrt(self._parts))


def with_intercept(basis: Basis) -> Basis:
    """The same basis with an intercept for each output, which its groups take in as one more."""
    each = InterceptBasis(basis.each, basis.each.groups.channels)
    return StackedBasis(basis.outputs, basis.example, each) if basis.stacked else each


def _in_parts(coordinates: Floats, parts: int) -> Floats:
    return coordinates.reshape(*coordinates.shape[:-1], parts, coordinates.shape[-1] // parts)


def for_outputs(each: Basis, outputs: int) -> Basis:
    """The basis of predictors as users see them, with no axis for a single output."""
    return each if outputs == 1 else StackedBasis(outputs, each.shape, each)


class ChannelBasis(Basis):
    """The basis of one channel, for each channel in turn. `axis` counts within an example."""

    def __init__(self, shape: Shape, axis: int, each: Basis) -> None:
        super().__init__(shape)
        self._axis, self._each = axis - len(shape), each

    @property
    def groups(self) -> Groups:
        return Groups(self._each.pairs, self._each.reals, self.shape[self._axis])

    def encode(self, values: NDArray[Any]) -> Floats:
        coordinates = self._each.encode(np.moveaxis(values, self._axis, -len(self.shape)))
        return coordinates.reshape(*coordinates.shape[:-2], self.size)

    def decode(self, coordinates: Floats) -> Floats:
        split = _in_parts(coordinates, self.shape[self._axis])
        return np.moveaxis(self._each.decode(split), -len(self.shape), self._axis).copy()


def checked_channel_axis(value: int | None) -> int | None:
    return None if value is None else integer("channel_axis", value, least=-3)


def split_channels(shape: Shape, channel_axis: int | None) -> tuple[int | None, Shape]:
    """The channels' axis within an example, and the shape of one channel.

    `channel_axis` counts the axes of X. Its first cannot hold channels, so 0 is read as 1.
    """
    if channel_axis is None:
        if len(shape) > 2:
            raise ValueError(
                f"the examples have shape {shape}; expected (D,) or (H, W), or else a channel_axis"
            )
        return None, shape
    axis = len(shape) + channel_axis if channel_axis < 0 else max(channel_axis - 1, 0)
    if len(shape) < 2 or not 0 <= axis < len(shape):
        raise ValueError(
            f"channel_axis is {channel_axis}, but the examples have shape {shape}; expected "
            "channels beside one or two other axes"
        )
    return axis, shape[:axis] + shape[axis + 1 :]


@functools.lru_cache(maxsize=4)
def fourier_basis(shape: Shape) -> FourierBasis:
    return FourierBasis(shape)


def spectral_basis(shape: Shape, channel_axis: int | None) -> Basis:
    axis, signal = split_channels(shape, channel_axis)
    return (
        fourier_basis(signal) if axis is None else ChannelBasis(shape, axis, fourier_basis(signal))
    )
