"""The mean softmax loss of one layer, as a function of its coefficients."""

import dataclasses

import numpy as np
from scipy import linalg

from ibfast._problem.criterion import Criterion
from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._util.checks import Floats
from ibfast.ccnn._design import Design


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

    def __call__(self, coefficients: Floats) -> Evaluation:
        count, sums = self.design.count, np.zeros(2)

        def slopes(rows: slice, reduced: Floats) -> Floats:
            labels, classes = self._labels[rows], self.contrasts.shape[1]
            targets = Targets(classes, np.ones(len(labels)), np.arange(classes), labels)
            loss, gradient = Criterion("logistic", targets).at(reduced @ self.contrasts)
            # A slope's size is the chance p of a rival, or 1 - p of the example's own class.
            sizes = np.abs(gradient)
            sums[:] += loss, (sizes * (1 - sizes)).sum() / len(self.contrasts)
            return np.asarray(gradient @ self.contrasts.T / count)

        gradient = self.design.gradient(coefficients, slopes)
        return Evaluation(float(sums[0]) / count, gradient, float(sums[1]) / count)
