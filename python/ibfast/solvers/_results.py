"""What solvers and checks return."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.entries import scores
from ibfast._problem.groups import Indices
from ibfast._util import checks, formats, frames, storage
from ibfast._util.checks import Floats

# Marks the fields that solutions gained later, so that sweep folders still recognise theirs.
_NOT_IN_DIGEST = {"ibfast_digest": False}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A predictor of least penalty, with the means to check it.

    On classes that overlap it is a ray, ``offset + t * predictor`` as t grows. With weight decay it
    is the predictor of least loss plus decay.

    Attributes
    ----------
    predictor : ndarray
        It has the shape of one example, after any axis of classes. It meets the constraints, unless
        a `ConvergenceWarning` says that it does not.
    weights : list of ndarray or None
        For `VariationNorm`, the layers of an ``MLP(2)`` stand here, and `predictor` is None. So do
        the weights of any model that `compare` settles, whose `value` is half their sum of squares.
    intercept : float or ndarray
        One for each class if there are several. It is 0 unless one was asked for.
    value : float
        The penalty of the two together. With weight decay, the loss plus the decay.
    lower_bound : float or None
        No predictor that satisfies the constraints has a smaller `value`. It is None for p < 1,
        and for `VariationNorm` where no proof is in reach.
    dual : ndarray, shape (N,)
        One multiplier per example. From `max_margin` with a norm, ``sum(dual[n] * y[n] * X[n])``
        has dual norm 1, so that ``dual.sum()`` is the lower bound. With several classes it is
        (N, K): one for the lead of each example's class over each other class. For a ray, those
        of examples that overlap have either sign, and do not count in that sum. With weight decay,
        they are minus the loss's derivatives in the margins, or in the outputs of a fit.
    support : ndarray of int
        The examples whose multipliers are not zero.
    converged : bool
        Whether the tolerance was met, as checked on the caller's own data.
    dual_tail : ndarray or None
        What float64 rounds off the multipliers. It matters only where the columns of X differ by a
        factor of about 1e7 or more: the bound is then that of ``dual + dual_tail`` in exact sums.
    loss : float or None
        The summed loss: for a ray its infimum, with weight decay that of `predictor`.
    offset, offset_intercept : ndarray, float or None
        For a ray, the shortest predictor that fits the examples that overlap best.
    separable : ndarray of bool or None
        For a ray, of the shape of `dual`. On these, `predictor` has margins of at least 1, and on
        the others of 0. If there are none, it is zero.
    overlap : ndarray or None
        For a ray, the proof that no more can be separated: weights that are positive on all the
        others, and under which the signed examples sum to zero.
    """

    predictor: Any  # untyped, so that typed code for linear penalties needs no narrowing
    value: float
    lower_bound: float | None
    dual: Floats
    converged: bool
    dual_tail: Floats | None = None
    intercept: Floats | float = 0.0
    weights: list[Floats] | None = None
    loss: float | None = None
    offset: Any = None
    offset_intercept: Floats | float | None = None
    separable: Any = None
    overlap: Floats | None = None
    _reach: float | None = None  # a point of the ray that stands for its end
    # Empty for real targets. Files of formats 1 and 2 have none.
    _classes: NDArray[Any] | None = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)
    _feature_names: list[str] | None = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)
    # If `weights` are those of two ReLU layers: "bias", or else "plain".
    _relu: str | None = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)
    _tangent: Any = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)  # with these `weights`

    _run: ClassVar[Any] = None  # with these `weights`, which a comparison lends to its solution

    @property
    def support(self) -> Indices:
        return np.unique(np.nonzero(self.dual)[0])

    @property
    def _limit(self) -> Any:
        """The predictor whose direction training tends to."""
        return self.predictor if self.separable is None or self.separable.any() else self.offset

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each example's outputs. A single one is positive for the larger class.

        A ray gives those of a point so far along it that the loss is at its infimum. So its
        direction decides the class, and its offset wherever the direction ties.
        """
        X = frames.by_name("X", X, self._feature_names)
        if self.predictor is None:
            return self._of_network(X)
        beta, intercept, stacked = self.predictor, self.intercept, self.dual.shape[1:]
        if self._reach is not None:
            beta = self.offset + self._reach * beta
            intercept = self.offset_intercept + self._reach * intercept  # type: ignore[operator]
        return scores(X, beta, math.prod(stacked)) + intercept

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return a label for each example or, for real targets, its outputs."""
        if self._classes is None:
            raise ValueError("this solution was saved without its classes; use decision_function")
        outputs = self.decision_function(X)
        if not len(self._classes):
            return outputs
        places = outputs.argmax(1) if outputs.ndim > 1 else (outputs > 0).astype(int)
        return np.asarray(self._classes[places])

    def _of_network(self, X: ArrayLike) -> Floats:
        if self._run is not None:
            return np.asarray(self._run.decision_function(X))
        if self._tangent is not None:
            return np.asarray(self._tangent.forward(self.weights, X))
        if not (self._relu and self.weights):
            raise ValueError("this solution was saved without its network; use net.forward")
        (first, last), examples = self.weights, checks.examples(X)
        flat = examples.reshape(len(examples), -1)
        if flat.shape[1] != len(first) - (self._relu == "bias"):
            raise ValueError(f"X has shape {examples.shape}, which the weights do not take")
        hidden = flat @ first[: flat.shape[1]] + first[flat.shape[1] :].sum(axis=0)
        return np.asarray(np.maximum(hidden, 0) @ last)

    def _for(self, X: ArrayLike, classes: NDArray[Any] | None, **more: Any) -> Solution:
        """With what `predict` needs to know of the data."""
        more = {"_feature_names": frames.column_names(X)} | more
        return dataclasses.replace(
            self, _classes=np.zeros(0) if classes is None else classes, **more
        )

    def save(self, path: storage.PathLike) -> None:
        """Write the solution to an .npz file, from which `ibfast.load` returns it."""
        model = {"_tangent": self._tangent and self._tangent._stored()}
        storage.save(path, "Solution", formats.fields_of("Solution", self) | model)

    def __repr__(self) -> str:
        if self.separable is not None:
            kind = "leads" if self.separable.ndim > 1 else "examples"
            return (
                f"Solution(a ray that separates {self.separable.sum()} {kind}, "
                f"value={self.value:.10g}, loss={self.loss:.10g}, converged={self.converged})"
            )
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
