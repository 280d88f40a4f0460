"""The checked arguments that every solver for classes starts from."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.basis import Basis, StackedBasis
from ibfast._problem.labels import Targets, class_targets, label_array
from ibfast._problem.rows import Rows, encoded
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.threads import resolve_threads
from ibfast.solvers._check import Checker
from ibfast.solvers._penalties.penalty import Penalty, checked_penalty
from ibfast.solvers._penalties.power import Lp
from ibfast.solvers._separation import separator
from ibfast.solvers._verdict import solving


class Problem:
    """Its rows stay in the caller's basis, since a transform would mix columns of any scales."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        penalty: Penalty,
        threads: int | None,
        outputs: int | None = None,
    ) -> None:
        """By default there is one output for two classes, unless the penalty is for matrices."""
        self.penalty = checked_penalty(penalty)
        self.examples, threads = checks.examples(X), resolve_threads(threads)
        if outputs is None:
            several = (
                isinstance(penalty, Lp) and len(np.unique(label_array(y, len(self.examples)))) > 2
            )
            outputs = None if several or penalty._stacked else 1
        elif (outputs > 1) != penalty._stacked and not isinstance(penalty, Lp):
            raise TypeError(f"penalty is {penalty!r}, which does not suit {outputs} output(s)")
        self.targets = class_targets(y, len(self.examples), outputs)
        self._lead = (self.targets.outputs,) * (self.targets.outputs > 1)
        self.geometry = self.penalty._geometry(self._lead + self.examples.shape[1:])
        self.rows = _plain_rows(self.examples, self.targets, threads)
        self.check = Checker(self.examples, self.targets)

    @functools.cached_property
    def encoded_rows(self) -> Rows:
        """In the penalty's basis, at the same scale."""
        return self.rows.mapped(self.geometry.encode) if self.targets.outputs == 1 else self.rows

    def coordinates(self, name: str, beta: ArrayLike) -> Floats:
        """A predictor that the user gave, flat, times a power of two that makes it moderate."""
        values, shape = checks.finite_array(name, beta), self.geometry.basis.shape
        if values.shape not in (shape, (*self._lead, self.examples[0].size)):
            raise ValueError(f"{name} has shape {values.shape}; expected {shape}")
        return np.ldexp(values.ravel(), -math.frexp(np.abs(values).max())[1])


def _plain_rows(examples: NDArray[Any], targets: Targets, threads: int) -> Rows:
    shape = examples.shape[1:]
    basis = Basis(shape) if targets.outputs == 1 else StackedBasis(targets.outputs, shape)
    return encoded(examples, basis, targets, threads)


def separate(examples: NDArray[Any], targets: Targets, threads: int) -> None:
    """Raise NotSeparableError if the classes provably overlap."""
    with solving():
        separator(_plain_rows(examples, targets, threads), Checker(examples, targets), 1e-3)
