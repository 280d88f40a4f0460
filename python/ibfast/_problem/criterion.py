"""A loss with its targets, as the native loop over data takes them."""

import dataclasses

import numpy as np

from ibfast._native import core
from ibfast._problem.labels import Targets


@dataclasses.dataclass(frozen=True)
class Criterion:
    loss: str
    targets: Targets

    def native(self) -> "core.Loss":
        targets = self.targets
        values = targets.values if targets.labels is None else targets.labels
        values = None if values is None else np.ascontiguousarray(values, np.float64)
        return core.Loss(
            self.loss,
            core.Targets(len(targets.signs), targets.outputs, targets.values is None, values),
        )
