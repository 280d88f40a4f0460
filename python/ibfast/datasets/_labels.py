"""Labels of every format: one class for each spelling that can be told apart, and no digit lost."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast.datasets._limits import require_room
from ibfast.datasets._request import NAME_ENCODING, clean, option

EXACT = 2.0**53  # float64 holds every whole number below this
_LONGEST = 1000  # characters of a label
_PADDING = 100  # bytes that an array may take for each character of its labels. Each has 4


def coded(texts: Iterable[str], guessed: bool = False) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct labels, cleaned, and each example's place among them."""
    seen: dict[str, int] = {}
    codes = np.fromiter((seen.setdefault(text, len(seen)) for text in texts), "i4")
    lengths = np.array([len(text.strip()) for text in seen], "i4")
    if (longest := int(lengths.max())) > _LONGEST:
        raise ValueError(
            f"the label of example {lengths[codes].argmax()}, counted from 0, is too long: it has "
            f"{longest} characters, and the size limit is {_LONGEST}"
        )
    if broken := [text for text in seen if re.search(r"\n.*[,;\t|]", text.strip())]:
        raise ValueError(f"the label {broken[0]!r:.40} has swallowed rows; look for a stray quote")
    size = lengths[codes].sum()
    require_room("the array of its labels", 4 * longest * len(codes), size, _PADDING)
    # Windows-1252's no-break space is a letter in other code pages.
    stems: dict[str, str] = {}
    for text in (text.strip(" \t") for text in seen if guessed):
        if (twin := stems.setdefault(text.strip(), text)) != text:
            raise ValueError(f"{twin!r} and {text!r} may be two labels; {NAME_ENCODING}")
    words, places = np.unique([clean(text) or text[:1] for text in seen], return_inverse=True)
    return words, places.astype("i4")[codes]


def integers(words: Sequence[str] | NDArray[Any]) -> NDArray[Any] | None:
    """The whole numbers that distinct words spell, unless two would merge, as 7 and 07 would."""
    values = {word: int(word) for word in words if re.fullmatch(r"[-+]?[0-9]{1,19}", word)}
    exact = len({value for value in values.values() if abs(value) < 2**63}) == len(words)
    return np.array([*values.values()], np.int64) if exact else None


def is_whole(values: NDArray[Any]) -> bool:
    return not (np.isfinite(values) & (values != np.round(values))).any()


def number_labels(values: NDArray[Any]) -> NDArray[Any]:
    """Integers if all are whole, since most formats cannot tell 1 from 1.0."""
    if values.dtype.kind in "iu":
        return values if values.max(initial=0) >= 2**63 else values.astype(np.int64)
    whole = (values == np.round(values)).all() and np.abs(values).max(initial=0) < EXACT
    return values.astype(np.int64 if whole else np.float64)


def multi_label(names: Iterable[str]) -> ValueError:
    choices = ", ".join(list(names)[:12])
    return ValueError(f"it is multi-label; pick one with {option('label')} from {choices}")


def from_one_hot(y: NDArray[Any]) -> NDArray[Any]:
    """Class numbers, if each row that is no gap has 1 for its class, and 0 or -1 for the others."""
    if y.ndim != 2 or y.shape[1] < 2 or y.dtype.kind not in "biuf":
        return y
    given = y[~(gaps := np.isnan(y).all(axis=1))]
    if ((given == 1).sum(axis=1) != 1).any() or np.unique(given).tolist() not in ([0, 1], [-1, 1]):
        return y
    return np.where(gaps, np.nan, y.argmax(1).astype(object)) if gaps.any() else y.argmax(1)
