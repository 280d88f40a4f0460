"""The checked arguments that every solver starts from."""

import numpy as np
from numpy.typing import ArrayLike

from ibfast._base import checks
from ibfast._base.checks import Floats
from ibfast._base.labels import two_classes
from ibfast._base.rows import Rows
from ibfast._base.threads import resolve_threads
from ibfast._base.vectors import unit
from ibfast.solvers._penalty import Penalty, checked_penalty


class Problem:
    def __init__(self, X: ArrayLike, y: ArrayLike, penalty: Penalty, threads: int | None) -> None:
        self.penalty = checked_penalty(penalty)
        self.examples = checks.examples(X)
        self.signs, _ = two_classes(y, len(self.examples))
        self.geometry = self.penalty._geometry(self.examples.shape[1:])
        self.basis = self.geometry.basis
        signed = self.basis.signed_rows(self.examples, self.signs)
        self.rows = Rows(signed, self.basis.size, resolve_threads(threads))

    def coordinates(self, name: str, beta: ArrayLike) -> Floats:
        """The direction of a predictor that the user gave."""
        values, shape = checks.finite_array(name, beta), self.basis.shape
        if values.shape not in (shape, (self.basis.size,)):
            raise ValueError(f"{name} has shape {values.shape}; expected one example's, {shape}")
        return self.basis.encode(unit(values.ravel()).reshape(shape))

    def feasible(self, coordinates: Floats) -> Floats:
        """The predictor, scaled so that its margins on the user's own X are at least 1."""
        margins = self.rows.margins(coordinates)
        beta = self.basis.decode(coordinates / margins.min()) / self.rows.scale
        near = np.flatnonzero(margins < 1.01 * margins.min())
        terms = self.examples[near].reshape(len(near), -1) * beta.ravel()
        # The allowance covers another order of summation.
        sure = self.signs[near] * terms.sum(axis=1) - 1e-15 * np.abs(terms).sum(axis=1)
        return beta / sure.min() if sure.min() > 0.5 else 2 * beta
