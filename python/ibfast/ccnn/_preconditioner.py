"""An approximate inverse Hessian of the loss, in each factor of the coefficients.

The features' covariance is taken to be a Kronecker product, of one across features and one across
positions. Each factor's Hessian is then a Kronecker product too, with a known inverse.
"""

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats

_AXES = 256  # leading eigenvectors that are kept; the others share one eigenvalue


class _Covariance:
    def __init__(self, rows: NDArray[np.float32], trace: float) -> None:
        size = rows.shape[1]
        basis = np.eye(size, min(size, _AXES), dtype=np.float32)
        if size > _AXES:
            probes = np.random.default_rng(0).standard_normal(basis.shape, np.float32)
            basis = np.linalg.qr(rows.T @ (rows @ probes)).Q
        reduced = rows @ basis
        values, turn = np.linalg.eigh((reduced.T @ reduced).astype(np.float64))
        total = float(np.vecdot(rows, rows).sum(dtype=np.float64)) or 1.0
        self._axes = basis @ turn
        self._values = np.maximum(values, 0)[:, None] * trace / total
        self._rest = max(trace - self._values.sum(), 0) / max(size - _AXES, 1)

    def form(self, factor: Floats) -> Floats:
        """``factor.T @ covariance @ factor``, summed over blocks of (size, rank)."""
        rank = factor.shape[-1]
        along = self._axes.T @ factor.reshape(-1, len(self._axes), rank)
        weighted = ((self._values - self._rest) * along).reshape(-1, rank)
        return np.asarray(along.reshape(-1, rank).T @ weighted + self._rest * factor.T @ factor)

    def solve(self, values: Floats, form: Floats, damping: float) -> Floats:
        """The D with ``covariance @ D @ form + damping * D = values``, block by block."""
        strengths, turn = np.linalg.eigh(form)
        strengths = np.maximum(strengths, 0)
        blocks = (values @ turn).reshape(-1, len(self._axes), len(form))
        outside = 1 / (self._rest * strengths + damping)
        inside = 1 / (self._values * strengths + damping)
        found = outside * blocks + self._axes @ ((inside - outside) * (self._axes.T @ blocks))
        return np.asarray(found.reshape(values.shape) @ turn.T)


class Preconditioner:
    def __init__(self, sample: NDArray[np.float32]) -> None:
        """`sample` is (examples, positions, features)."""
        _, positions, features = sample.shape
        self._features = _Covariance(sample.reshape(-1, features), 1)
        self._positions = _Covariance(sample.transpose(0, 2, 1).reshape(-1, positions), positions)

    def solve(
        self, factors: Floats, values: Floats, split: int, curvature: float, damping: float
    ) -> Floats:
        """Both matrices have a row per feature up to `split`, then per class and position."""
        for_filters = curvature * self._positions.form(factors[split:])
        for_readout = curvature * self._features.form(factors[:split])
        return np.vstack(
            [
                self._features.solve(values[:split], for_filters, damping),
                self._positions.solve(values[split:], for_readout, damping),
            ]
        )
