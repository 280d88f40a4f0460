"""Class labels, their signs, and real targets."""

import dataclasses
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.groups import Indices
from ibfast._util.arrays import dense
from ibfast._util.checks import Floats, finite_array, real_array

_MOST_CLASSES = 0.1  # for each example, of whole numbers that are likely to be classes


def label_array(y: ArrayLike, count: int) -> NDArray[Any]:
    """Check that `y` holds `count` numbers, booleans or strings, and return them as a vector."""
    labels = dense("y", y)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"y has shape {labels.shape}; expected {count} labels, one per row of X")
    labels = labels.reshape(count)
    if labels.dtype.kind in "OT":
        values = labels.tolist()
        texts = [isinstance(value, str) for value in values]
        if any(texts) and not all(texts):
            row = texts.index(False)
            raise ValueError(f"y holds {values[row]!r} in row {row}; expected text, as elsewhere")
        # Whole numbers and booleans keep their type. `real_array` names the row of anything else.
        if all(texts) or all(isinstance(value, numbers.Real | np.bool_) for value in values):
            labels = np.array(values)
    if labels.dtype.kind in "SU":
        return labels.astype(str, copy=False)
    labels = real_array("y", labels)
    if not np.isfinite(labels).all():
        row = int(np.argmin(np.isfinite(labels)))
        raise ValueError(f"y holds NaN or infinity in row {row}; expected a label")
    return labels


def real_targets(y: ArrayLike, count: int) -> Floats:
    return real_array("y", label_array(y, count)).astype(np.float64)


def listing(classes: NDArray[Any]) -> str:
    return ", ".join(map(repr, classes[:12].tolist())) + (", ..." if len(classes) > 12 else "")


def looks_measured(classes: NDArray[Any], count: int) -> bool:
    """Whether `count` labels with these distinct values are more likely real targets."""
    numeric = len(classes) > 2 and classes.dtype.kind in "iuf"
    return numeric and bool((classes % 1).any() or len(classes) > max(10, _MOST_CLASSES * count))


def two_classes(y: ArrayLike, count: int) -> tuple[Floats, NDArray[Any]]:
    """Return each label's sign, and the classes that stand for -1 and +1."""
    labels = label_array(y, count)
    classes = np.unique(labels)
    if len(classes) == 1 and labels.dtype.kind in "iuf" and abs(classes[0]) == 1:
        classes = np.array([-1, 1], np.promote_types(labels.dtype, np.int8))
    if looks_measured(classes, count):
        raise ValueError(
            f"y has {len(classes)} different values ({listing(classes)}); expected two classes. To "
            'fit real targets, train with loss="squared", or solve with ib.interpolate'
        )
    if (kinds := len(classes)) != 2:
        wider = f"outputs={kinds} (in a Sequential, a last width of {kinds})"
        more = f". Keep two of them, or use a network with {wider}" * (kinds > 2)
        raise ValueError(
            f"y has {kinds} class{'es' * (kinds > 1)} ({listing(classes)}); expected two, or "
            f"labels of +1 and -1{more}"
        )
    return np.where(labels == classes[1], 1.0, -1.0), classes


@dataclasses.dataclass(frozen=True)
class Targets:
    """What each example's outputs should be."""

    outputs: int
    signs: Floats  # by which examples are multiplied: all 1, but for two classes on one output
    classes: NDArray[Any] | None = None
    labels: Indices | None = None  # each example's class, where there are several outputs
    values: Floats | None = None  # real targets: (N,), or (N, outputs)

    @property
    def y(self) -> NDArray[Any]:
        """As a user might give them."""
        return next(y for y in (self.values, self.labels, self.signs) if y is not None)

    def as_values(self) -> Floats:
        """(N, outputs), for the squared loss. A class is one-hot or, on one output, its sign."""
        if self.labels is not None:
            return np.eye(self.outputs)[self.labels]
        return (self.signs if self.values is None else self.values).reshape(-1, self.outputs)

    def only(self, kept: NDArray[np.bool_]) -> "Targets":
        """Those of some examples, with the same classes."""
        labels, values = (None if y is None else y[kept] for y in (self.labels, self.values))
        return Targets(self.outputs, self.signs[kept], self.classes, labels, values)  # type: ignore[arg-type]


def class_targets(y: ArrayLike, count: int, outputs: int | None) -> Targets:
    """`outputs=None` means one for each class.

    With fewer classes than outputs, labels from 0 to ``outputs - 1`` number the outputs.
    """
    if outputs == 1:
        return Targets(1, *two_classes(y, count))
    classes, labels = np.unique(label_array(y, count), return_inverse=True)
    if outputs and len(classes) < outputs and classes.dtype.kind in "iuf":
        every = np.arange(outputs, dtype=np.promote_types(classes.dtype, np.int64))
        if np.isin(classes, every).all():
            classes, labels = every, classes.astype(np.intp)[labels]
    if len(classes) < 2 or outputs not in (None, len(classes)):
        wanted = "at least two"
        if outputs is not None:
            wanted = f"{outputs}, one for each output, or whole numbers from 0 to {outputs - 1}"
        raise ValueError(f"y has the classes {listing(classes)}; expected {wanted}")
    return Targets(len(classes), np.ones(count), classes, labels)


def value_targets(y: ArrayLike, count: int, outputs: int) -> Targets:
    values = real_targets(y, count) if outputs == 1 else finite_array("y", y)
    if outputs > 1 and values.shape != (count, outputs):
        raise ValueError(
            f"y has shape {values.shape}; expected real targets of shape {count, outputs}"
        )
    return Targets(outputs, np.ones(count), values=np.array(values, order="C"))


def matching_targets(y: ArrayLike, count: int, trained: Targets) -> Targets:
    """Targets of the same kind as those of training. Some classes may be absent."""
    if (classes := trained.classes) is None:
        return value_targets(y, count, trained.outputs)
    labels = comparable_labels(y, count, classes)
    if not (known := np.isin(labels, classes)).all():
        raise ValueError(
            f"y holds {labels[known.argmin()].item()!r} in row {known.argmin()}; expected one of "
            f"the classes {listing(classes)}"
        )
    places = np.searchsorted(classes, labels)
    if trained.outputs == 1:
        return Targets(1, 2.0 * places - 1, classes)
    return Targets(trained.outputs, np.ones(count), classes, places)


def comparable_labels(y: ArrayLike, count: int, classes: NDArray[Any]) -> NDArray[Any]:
    labels = label_array(y, count)
    if (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        raise ValueError(
            f"y holds {listing(np.unique(labels))}; expected labels such as {listing(classes)}"
        )
    return labels
