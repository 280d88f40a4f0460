"""The penalty of a two-layer convolutional network with bounded kernels."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from ibfast._problem.basis import fourier_basis
from ibfast._problem.vectors import length, unit
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.solvers._lifted import Lifted, least_lifted, widest_lifted
from ibfast.solvers._penalty import Geometry, Penalty
from ibfast.solvers._power import PowerGeometry

KernelSize = int | Sequence[int]


def checked_kernel_size(value: KernelSize) -> int | Shape:
    sizes = checks.example_shape("kernel_size", value, most=2)
    return sizes if np.ndim(value) else sizes[0]


def taps_of(kernel_size: KernelSize, signal: Shape) -> Shape:
    taps = (kernel_size,) * len(signal) if isinstance(kernel_size, int) else tuple(kernel_size)
    if len(taps) != len(signal) or any(map(int.__gt__, taps, signal)):
        raise ValueError(f"kernel_size is {kernel_size}; expected one that fits in {signal}")
    return taps


@dataclasses.dataclass(frozen=True)
class KernelNorm(Penalty):
    """Half the least sum of squared weights in a two-layer circular convolutional network.

    That network has one input channel and any number of hidden ones (Jagadeesan, Razenshteyn and
    Gunasekar, 2022). At size 1 this is ``sqrt(D)`` times the 2-norm, and at full width it is
    ``FourierLp(1)``. In between, its value takes a semidefinite program, and is good to about 1e-9.

    Parameters
    ----------
    kernel_size : int or (int, int)

    Examples
    --------
    >>> [round(2 * ib.KernelNorm(size)([1, 2, 0, -1, 3]), 4) for size in (1, 2, 5)]
    [17.3205, 17.255, 17.1086]
    """

    kernel_size: KernelSize

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel_size", checked_kernel_size(self.kernel_size))

    def __repr__(self) -> str:
        return f"KernelNorm({self.kernel_size})"

    def _geometry(self, shape: Shape) -> Geometry:
        if len(shape) > 2:
            raise ValueError(f"the examples have shape {shape}; KernelNorm takes a single channel")
        taps = taps_of(self.kernel_size, shape)
        return (
            PowerGeometry(fourier_basis(shape), 1) if taps == shape else KernelGeometry(shape, taps)
        )


class KernelGeometry(Lifted):
    """A(g) holds the shifts of g by each tap, over sqrt D. So A A' depends on lags alone."""

    def __init__(self, shape: Shape, taps: Shape) -> None:
        self.basis = basis = fourier_basis(shape)
        self._groups, self._taps = basis.groups, taps
        self._periods = tuple(np.minimum(2 * np.array(taps) - 1, shape).tolist())
        checks.require_memory("KernelNorm", 3 * basis.size**2 + 6 * math.prod(self._periods) ** 2)
        periods, places = np.array(self._periods)[:, None], np.indices(taps).reshape(len(taps), -1)
        lags = (np.indices(self._periods).reshape(len(taps), -1) + periods // 2) % periods
        turns = basis.frequencies.T / shape @ (lags - periods // 2)
        self._cosines = np.cos(2 * np.pi * turns) / basis.size  # (groups, lags)
        differences = tuple(places[:, :, None] - places[:, None, :])
        self.lags = np.ravel_multi_index(differences, self._periods, mode="wrap")

    def value(self, predictor: Floats) -> float:
        return self.bound(self.best_matrix(predictor), predictor) if predictor.any() else 0.0

    def best_matrix(self, predictor: Floats) -> Floats:
        # The norm grows with each modulus, so only each group's part along its phase is fixed.
        predictor, labels = unit(predictor), self._groups.labels
        moduli = self._groups.norms(predictor)
        used = np.flatnonzero(moduli > 1e-15)
        phases = predictor * (labels == used[:, None]) / moduli[used, None]
        return least_lifted(self, phases, 1e-9, moduli[used]).matrix

    def solve(self, rows: Floats, tol: float) -> tuple[Floats, Floats]:
        return widest_lifted(self, rows, tol)

    def gram(self, first: Floats, second: Floats) -> Floats:
        return np.asarray((self._groups.sums(first * second) @ self._cosines)[self.lags])

    def metric(self, matrix: Floats, vectors: Floats) -> Floats:
        return vectors * self._powers(matrix)

    def bend(self, matrix: Floats, pull: Floats, rows: Floats) -> Floats:
        # Between two lags it is the matrix's autocorrelation.
        by_lag, grid = self._groups.sums(rows * pull) @ self._cosines, 2 * self._periods
        power = np.abs(fft.rfftn(matrix.reshape(2 * self._taps), grid)) ** 2
        return np.asarray(by_lag @ fft.irfftn(power, grid).reshape(by_lag.shape[1], -1) @ by_lag.T)

    def bound(self, matrix: Floats, predictor: Floats) -> float:
        values, axes = np.linalg.eigh(matrix)
        values = np.maximum(values, 1e-14 * values[-1])
        powers = self._powers((axes * values) @ axes.T)
        return math.sqrt(values.sum()) * length(predictor / np.sqrt(powers))

    def _powers(self, matrix: Floats) -> Floats:
        sums = np.bincount(self.lags.ravel(), matrix.ravel())
        return np.asarray((self._cosines @ sums)[self._groups.labels])
