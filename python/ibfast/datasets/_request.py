"""What a reader is asked for, and what it gives back."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

LABEL_NAMES = ("label", "labels", "class", "target", "y")


class NoSuchSplit(ValueError):
    """The file is sound, but has no test examples."""


@dataclasses.dataclass(frozen=True)
class Request:
    label: str | int | None = None
    split: str = "train"
    header: bool | None = None
    index: bool | None = None
    ignore: Sequence[str | int] = ()
    decimal: str | None = None
    encoding: str | None = None
    labelled: bool = True  # False lets the labels be absent
    width: int | None = None  # of an example, which tells whether a bare table has labels

    @property
    def label_names(self) -> tuple[str, ...]:
        return (plain(self.label),) if isinstance(self.label, str) else LABEL_NAMES


@dataclasses.dataclass(frozen=True)
class Examples:
    X: NDArray[Any]
    y: NDArray[Any] | None
    columns: list[str] | None = None  # the features' names, if the file has any


def plain(name: str) -> str:
    """A name without what people vary: its case, and the spaces or dashes in it."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", name).casefold()


def option(name: str) -> str:
    return f"{name}= (--{name})"
