"""Examples that each pick one entry of a matrix."""

from __future__ import annotations

import dataclasses
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Entries:
    """It stands for an array (N, rows, columns) of one-hot examples, and is indexed like one."""

    rows: Indices
    columns: Indices
    matrix: Shape

    @property
    def shape(self) -> Shape:
        return (len(self), *self.matrix)

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return 2 * len(self)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Entries:
        if np.ndim(rows := self.rows[chosen]) != 1:
            raise TypeError(f"the index is {chosen!r:.40}; expected a slice, a mask or a list")
        return Entries(rows, self.columns[chosen], self.matrix)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "X is from ib.entries, which only MatrixFactorization takes, and ib.interpolate with "
            'ib.Schatten(1, of="example")'
        )

    def __repr__(self) -> str:
        return f"<{len(self)} entries of a {self.matrix[0]} x {self.matrix[1]} matrix>"

    def of(self, matrix: Floats) -> Floats:
        return matrix.reshape(self.matrix)[self.rows, self.columns]

    def summed(self, values: Floats) -> Floats:
        """The examples' weighted sum."""
        places = self.rows * self.matrix[1] + self.columns
        sums = np.bincount(places, values, np.prod(self.matrix))
        return sums.astype(np.float64, copy=False).reshape(self.matrix)

    def means(self, values: Floats) -> Floats:
        """For each example, the mean of the values of all that pick its entry."""
        _, groups = np.unique(self.rows * self.matrix[1] + self.columns, return_inverse=True)
        return np.asarray(np.bincount(groups, values) / np.bincount(groups))[groups]


def entries(M: ArrayLike) -> tuple[Any, Floats]:
    """Return the known entries of a matrix as examples and targets, for matrix completion.

    Parameters
    ----------
    M : array_like, shape (rows, columns)
        With NaN where an entry is not known. A mask does the same.

    Returns
    -------
    X
        One example for each known entry, row after row. It holds only their positions, and can be
        indexed with a slice, a mask or a list, as for a test split.
    y : ndarray, shape (N,)

    Examples
    --------
    >>> X, y = ib.entries([[1, 2], [3, np.nan]])
    >>> X.shape, y
    ((3, 2, 2), array([1., 2., 3.]))
    """
    if hasattr(M, "toarray"):
        raise TypeError(
            "M is sparse, where a zero may be known or not; expected NaN for what is not"
        )
    given = np.ma.filled(M.astype(np.float64), np.nan) if isinstance(M, np.ma.MaskedArray) else M
    matrix = checks.real_array("M", given)
    if matrix.ndim != 2:
        raise ValueError(f"M has shape {matrix.shape}; expected a matrix")
    rows, columns = np.nonzero(~np.isnan(matrix))
    if not len(rows):
        raise ValueError("M has no known entry; expected some that is not NaN")
    values = matrix[rows, columns].astype(np.float64)
    if np.isinf(values).any():
        raise ValueError(
            f"M holds infinity in row {rows[np.isinf(values).argmax()]}; expected NaN or a number"
        )
    return Entries(rows, columns, matrix.shape), values


def examples_or_entries(X: Any, *, shape: Shape | None = None, flatten: bool = False) -> Any:
    """As `checks.examples`."""
    if not isinstance(X, Entries):
        return checks.examples(X, shape=shape, flatten=flatten)
    if shape not in (None, X.matrix) or (shape is None and not len(X)):
        raise ValueError(
            f"X has shape {X.shape}; expected some examples of shape {shape or X.matrix}"
        )
    return X


def scores(X: ArrayLike, beta: Floats, outputs: int, *, flatten: bool = False) -> Floats:
    """The inner product of each example with `beta`, or with each output's part of it."""
    stacked = beta.shape[: outputs > 1]
    array = examples_or_entries(X, shape=beta.shape[len(stacked) :], flatten=flatten)
    if isinstance(array, Entries) and not stacked:
        return array.of(beta)
    flat = np.asarray(array).reshape(len(array), beta.size // outputs)
    result: Floats = np.einsum("nd,...d->n...", flat, beta.reshape(*stacked, -1))
    return result


def weighted_sum(examples: NDArray[Any] | Entries, weights: Floats) -> Floats:
    """The gradient of ``sum(weights * scores)`` in beta."""
    if isinstance(examples, Entries):
        return examples.summed(weights)
    total: Floats = np.tensordot(weights, examples, (0, 0))
    return total


class EntryRows(Rows):
    """As the flow needs them for the squared loss, which never asks for a row itself."""

    def __init__(self, places: NDArray[np.int64], size: int) -> None:
        self._places, self.size = places, size
        self.scale, self.norms = 1.0, np.ones(len(places))

    def margins(self, predictor: Floats) -> Floats:
        return predictor[self._places]

    def combine(self, weights: Floats) -> Floats:
        return np.bincount(self._places, weights, self.size).astype(np.float64, copy=False)


class EntryFits:
    """The best fits, as `LeastSquares` has them. An entry that is given twice gets its mean."""

    def __init__(self, examples: Entries, targets: Floats) -> None:
        self._examples, self.fitted = examples, examples.means(targets)

    def distance(self, predictor: Floats) -> float:
        """The largest miss, relative to the largest target."""
        miss = np.abs(self._examples.of(predictor) - self.fitted).max()
        return float(np.fmin(miss / (np.abs(self.fitted).max() or 1), 1))
