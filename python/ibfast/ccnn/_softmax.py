"""The mean softmax loss of one layer, as a function of its coefficients."""

import dataclasses

import numpy as np
from scipy import linalg

from ibfast._problem.groups import Indices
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
            own = np.arange(len(reduced)), self._labels[rows]
            scores = reduced @ self.contrasts
            scores -= scores[own][:, None]
            logs = np.logaddexp.reduce(scores, axis=1)
            chances = np.exp(scores - logs[:, None])
            sums[:] += logs.sum(), (chances * (1 - chances)).sum() / len(self.contrasts)
            chances[own] = np.expm1(-logs)
            return np.asarray(chances @ self.contrasts.T / count)

        gradient = self.design.gradient(coefficients, slopes)
        return Evaluation(float(sums[0]) / count, gradient, float(sums[1]) / count)
