"""Filters of the least cost for a given predictor."""

import itertools
import math
from typing import Any

import numpy as np
import scipy  # whose submodules load on first use
from numpy.typing import NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.vectors import length, unit
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats, Shape
from ibfast.networks._interface import Weights

_CLOSE = 1e-7  # to the bound, relative, for a cost to count as the least
_STARTS = 8


def full_factors(planes: Floats, channels: list[int]) -> Weights:
    """At full width, one path through the first hidden channel is enough."""
    axes = tuple(range(1, planes.ndim))
    spectra = np.fft.fftn(planes, axes=axes, norm="ortho")
    moduli = np.hypot.reduce(np.abs(spectra), axis=0)
    # A root would magnify the DFT's rounding noise.
    used = moduli > 4 * np.finfo(float).eps * moduli.max()
    root = np.where(used, moduli, 0) ** (1 / len(channels))
    paths = [spectra / np.where(used, moduli, 1) * root] + [root[None]] * (len(channels) - 1)
    layers = []
    for path, (before, after) in zip(paths, itertools.pairwise([*channels, 1]), strict=True):
        layers.append(np.zeros((after, before, *planes.shape[1:])))
        layers[-1][0, : len(path)] = np.fft.ifftn(path, axes=axes, norm="ortho").real
    return layers


def bounded_factors(beta: Floats, taps: Shape, channels: int, penalty: Any) -> Weights:
    """Two layers whose cost meets the convex bound of their `KernelNorm`, or ValueError."""
    size, direction = length(beta), unit(beta.ravel()).reshape(beta.shape)
    if size == 0:
        return [np.zeros((channels, *taps)), np.zeros((channels, *beta.shape))]
    with serial_blas():
        geometry, fit = penalty._geometry(Basis(beta.shape)), _Fit(direction, taps)
        coordinates = geometry.basis.encode(direction)
        matrix = geometry.best_matrix(coordinates)
        bound = geometry.bound(matrix, coordinates)
        matrix *= bound / matrix.trace()
        least = math.inf
        for start in _starts(matrix, taps, channels):
            found = scipy.optimize.minimize(
                fit.cost, start.ravel(), jac=True, method="L-BFGS-B", tol=1e-14
            )
            if (least := min(least, found.fun)) <= 2 * bound * (1 + _CLOSE):
                return [math.sqrt(size) * layer for layer in fit.layers(found.x)]
    raise ValueError(
        f"the least cost with channels={channels} is not known: it lies between "
        f"{2 * bound * size:.8g}, which more channels reach, and {least * size:.8g}"
    )


def _starts(matrix: Floats, taps: Shape, channels: int) -> list[Floats]:
    """Filters W, one per row, for which W'W has about the matrix's sums along each lag."""
    values, axes = np.linalg.eigh(matrix)
    root = (axes * np.sqrt(np.maximum(values, 0))).T[::-1]
    if max(taps) == len(matrix) > channels:
        root = _spectral_factor(matrix)[None]
    leading = np.pad(root, [(0, max(channels - len(root), 0)), (0, 0)])[:channels]
    mixtures = np.random.default_rng(0).standard_normal((_STARTS, channels, len(root)))
    return [leading, *(mixtures @ root / math.sqrt(channels))]


def _spectral_factor(matrix: Floats) -> Floats:
    """Along one axis, a single filter has any autocorrelation. Wilson's iteration finds it."""
    count = len(matrix)
    wanted = np.array([matrix.trace(lag) for lag in range(count)])
    found, (lags, taps) = math.sqrt(wanted[0]) * np.eye(count)[0], np.ogrid[:count, :count]
    for _ in range(60):
        padded = np.append(found, np.zeros(count))
        found = found / 2 + np.linalg.lstsq(padded[taps + lags] + padded[taps - lags], wanted)[0]
    return np.asarray(found)


class _Fit:
    """The cost of given filters, with the best last layer for them."""

    def __init__(self, beta: Floats, taps: Shape) -> None:
        self._spectrum, self._taps = np.fft.fftn(beta, norm="ortho"), taps
        self._axes = tuple(range(1, beta.ndim + 1))

    def cost(self, flat: Floats) -> tuple[float, Floats]:
        spectra, ratio = self._spectra(flat)
        descent = np.fft.ifftn(spectra * np.abs(ratio) ** 2, axes=self._axes, norm="ortho").real
        value = flat @ flat + np.vdot(self._spectrum, ratio).real
        window = slice(None), *(slice(taps) for taps in self._taps)
        return float(value), 2 * (flat - descent[window].ravel())

    def layers(self, flat: Floats) -> Weights:
        spectra, ratio = self._spectra(flat)
        return [flat, np.fft.ifftn(spectra.conj() * ratio, axes=self._axes, norm="ortho").real]

    def _spectra(self, flat: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
        """The filters', and the predictor's over their summed power."""
        filters = flat.reshape(-1, *self._taps)
        spectra = np.fft.fftn(filters, self._spectrum.shape, self._axes, "ortho")
        return spectra, self._spectrum / ((np.abs(spectra) ** 2).sum(axis=0) + 1e-24)
