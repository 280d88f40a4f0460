"""The penalty of a two-layer convolutional network with bounded kernels."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
import scipy  # whose submodules load on first use
from scipy.linalg import lapack

from ibfast._problem.basis import Basis, ChannelBasis, fourier_basis
from ibfast._problem.dense import gram_root
from ibfast._problem.kernel_size import KernelSize, checked_kernel_size, taps_of
from ibfast._problem.vectors import length, unit
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.solvers._geometry import Geometry, SmoothedDual
from ibfast.solvers._methods.least_norm import centres
from ibfast.solvers._penalties.penalty import Homogeneous
from ibfast.solvers._penalties.power import PowerGeometry

_ACCURACY = 1e-10  # of the norm's value, relatively
_MOST_STEPS = 100  # of Newton's method, where a few are usual
_LENGTHS = 0.7 ** np.arange(30)  # of a step, to try in turn; only rounding gets to the last
_TO_BOUNDARY = 0.99  # the share of the way to a singular matrix that a step may go
_FULL_STEP, _SETTLED = 0.25, 1e-4  # Newton decrements: the second leaves an error of its square


@dataclasses.dataclass(frozen=True)
class KernelNorm(Homogeneous):
    """Half the least sum of squared weights in a two-layer circular convolutional network.

    That network has one input channel and any number of hidden ones (Jagadeesan, Razenshteyn and
    Gunasekar, 2022). At size 1 this is ``sqrt(D)`` times the 2-norm, and at full width it is
    ``FourierLp(1)``. In between, its value takes a semidefinite program, and is good to about 1e-9.

    On a path with several classes, the network has an output for each, and they share the filters.
    So each frequency counts by its 2-norm across the classes.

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

    def _geometry(self, basis: Basis) -> Geometry:
        if len(shape := basis.example) > 2:
            raise ValueError(f"the examples have shape {shape}; KernelNorm takes a single channel")
        taps = taps_of(self.kernel_size, shape)
        if taps != shape or (basis.stacked and basis.has_intercept):  # the second is refused later
            return KernelGeometry(shape, taps, basis.outputs)
        return PowerGeometry(_spectra(shape, basis.outputs), 1)


def _spectra(shape: Shape, outputs: int) -> Basis:
    """Outputs share the filters, so a frequency is one group across all of them."""
    each = fourier_basis(shape)
    return each if outputs == 1 else ChannelBasis((outputs, *shape), 0, each)


