"""Margins as a linear function of a model's outputs."""

import numpy as np
from scipy import sparse

from ibfast._problem.labels import Targets
from ibfast._util.checks import Floats


class Leads:
    """An output times its sign or, with several outputs, a class's lead over each other class.

    Outputs are (N, outputs), and leads are (N, rivals).
    """

    def __init__(self, targets: Targets) -> None:
        self._signs, self._several = targets.signs[:, None], targets.labels is not None
        self._own = np.zeros((len(targets.signs), targets.outputs), bool)
        if targets.labels is not None:
            self._own[np.arange(len(self._own)), targets.labels] = True
        self.shape = len(self._own), max(targets.outputs - 1, 1)

    def of(self, outputs: Floats) -> Floats:
        if not self._several:
            return self._signs * outputs
        return outputs[self._own][:, None] - outputs[~self._own].reshape(self.shape)

    def slopes(self, factors: Floats) -> Floats:
        """The gradient of ``sum(factors * leads)`` in the outputs."""
        factors = factors.reshape(self.shape)
        if not self._several:
            return self._signs * factors
        slopes = -self.by_example(factors)
        slopes[self._own] = factors.sum(axis=1)
        return slopes

    def matrix(self) -> sparse.csr_array:
        """`of`, from flat outputs to flat leads."""
        own, outputs = self._own.ravel(), self._own.shape[1]
        signs = sparse.diags_array(self._signs.repeat(outputs), format="csr")
        if not self._several:
            return signs
        return signs[np.flatnonzero(own).repeat(outputs - 1)] - signs[np.flatnonzero(~own)]

    def by_example(self, values: Floats) -> Floats:
        """One value for each lead, as users see them: (N,), or (N, outputs) with 0 at the class."""
        if not self._several:
            return values.ravel()
        table = np.zeros(self._own.shape)
        table[~self._own] = values.ravel()
        return table
