"""Class labels, and their signs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._base.checks import Floats, real_array


def label_array(y: ArrayLike, count: int) -> NDArray[Any]:
    """Check that `y` holds `count` numbers, booleans or strings, and return them as a vector."""
    labels = np.asarray(y)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"y has shape {labels.shape}; expected {count} labels, one per row of X")
    labels = labels.reshape(count)
    if labels.dtype.kind in "OT":
        values = labels.tolist()
        texts = [isinstance(value, str) for value in values]
        if any(texts) and not all(texts):
            row = texts.index(False)
            raise ValueError(f"y holds {values[row]!r} in row {row}; expected text, as elsewhere")
        labels = np.array(values)
    if labels.dtype.kind in "SU":
        return labels.astype(str)
    labels = real_array("y", labels)
    if not np.isfinite(labels).all():
        row = int(np.argmin(np.isfinite(labels)))
        raise ValueError(f"y holds NaN or infinity in row {row}; expected a label")
    return labels


def real_targets(y: ArrayLike, count: int) -> Floats:
    return real_array("y", label_array(y, count)).astype(np.float64)


def listing(classes: NDArray[Any]) -> str:
    return ", ".join(map(repr, classes[:12].tolist())) + (", ..." if len(classes) > 12 else "")


def two_classes(y: ArrayLike, count: int) -> tuple[Floats, NDArray[Any]]:
    """Return each label's sign, and the classes that stand for -1 and +1."""
    labels = label_array(y, count)
    classes = np.unique(labels)
    if len(classes) == 1 and labels.dtype.kind in "iuf" and abs(classes[0]) == 1:
        classes = np.array([-1, 1], np.promote_types(labels.dtype, np.int8))
    if len(classes) != 2:
        found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
        raise ValueError(
            f"y has {found} ({listing(classes)}); expected two, or labels of +1 and -1"
        )
    return np.where(labels == classes[1], 1.0, -1.0), classes
