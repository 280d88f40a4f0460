"""The least nuclear norm with given entries, by Douglas-Rachford splitting.

An interior-point step would solve a dense system with a row for each entry. Here a step is one
eigendecomposition of the matrix's shorter side: shrink the singular values of z to get x, reflect,
and put the known entries back. At a fixed point, x is the answer and ``(z - x) / threshold`` its
multipliers.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ibfast._util.checks import Floats

MOST_STEPS = 20_000
_MEMORY = 20  # steps that Anderson's acceleration combines
COPIES = 2 * _MEMORY + 20  # of the matrix, in memory at once
_DAMPING = 1e-10  # of its normal equations
_THRESHOLD = 0.1  # times the typical singular value of the known entries
_SETBACK = 2  # the growth of the residual at which an extrapolation is dropped


def completions(
    known: NDArray[np.bool_], values: Floats, tol: float
) -> Iterator[tuple[Floats, Floats]]:
    """Yield ever better matrices with their multipliers, whenever the tolerance may be met.

    `values` is zero where it is not known.
    """
    if len(values) > values.shape[1]:
        yield from ((x.T, dual.T) for x, dual in completions(known.T, values.T, tol))
        return
    scale = np.abs(values).max()
    values = values / scale
    threshold = _THRESHOLD * np.linalg.norm(values) / np.sqrt(len(values)) / known.mean()
    z, due, history = values.copy(), tol * np.linalg.norm(values), _Anderson(values.size)
    for step in range(1, MOST_STEPS + 1):
        squares, vectors = linalg.eigh(z @ z.T, driver="evd", check_finite=False)
        large = squares > threshold**2
        vectors = vectors[:, large]
        x = (vectors * (1 - threshold / np.sqrt(squares[large]))) @ (vectors.T @ z)
        residual = np.where(known, values - x, x - z)
        if (size := np.linalg.norm(residual)) <= due or step == MOST_STEPS:
            yield scale * np.where(known, values, x), known * (z - x) / threshold
            due = size / 2
            if size <= 4 * np.finfo(float).eps * np.linalg.norm(z):
                return
        z = history.next(z.ravel(), residual.ravel(), float(size)).reshape(z.shape)


class _Anderson:
    """Combines the last few steps so that their residuals cancel best."""

    def __init__(self, size: int) -> None:
        self._moves, self._changes = np.empty((2, _MEMORY, size))
        self._gram = np.empty((_MEMORY, _MEMORY))
        self._count, self._size = 0, np.inf
        self._last: tuple[Floats, Floats] | None = None

    def next(self, z: Floats, residual: Floats, size: float) -> Floats:
        plain, last = z + residual, self._last
        if last is not None and self._count and not size <= _SETBACK * self._size:
            self._count, self._last = 0, None
            return last[0]
        self._last, self._size = (plain, residual), min(size, self._size) if last else size
        if last is None:
            return plain
        slot, self._count = self._count % _MEMORY, self._count + 1
        self._moves[slot], self._changes[slot] = plain - last[0], residual - last[1]
        held = min(self._count, _MEMORY)
        changes = self._changes[:held]
        self._gram[slot, :held] = self._gram[:held, slot] = changes @ changes[slot]
        gram = self._gram[:held, :held]
        damping = _DAMPING * (gram.trace() + size**2) + np.finfo(float).tiny
        return np.asarray(
            plain
            - np.linalg.solve(gram + damping * np.eye(held), changes @ residual)
            @ self._moves[:held]
        )
