"""What solvers and checks return."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._util import formats, storage
from ibfast._util.checks import Floats


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A predictor of least penalty, with the means to check it.

    Attributes
    ----------
    predictor : ndarray
        It has the shape of one example, after any axis of classes. It meets the constraints, unless
        a `ConvergenceWarning` says that it does not.
    weights : list of ndarray or None
        For `VariationNorm`, the layers of an ``MLP(2)`` stand here, and `predictor` is None.
    intercept : float or ndarray
        One for each class if there are several. It is 0 unless one was asked for.
    value : float
        The penalty of the two together.
    lower_bound : float or None
        No predictor that satisfies the constraints has a smaller penalty. It is None for p < 1,
        and for `VariationNorm` where no proof is in reach.
    dual : ndarray, shape (N,)
        One multiplier per example. From `max_margin` with a norm, ``sum(dual[n] * y[n] * X[n])``
        has dual norm 1, so that ``dual.sum()`` is the lower bound. With several classes it is
        (N, K): one for the lead of each example's class over each other class.
    support : ndarray of int
        The examples whose multipliers are not zero.
    converged : bool
        Whether the tolerance was met, as checked on the caller's own data.
    dual_tail : ndarray or None
        What float64 rounds off the multipliers. It matters only where the columns of X differ by a
        factor of about 1e7 or more: the bound is then that of ``dual + dual_tail`` in exact sums.
    """

    predictor: Any  # untyped, so that typed code for linear penalties needs no narrowing
    value: float
    lower_bound: float | None
    dual: Floats
    converged: bool
    dual_tail: Floats | None = None
    intercept: Floats | float = 0.0
    weights: list[Floats] | None = None

    @property
    def support(self) -> Indices:
        return np.unique(np.nonzero(self.dual)[0])

    def save(self, path: storage.PathLike) -> None:
        """Write the solution to an .npz file, from which `ibfast.load` returns it."""
        storage.save(path, "Solution", formats.fields_of("Solution", self))

    def __repr__(self) -> str:
        bound = "None" if self.lower_bound is None else f"{self.lower_bound:.10g}"
        return (
            f"Solution(value={self.value:.10g}, lower_bound={bound}, "
            f"{len(self.support)} examples in the support, converged={self.converged})"
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """How far a predictor, or a set of weights, is from stationary.

    Attributes
    ----------
    residual : float
        From 0, for stationary, to 1. It is infinite unless every margin is positive.
    dual : ndarray, shape (N,)
        The multipliers that reach this residual, one per example, at a smallest margin of 1.
    support : ndarray of int
        The examples whose multipliers are not zero.
    """

    residual: float
    dual: Floats

    @property
    def support(self) -> Indices:
        return np.unique(np.nonzero(self.dual)[0])

    def __repr__(self) -> str:
        count = len(self.support)
        return f"Certificate(residual={self.residual:.3g}, {count} examples in the support)"
