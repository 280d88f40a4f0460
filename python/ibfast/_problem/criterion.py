"""A loss with its targets, as the native loop over data takes them."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem import differences
from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets, class_targets, value_targets
from ibfast._problem.own_loss import Adapter, Loss
from ibfast._util import checks
from ibfast._util.arrays import dense
from ibfast._util.checks import Floats

# Those of cpp/objective/loss.cpp that users may name, and whether each takes only class labels.
CLASSIFIES = {"exponential": True, "logistic": True, "hinge": True, "squared": False}


def checked_loss(loss: object) -> str | Loss:
    if isinstance(loss, Loss):
        checks.one_of(f"{type(loss).__name__}.classifies", loss.classifies, (True, False))
    elif not isinstance(loss, str) or loss not in CLASSIFIES:
        names = ", ".join(map(repr, CLASSIFIES))
        raise ValueError(f"loss is {loss!r:.60}; expected {names} or an instance of ib.Loss")
    return loss


def name_of(loss: str | Loss) -> str:
    """As a run remembers it."""
    return loss if isinstance(loss, str) else "own"


def is_for_classes(loss: object) -> bool:
    checked = checked_loss(loss)
    return checked.classifies if isinstance(checked, Loss) else CLASSIFIES[checked]


def targets_for(loss: str | Loss, y: ArrayLike, count: int, outputs: int) -> Targets:
    """The squared loss takes classes too: text, or a label for several outputs."""
    classifies = is_for_classes(loss)
    if loss == "squared":
        given = dense("y", y)
        text = given.dtype.kind in "OT" and given.size and isinstance(given.flat[0], str)
        labelled = given.shape in ((count,), (count, 1))
        classifies = labelled and bool(outputs > 1 or text or given.dtype.kind in "SU")
    return (class_targets if classifies else value_targets)(y, count, outputs)


@dataclasses.dataclass(frozen=True)
class Criterion:
    loss: str | Loss
    targets: Targets
    linear: bool = True  # whether the model is, so that its examples can carry their signs
    weights: Floats | None = None  # of the examples, all positive
    noise: float = 0.0
    mean: bool = False  # whether training divides the sum by the examples' total weight
    data_sets: int = 1  # which lie end to end, and have the same total weight

    @property
    def signs(self) -> Floats | None:
        """By which to multiply the examples. That spares work, and lets the screen skip rows."""
        single = self.targets.classes is not None and self.targets.outputs == 1
        plain = self.linear and isinstance(self.loss, str) and CLASSIFIES.get(self.loss, True)
        return self.targets.signs if single and plain and not self.noise else None

    @property
    def log_scale(self) -> float:
        """Of the factor by which training takes the sum."""
        count = len(self.targets.signs) // self.data_sets
        total = count if self.weights is None else self.weights[:count].sum()
        return -math.log(total) if self.mean else 0.0

    def native(self) -> "core.Loss":
        targets = core.Targets(
            len(self.targets.signs),
            self.targets.outputs,
            self.targets.classes is not None,
            self._columns(),
            self.signs is not None,
            self.weights,
            self.noise,
            self.log_scale,
        )
        if isinstance(self.loss, str):
            return core.Loss(self.loss, targets)
        adapter = Adapter(self.loss)
        return core.callback_loss(targets, adapter.value, adapter.gradient)

    def at(self, outputs: Floats) -> tuple[float, Floats]:
        """The loss at these outputs, (N, outputs), and its gradient in them."""
        # A model whose weights are the outputs, so that the native loss gives its own gradient.
        identity = core.callback_model(
            outputs.size,
            len(outputs),
            self.targets.outputs,
            lambda _, chosen: outputs[chosen],
            lambda _, chosen, slopes: slopes.ravel(),
        )
        log_loss, gradient = core.Objective(identity, self.native()).measure(outputs.ravel(), True)
        return (loss := float(np.exp(log_loss))), loss * gradient.reshape(outputs.shape)

    def verify(self, outputs: Callable[[Indices], Floats]) -> None:
        """Check a user's own loss, given the starting outputs of chosen examples."""
        if isinstance(self.loss, Loss):
            chosen = differences.sample_of(len(self.targets.signs))
            Adapter(self.loss).verify(outputs(chosen), self._columns()[chosen])

    def _columns(self) -> Floats:
        return np.ascontiguousarray(self.targets.y, np.float64).reshape(len(self.targets.y), -1)