class KernelGeometry(Geometry):
    """The dual norm is the largest singular value of A(g), the shifts of g by each tap over sqrt D.

    So A A' depends on lags alone. The norm of b is the least of sqrt(tr(S) b' inv(M(S)) b) over
    matrices S >= 0, where g' M(S) g = tr(S A A') and M(S) is diagonal in the Fourier basis.
    With several outputs, A(g) has their shifts side by side.
    """

    def __init__(self, shape: Shape, taps: Shape, outputs: int = 1) -> None:
        self.basis, basis = _spectra(shape, outputs), fourier_basis(shape)
        self._groups, self._taps, self.parts = self.basis.groups, taps, math.prod(taps)
        self._positions = basis.size
        self._periods = tuple(np.minimum(2 * np.array(taps) - 1, shape).tolist())
        checks.require_memory(
            "KernelNorm", 3 * self.basis.size**2 + 6 * math.prod(self._periods) ** 2
        )
        periods, places = np.array(self._periods)[:, None], np.indices(taps).reshape(len(taps), -1)
        lags = (np.indices(self._periods).reshape(len(taps), -1) + periods // 2) % periods
        turns = basis.frequencies.T / shape @ (lags - periods // 2)
        self._cosines = np.cos(2 * np.pi * turns) / basis.size  # (groups, lags)
        differences = tuple(places[:, :, None] - places[:, None, :])
        self.lags = np.ravel_multi_index(differences, self._periods, mode="wrap")
        self._opposite = np.empty(lags.shape[1], np.intp)
        self._opposite[self.lags] = self.lags.T
        self._last = 0 * np.eye(self.parts), 0.0  # the matrix and weight of `smoothed_value`

    def value(self, predictor: Floats) -> float:
        return self.bound(self.best_matrix(predictor), predictor) if predictor.any() else 0.0

    def rough_value(self, predictor: Floats) -> float:
        return math.sqrt(self._positions / self.parts) * length(predictor)

    def dual_norm(self, gradient: Floats) -> float:
        largest = np.abs(gradient).max() or 1.0
        square = np.linalg.eigvalsh(self.gram(gradient / largest, gradient / largest))[-1]
        return float(largest * math.sqrt(max(square, 0)))

    def smoothed(self, gradient: Floats, weight: float) -> SmoothedDual | None:
        factor, failed = lapack.dpotrf(np.eye(self.parts) - self.gram(gradient, gradient))
        if failed or not np.isfinite(factor).all():
            return None
        root = lapack.dtrtri(factor)[0]
        return _Barrier(self, gradient, weight * (root @ root.T), weight)

    def smoothed_value(self, predictor: Floats, weight: float) -> SmoothedDual | None:
        """The conjugate of `smoothed`: the least of b' inv(M(S)) b / 4 + tr S - weight log det S.

        Newton's method works on S, since in the gradient it would crawl along a curved boundary.
        """
        identity, (matrix, before) = np.eye(self.parts), self._last
        matrix = matrix + max(weight - before, 0) * identity  # the best S exceeds weight * I
        point, decrement = predictor / (2 * self.powers(matrix)), math.inf
        for _ in range(_MOST_STEPS):
            (values, axes), powers = np.linalg.eigh(matrix), self.powers(matrix)
            if not (min(values[0], powers.min()) > 0 and np.isfinite(point @ point)):
                break
            conjugate = _Conjugate(_Barrier(self, point, matrix, weight), point)
            # S moves by root @ move @ root.T, so that its small eigenvalues keep their digits.
            root = axes * np.sqrt(values)
            move = identity - root.T @ (identity - self.gram(point, point)) @ root / weight
            change = 0 * point
            for _ in range(2):  # the second pass is iterative refinement
                ahead = powers + self.powers(root @ move @ root.T)
                more = conjugate.times(predictor - 2 * (ahead * point + powers * change))
                move += 2 / weight * root.T @ self.gram(more, point) @ root
                change += more
            rates, move = np.linalg.eigvalsh(move), root @ (move + move.T) @ root.T / 2
            last, decrement = decrement, math.sqrt(rates @ rates + 2 * powers @ change**2 / weight)
            # Only rounding keeps a full step from halving the decrement.
            if decrement < _SETTLED or last < 2 * decrement < _FULL_STEP:
                self._last, conjugate.gradient = (matrix, weight), point + change
                return conjugate
            if length(rates) < _FULL_STEP:  # dividing by tiny powers again would add noise
                matrix, point = matrix + move, point + change
                continue
            # The longest step that keeps S definite, and ends before the slope turns uphill.
            growth = self.powers(move)
            for step in _LENGTHS / max(1, -rates[0] / _TO_BOUNDARY):
                point = predictor / (2 * (powers + step * growth))
                if move.trace() - growth @ point**2 <= weight * sum(rates / (1 + step * rates)):
                    break
            matrix = matrix + step * move
        return None

    def best_matrix(self, predictor: Floats) -> Floats:
        # The norm grows with each modulus, so only each group's part along its phase is fixed.
        predictor, labels = unit(predictor), self._groups.labels
        moduli = self._groups.norms(predictor)
        used = np.flatnonzero(moduli > 1e-15)
        phases, levels = predictor * (labels == used[:, None]) / moduli[used, None], moduli[used]
        best, least = np.eye(self.parts), math.inf
        for _, centre in centres(self, phases, levels[:, None] / self.rough_value(levels), levels):
            assert isinstance(centre.smoothed, _Barrier)
            matrix = centre.smoothed.matrix + centre.smoothed.matrix_change(centre.primal()[2])
            if (value := self.bound(matrix, predictor)) < least:
                best, least = matrix, value
            if least * (1 - _ACCURACY) <= centre.position @ levels / self.dual_norm(centre.pull):
                break
        return best

    def gram(self, first: Floats, second: Floats) -> Floats:
        """The symmetric part of A(first) A(second)'."""
        return np.asarray((self._groups.sums(first * second) @ self._cosines)[self.lags])

    def curvature_root(self, matrix: Floats, pull: Floats) -> Floats:
        """R with ``(u @ R) @ (v @ R) = tr(S gram(u, pull) S gram(v, pull))``, for the matrix S."""
        # Between two lags that trace is the matrix's autocorrelation.
        grid, count = 2 * self._periods, self._cosines.shape[1]
        power = np.abs(scipy.fft.rfftn(matrix.reshape(2 * self._taps), grid)) ** 2
        pairs = scipy.fft.irfftn(power, grid).reshape(count, count)
        # A lag and its opposite have the same cosines, so averaging them halves the rank.
        root = gram_root((pairs + pairs[self._opposite]) / 2)
        return np.asarray((self._cosines @ root)[self._groups.labels] * pull[:, None])

    def bound(self, matrix: Floats, predictor: Floats) -> float:
        """An upper bound on the norm, which is tight if the matrix is the best S."""
        values, axes = np.linalg.eigh(matrix)
        if not values[-1] > 0:  # a Newton step overshot, and left no positive part to bound with
            return math.inf
        values = np.maximum(values, 1e-14 * values[-1])
        powers = self.powers((axes * values) @ axes.T)
        return math.sqrt(values.sum()) * length(predictor / np.sqrt(powers))

    def powers(self, matrix: Floats) -> Floats:
        """The diagonal of M(matrix)."""
        sums = np.bincount(self.lags.ravel(), matrix.ravel())
        return np.asarray((self._cosines @ sums)[self._groups.labels])


class _Barrier(SmoothedDual):
    """-weight * log det(I - A A'). Its `matrix` is S = weight * inv(I - A A')."""

    def __init__(self, norm: KernelGeometry, point: Floats, matrix: Floats, weight: float) -> None:
        self._norm, self._point, self.matrix, self._weight = norm, point, matrix, weight
        self._diagonal = 2 * np.maximum(norm.powers(matrix), 0)
        self.gradient = self.drift = self._diagonal * point

    def matrix_change(self, change: Floats) -> Floats:
        """The change of `matrix` with that of the point."""
        return 2 / self._weight * self.matrix @ self._norm.gram(change, self._point) @ self.matrix

    def root(self, rows: Floats) -> Floats:
        diagonal, rest = self.roots()
        return np.hstack([rows * diagonal, rows @ rest])

    def roots(self) -> tuple[Floats, Floats]:
        """The Hessian is ``diag(first**2) + second @ second.T``, with a column for each lag."""
        rest = self._norm.curvature_root(self.matrix, self._point)
        return np.sqrt(self._diagonal), 2 / math.sqrt(self._weight) * rest

    def times(self, vector: Floats) -> Floats:
        change = 2 * self._norm.powers(self.matrix_change(vector))
        return np.asarray(self._diagonal * vector + change * self._point)


class _Conjugate(SmoothedDual):
    """Where the barrier is at `point`, its conjugate has that gradient, and the inverse Hessian."""

    def __init__(self, barrier: _Barrier, point: Floats) -> None:
        diagonal, rest = barrier.roots()
        self._scales = 1 / diagonal
        self._axes, values, _ = np.linalg.svd(rest * self._scales[:, None], full_matrices=False)
        self._shrink = 1 - 1 / np.hypot(1, values)
        self.gradient, self.drift = point, -self.times(barrier.drift)

    def root(self, rows: Floats) -> Floats:
        return self._shrunk(rows * self._scales)

    def times(self, vector: Floats) -> Floats:
        return self._scales * self._shrunk(self.root(vector))

    def _shrunk(self, values: Floats) -> Floats:
        return np.asarray(values - (values @ self._axes * self._shrink) @ self._axes.T)
