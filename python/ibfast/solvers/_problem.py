"""The checked arguments that every solver for classes starts from."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.labels import class_targets, label_array, listing, looks_measured
from ibfast._problem.rows import Rows, encoded
from ibfast._util import checks, frames
from ibfast._util.checks import Floats
from ibfast._util.threads import resolve_threads
from ibfast.solvers._checker.linear import Checker
from ibfast.solvers._geometry import plain_basis
from ibfast.solvers._penalties.penalty import Homogeneous, Penalty, checked_penalty
from ibfast.solvers._penalties.power import Lp
from ibfast.solvers._separation import NO_INTERCEPT


class MarginProblem:
    """Its rows stay in the caller's basis, since a transform would mix columns of any scales."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        penalty: Penalty,
        threads: int | None,
        outputs: int | None = None,
        intercept: bool = False,
        any_classes: bool = False,
    ) -> None:
        """By default there is one output for two classes, unless the penalty is for matrices.

        More classes need such a penalty or `Lp`, unless the solver takes `any_classes`.
        """
        frames.require_same_rows(X, y=y)
        self.penalty, intercept = checked_penalty(penalty), checked_intercept(intercept)
        self.examples, threads = checks.examples(X), resolve_threads(threads)
        count, entrywise = len(self.examples), any_classes or isinstance(penalty, Lp)
        if outputs is None:
            several = _are_several_classes(labels := label_array(y, count))
            outputs = None if (several and entrywise) or penalty._stacked else 1
            if several and outputs and not looks_measured(classes := np.unique(labels), count):
                raise ValueError(
                    f"y has {len(classes)} classes ({listing(classes)}), but {penalty!r} is for "
                    "two. Keep two of them, or use ib.Lp or ib.Schatten"
                )
        elif (outputs > 1) != penalty._stacked and not entrywise:
            raise TypeError(f"penalty is {penalty!r}, which does not suit outputs={outputs}")
        self.targets = class_targets(y, count, outputs)
        self.plain = plain_basis(self.examples.shape[1:], self.targets.outputs, intercept)
        self.geometry = self.penalty._geometry_on(self.plain)
        self.rows = encoded(self.examples, self.plain, self.targets, threads)
        self.check = Checker(self.examples, self.targets, intercept)

    @functools.cached_property
    def encoded_rows(self) -> Rows:
        """In the penalty's basis, at the same scale."""
        return self.rows.mapped(self.geometry.encode) if self.targets.outputs == 1 else self.rows

    def coordinates(self, name: str, beta: ArrayLike, intercept: ArrayLike = 0.0) -> Floats:
        """A predictor that the user gave, flat, times a power of two that makes it moderate."""
        plain, values = self.plain, checks.finite_array(name, beta)
        if values.shape not in (plain.shape, (*plain.stacked, self.examples[0].size)):
            raise ValueError(f"{name} has shape {values.shape}; expected {plain.shape}")
        if (offset := checks.finite_array("intercept", intercept)).shape not in ((), plain.stacked):
            raise ValueError(f"intercept has shape {offset.shape}; expected {plain.stacked}")
        flat = plain.join(values.reshape(plain.shape), offset)
        return np.ldexp(flat, -math.frexp(np.abs(flat).max())[1])


def _are_several_classes(labels: NDArray[Any]) -> bool:
    """Fractions are more likely real targets, given by mistake."""
    return len(np.unique(labels)) > 2 and not (labels.dtype.kind == "f" and (labels % 1).any())


def checked_intercept(intercept: object) -> bool:
    return bool(checks.one_of("intercept", intercept, (False, True)))


def intercept_advice(penalty: Penalty, plain: Basis) -> str:
    """How a refusal ends, if there is no intercept and the penalty would take one."""
    wider = plain_basis(plain.example, plain.outputs, intercept=True)
    try:
        if isinstance(penalty, Homogeneous):
            penalty._geometry_on(wider)
    except ValueError:
        return ""
    return "" if plain.has_intercept else NO_INTERCEPT
