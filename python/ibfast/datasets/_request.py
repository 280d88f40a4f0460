"""What a reader is asked for, and what it gives back."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

LABEL_NAMES = ("y", "label", "labels", "class", "target")
INDEX = re.compile(  # the plain name of a column that identifies the rows
    r"|unnamed:\d+(\.\d+)?|index|idx|level0|((row|sample)\.?)?id|row(\.?names?)?|n[or]\.?|#|\.\.\.1"
)
# patient_id, PatientId, serial_no, Sample code number
SERIAL = re.compile(r".*[a-z]I[dD]|(?i:.*[\W_](id|n[or]\.?|number)|serial.*)")
_IDS = r"(f|file|image|img|sample)?(name|path)|file|sample|subject|patient|key|barcode|uuid"
NO_DATA = "it has a header and no data"
NAME_ENCODING = "name its code page, such as cp850, cp1252 or gbk, with encoding= (--encoding)"
_INVISIBLE = "[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"  # breaks and marks of direction


class NoSuchSplit(ValueError):
    """The file is sound, but has no test examples."""

    def __init__(self, message: str = "") -> None:
        advice = f"give their own file, without {option('split')}"
        super().__init__(message or f"it has no test examples; {advice}")


@dataclass(frozen=True)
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
    example_axis: int | None = None
    labelled: bool = True  # False lets the labels be absent
    width: int | None = None  # of an example, which tells whether a bare table has labels
    places: bool = False  # whether the features are places in a matrix, and so may look like ids
    glance: bool = False  # whether only the columns matter, so that a table's start will do
    alone: bool = False  # whether the file holds labels without their examples
    guessed: bool = False  # whether text is read as Windows-1252 only because it is not Unicode

    @property
    def label_names(self) -> tuple[str, ...]:
        return (plain(self.label),) if isinstance(self.label, str) else LABEL_NAMES


@dataclass(frozen=True)
class Examples:
    """Until incomplete examples are dropped, X and y have NaN where a value is missing."""

    X: NDArray[Any]
    y: NDArray[Any] | None
    columns: list[str] | None = None  # the features' names. A sparse file names only its first
    classes: list[str] | None = None  # the names of one-hot columns, which y only numbers
    sparse: bool = False  # whether features that the file never mentions are zero
    # The examples' names, from each column that may hold them. None stands for their files.
    keys: dict[str | None, Callable[[], Iterable[str]]] = field(default_factory=dict)
    rows: Sequence[int] = ()  # where a table has the examples, since empty rows are passed over
    cell: Callable[[int, int], object] | None = None  # says where an example's feature is missing
    void: NDArray[Any] | bool = False  # the images that are missing, since pixels have no NaN
    absent: int = 0  # examples that a table of labels names, but the data lack
    kept: NDArray[Any] | None = None  # the examples' positions, if others were dropped


def clean(text: str) -> str:
    """Without what cannot be seen (kinds of space, forms of accent), and without single quotes."""
    text = " ".join(re.sub(_INVISIBLE, "", unicodedata.normalize("NFC", text)).split())
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == "'" else text


def plain(name: str) -> str:
    """A name without what people vary: its case, and the spaces or dashes in it."""
    return re.sub(r"[ _-]+", "", clean(name)).casefold()


def is_id(name: str) -> bool:
    """Whether a column or an array of this name may hold the examples' names."""
    name = re.sub(r"(?<=..)[sS]$", "", name)  # an array's is often plural
    listed = re.fullmatch(_IDS, plain(name))
    return bool(listed or INDEX.fullmatch(plain(name)) or SERIAL.fullmatch(name))


def option(name: str, value: str | int | list[str | int] | None = None) -> str:
    """Advice, as it is typed in Python and in a shell."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{name}= ({flag})"
    words = map(str, value if isinstance(value, list) else [value])
    return f"{name}={value!r} ({flag} {shlex.join(words)})"
