"""What a reader is asked for, and what it gives back."""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

LABEL_NAMES = ("y", "label", "labels", "class", "target")
DROP = 'leave out such examples with missing="drop" (--missing drop)'


class NoSuchSplit(ValueError):
    """The file is sound, but has no test examples."""

    def __init__(self, message: str = "") -> None:
        advice = f"give their own file, without {option('split')}"
        super().__init__(message or f"it has no test examples; {advice}")


@dataclasses.dataclass(frozen=True)
class Request:
    label: str | int | None = None
    split: str = "train"
    header: bool | None = None
    index: bool | None = None
    ignore: Sequence[str | int] = ()
    decimal: str | None = None
    encoding: str | None = None
    missing: str = "error"
    sheet: str | None = None
    labelled: bool = True  # False lets the labels be absent
    width: int | None = None  # of an example, which tells whether a bare table has labels

    @property
    def label_names(self) -> tuple[str, ...]:
        return (plain(self.label),) if isinstance(self.label, str) else LABEL_NAMES


@dataclasses.dataclass(frozen=True)
class Examples:
    """Until incomplete examples are dropped, X and y have NaN where a value is missing."""

    X: NDArray[Any]
    y: NDArray[Any] | None
    columns: list[str] | None = None  # the features' names, if the file has any
    sparse: bool = False  # whether features that the file never mentions are zero
    doubts: tuple[str, ...] = ()  # to warn of
    kept: NDArray[np.intp] | None = None  # the examples' positions, if others were dropped


def plain(name: str) -> str:
    """A name without what people vary: its case, and the spaces or dashes in it."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", name).casefold()


def option(name: str, value: str | int | list[str | int] | None = None) -> str:
    """Advice, as it is typed in Python and in a shell."""
    if value is None:
        return f"{name}= (--{name})"
    words = map(str, value if isinstance(value, list) else [value])
    return f"{name}={value!r} (--{name} {shlex.join(words)})"


def is_one_hot(y: NDArray[Any]) -> bool:
    """Whether each row has a 1 for its class, and 0 or -1 for the others."""
    if y.ndim != 2 or y.shape[1] < 2 or y.dtype.kind not in "biuf":
        return False
    hot = y == 1
    return bool((hot.sum(axis=1) == 1).all() and np.unique(y[~hot]).tolist() in ([0], [-1]))
