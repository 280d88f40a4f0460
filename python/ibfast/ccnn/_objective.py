"""The mean softmax loss of one layer, as a function of its coefficients."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from scipy import linalg

from ibfast._problem.criterion import Criterion
from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._util.checks import Floats
from ibfast.ccnn._design import Design, Piece


@dataclasses.dataclass(frozen=True)
class Evaluation:
    loss: float
    gradient: Floats
    curvature: float  # the mean eigenvalue of the loss's Hessian in the scores


class LayerLoss:
    """Scores have one dimension fewer than there are classes.

    Adding a number to all of an example's scores leaves its loss alone and can only raise the
    nuclear norm. So the optimum lies where they sum to zero, which `contrasts` spans.
    """

    def __init__(self, design: Design, labels: Indices, classes: int) -> None:
        self.design, self._labels = design, labels
        self.contrasts = linalg.helmert(classes)
        self.shape = (classes - 1) * design.positions, design.width

    def __call__(self, coefficients: Floats, batch: Iterable[Piece] | None = None) -> Evaluation:
        """The mean over a batch, or by default over all examples."""
        sums = np.zeros(3)

        def slopes(rows: slice, reduced: Floats) -> Floats:
            labels, classes = self._labels[rows], self.contrasts.shape[1]
            targets = Targets(classes, np.ones(len(labels)), np.arange(classes), labels)
            loss, gradient = Criterion("logistic", targets).at(reduced @ self.contrasts)
            # A slope's size is the chance p of a rival, or 1 - p of the example's own class.
            sizes = np.abs(gradient)
            sums[:] += len(labels), loss, (sizes * (1 - sizes)).sum() / len(self.contrasts)
            return np.asarray(gradient @ self.contrasts.T)

        batch = batch or next(self.design.batches(self.design.count))
        gradient = self.design.gradient(coefficients, batch, slopes)
        count, loss, curvature = sums.tolist()
        return Evaluation(loss / count, gradient / count, curvature / count)
