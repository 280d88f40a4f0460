"""The rule for examples that lack a value or a label: an error, unless the caller drops them.

A reader marks a gap with NaN, and says where in its file the gap lies.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast.datasets._request import Examples, Request, option

Fault = Callable[[int], object]  # says what an example lacks, and how to mend that
_DROP = 'missing="drop" (--missing drop)'


def refuse_gaps(gaps: NDArray[Any], request: Request, fault: Fault, more: str = "") -> None:
    if gaps.any() and request.missing != "drop":
        raise ValueError(
            f"{fault(int(gaps.argmax()))}, or leave out such examples with {_DROP}{more}"
        )


def with_gaps(y: Any, gaps: NDArray[Any], request: Request, fault: Fault, more: str = "") -> Any:
    refuse_gaps(gaps, request, fault, more)
    return np.where(gaps, np.nan, y.astype(object)) if gaps.any() else y


def complete(found: Examples, request: Request) -> Examples:
    """Without the examples that have gaps."""
    X, y, axes = found.X, found.y, tuple(range(1, found.X.ndim))
    keep = f"keep NaN with {option('missing', 'keep')}"

    def fault(row: int) -> str:
        place = found.cell and found.cell(row, int(np.isnan(X[row]).argmax()))
        return str(place or f"example {row}, counted from 0, lacks a value")

    if (gaps := np.isnan(X.max(axes)) & (request.missing != "keep")).all():
        raise ValueError(f"{fault(0)}. Every row has a gap, so {_DROP} would leave none; {keep}")
    refuse_gaps(gaps, request, lambda row: f"{fault(row)}. Fill it in", f", or {keep}")
    gaps |= found.void
    if y is not None:
        gaps |= (unlabelled := ((y != y) | (y == "")).ravel())
        refuse_gaps(unlabelled, request, "example {}, counted from 0, lacks its label".format)
    if gaps.all():
        raise ValueError("every example lacks a value")
    if not gaps.any():
        return found
    kept = np.flatnonzero(~gaps)
    return replace(found, X=X[kept], y=None if y is None else y[kept], kept=kept)
