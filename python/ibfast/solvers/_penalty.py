"""What every penalty can do."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.basis import Basis
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats, Shape


class Geometry(abc.ABC):
    """A penalty for predictors of one shape, on coordinates in `basis`."""

    basis: Basis
    convex = True

    @abc.abstractmethod
    def value(self, predictor: Floats) -> float: ...

    @abc.abstractmethod
    def dual_norm(self, gradient: Floats) -> float: ...

    @abc.abstractmethod
    def solve(self, rows: Floats, tol: float) -> tuple[Floats, Floats]:
        """The least penalty with ``rows @ predictor >= 1``, on a few separable rows.

        Returns the predictor and the multipliers, each up to a positive factor.
        """

    def residual(self, predictor: Floats, margins: Floats, weights: Floats, pull: Floats) -> float:
        """How far a predictor with positive margins is from stationary.

        The multipliers are in proportion to `weights`, and `pull` is the rows' sum under those.
        """
        bound = weights.sum() / self.dual_norm(pull)
        return max(float(1 - bound * margins.min() / self.value(predictor)), 0.0)


class Condition(NamedTuple):
    """At a stationary point, the linear map `weigh` takes the rows' weighted sum to `target`."""

    weigh: Callable[[Floats], Floats]  # along the last axis
    transposed: Callable[[Floats], Floats]
    target: Floats


class Family(Geometry):
    """The p-norm of some moduli of the predictor. For p < 1 it is not convex."""

    def __init__(self, basis: Basis, p: float) -> None:
        self.basis, self.p, self.convex = basis, p, p >= 1

    @abc.abstractmethod
    def condition(self, predictor: Floats) -> Condition:
        """The paper's, times each modulus, so that no threshold decides which ones are zero."""

    @abc.abstractmethod
    def pruned(self, predictor: Floats, share: float) -> Floats:
        """Without its parts whose moduli are below this share of the largest."""

    @abc.abstractmethod
    def descend(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        """A separating predictor that minimises a bound on the penalty which is tight at `around`.

        `margins` says which rows are likely to be active.
        """

    def cost(self, rows: Rows, predictor: Floats) -> float:
        """The penalty at a smallest margin of 1."""
        margin = rows.margins(predictor).min()
        return self.value(predictor / margin) if margin > 0 else math.inf

    def residual(self, predictor: Floats, margins: Floats, weights: Floats, pull: Floats) -> float:
        if self.convex:
            return super().residual(predictor, margins, weights, pull)
        weigh, _, target = self.condition(predictor / margins.min())
        reached = np.append(weigh(pull), weights @ (margins / margins.min() - 1))
        target = np.append(target, 0) / length(target)
        return length(target - reached * max(reached @ target, 0) / (reached @ reached))


class Penalty(abc.ABC):
    """A norm or quasi-norm of predictors. Calling it gives its value."""

    _stacked = False  # whether predictors have a first axis for the outputs

    @abc.abstractmethod
    def _geometry(self, shape: Shape) -> Geometry:
        """For predictors of this shape."""

    def __call__(self, beta: ArrayLike) -> float:
        values = checks.one_example("beta", beta, stacked=self._stacked)
        geometry = self._geometry(values.shape)
        with serial_blas():
            return geometry.value(geometry.basis.encode(values))


@dataclasses.dataclass(frozen=True)
class Power(Penalty):
    p: float

    def __post_init__(self) -> None:
        if not (isinstance(self.p, float) and self.p == math.inf):
            object.__setattr__(self, "p", checks.positive("p", self.p))

    def __repr__(self) -> str:
        given = (
            f", {key}={value}"
            for key, value in vars(self).items()
            if key != "p" and value is not None
        )
        return f"{type(self).__name__}({self.p:g}{''.join(given)})"


def checked_penalty(penalty: object) -> Penalty:
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty is {penalty!r:.60}; expected one such as ib.Lp(1)")
    return penalty
