"""Gives new examples the training data's shape and columns."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.labels import listing
from ibfast._util.checks import Shape, require_memory
from ibfast.datasets._request import Examples, plain


def widened(X: NDArray[Any], width: int) -> NDArray[Any]:
    """With the last features, which a sparse file omits if they are zero throughout."""
    require_memory("the table, made dense,", len(X) * width)
    return np.pad(X, [(0, 0), (0, max(0, width - X.shape[1]))])


def aligned(found: Examples, shape: Shape, columns: list[str] | None, source: Path) -> NDArray[Any]:
    """The examples with the training data's shape, and with its order of columns."""
    X, size = found.X, math.prod(shape)
    if found.sparse and found.columns:
        X = X.reshape(len(X), -1)
        if columns and columns[0] in ("0:", "1:"):
            # Each index keeps its place. One that training never met has no weight.
            first = int(columns[0][0])
            X = np.pad(X, [(0, 0), (int(found.columns[0][0]), 0)])[:, first : first + size]
        X = widened(X, size)
    elif columns and found.columns:
        ours, theirs = list(map(plain, columns)), list(map(plain, found.columns))
        if ours != theirs:
            places = {name: i for i, name in enumerate(theirs)}
            if len(places) < len(theirs) or len(set(ours)) < len(ours):
                raise ValueError(
                    f"{source} has other columns than the training data, and names that repeat"
                )
            if missing := [name for name in columns if plain(name) not in places]:
                raise ValueError(
                    f"{source} lacks the training data's columns {listing(np.array(missing))}"
                )
            X = X.reshape(len(X), -1)[:, [places[name] for name in ours]]
    if X.shape[1:] != shape and (min(len(shape), X.ndim - 1) > 1 or X[0].size != size):
        raise ValueError(f"the examples in {source} have shape {X.shape[1:]}; expected {shape}")
    return X.reshape(len(X), *shape)
