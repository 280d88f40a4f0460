"""The checked arguments that every solver starts from."""

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.labels import class_targets
from ibfast._problem.rows import encoded
from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.threads import resolve_threads
from ibfast.solvers._penalty import Penalty, checked_penalty


class Problem:
    def __init__(self, X: ArrayLike, y: ArrayLike, penalty: Penalty, threads: int | None) -> None:
        self.penalty = checked_penalty(penalty)
        self.examples = checks.examples(X)
        self.targets = class_targets(y, len(self.examples), None if penalty._stacked else 1)
        outputs = (self.targets.outputs,) * penalty._stacked
        self.geometry = penalty._geometry(outputs + self.examples.shape[1:])
        self.basis = self.geometry.basis
        self.rows = encoded(self.examples, self.basis, self.targets, resolve_threads(threads))

    def coordinates(self, name: str, beta: ArrayLike) -> Floats:
        """The direction of a predictor that the user gave."""
        values, shape = checks.finite_array(name, beta), self.basis.shape
        flat = (
            (shape[0], self.basis.size // shape[0]) if self.penalty._stacked else (self.basis.size,)
        )
        if values.shape not in (shape, flat):
            raise ValueError(f"{name} has shape {values.shape}; expected {shape}")
        return self.basis.encode(unit(values.ravel()).reshape(shape))

    def feasible(self, coordinates: Floats) -> Floats:
        """The predictor, scaled so that its margins on the user's own X are at least 1."""
        margins = self.rows.margins(coordinates)
        beta = self.basis.decode(coordinates / margins.min()) / self.rows.scale
        near = np.flatnonzero(margins < 1.01 * margins.min())
        if self.penalty._stacked:
            terms = self.rows[near] * (self.rows.scale * beta.ravel())
        else:
            terms = self.examples[near].reshape(len(near), -1) * beta.ravel()
            terms *= self.targets.signs[near, None]
        # The allowance covers another order of summation.
        sure = terms.sum(axis=1) - 1e-15 * np.abs(terms).sum(axis=1)
        return beta / sure.min() if sure.min() > 0.5 else 2 * beta
