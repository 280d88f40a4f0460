"""What every penalty can do."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Iterator

from numpy.typing import ArrayLike

from ibfast._problem.basis import Basis
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Family, Geometry
from ibfast.solvers._methods.least_squares import LeastSquares, least_on_plane
from ibfast.solvers._methods.quasi import stationary_fits
from ibfast.solvers._penalties.variation import VariationNorm


class Penalty(abc.ABC):
    """A size of predictors. Calling it gives its value."""

    _stacked = False  # whether predictors have a first axis for the outputs

    def __call__(self, beta: ArrayLike) -> float:
        values = checks.one_example("beta", beta, stacked=self._stacked)
        with serial_blas():
            return self._value(Basis(values.shape), values.ravel())

    # These three take flat vectors in a `plain_basis`, which may hold an intercept.

    @abc.abstractmethod
    def _value(self, plain: Basis, predictor: Floats) -> float: ...

    @abc.abstractmethod
    def _least_fits(self, plain: Basis, fit: LeastSquares, tol: float) -> Iterator[Estimate]:
        """Ever better estimates of the best fit of least penalty."""

    @abc.abstractmethod
    def _dual_bound(self, plain: Basis, gain: float, pull: Floats) -> tuple[float, float]:
        """The best factor for multipliers, and the lower bound that they then prove.

        `gain` is their sum over the targets, and `pull` over the examples.
        """


class Homogeneous(Penalty):
    """A norm or quasi-norm. It scales with the predictor, so it also defines a margin."""

    @abc.abstractmethod
    def _geometry(self, basis: Basis) -> Geometry:
        """For the predictors of any basis, without their intercepts."""

    def _geometry_on(self, basis: Basis) -> Geometry:
        """For the predictors of any basis, with their intercepts if it has them."""
        geometry = self._geometry(basis)
        return geometry.with_intercept() if basis.has_intercept else geometry

    def _value(self, plain: Basis, predictor: Floats) -> float:
        geometry = self._geometry_on(plain)
        return geometry.value(geometry.encode(predictor))

    def _least_fits(self, plain: Basis, fit: LeastSquares, tol: float) -> Iterator[Estimate]:
        geometry = self._geometry_on(plain)
        if isinstance(geometry, Family) and not geometry.convex:
            return stationary_fits(geometry, fit, tol)
        return least_on_plane(geometry, fit, tol)

    def _dual_bound(self, plain: Basis, gain: float, pull: Floats) -> tuple[float, float]:
        geometry = self._geometry_on(plain)
        factor = 1 / (geometry.dual_norm(geometry.encode(pull)) or math.inf)
        return factor, factor * gain


@dataclasses.dataclass(frozen=True)
class Power(Homogeneous):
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


def checked_penalty(penalty: object) -> Homogeneous:
    if isinstance(penalty, Homogeneous):
        return penalty
    if isinstance(penalty, VariationNorm):
        raise TypeError(
            f"penalty is {penalty!r}, which is of networks; only ib.max_margin, ib.interpolate and "
            "ib.compare take it. For stationarity, use ib.weight_stationarity"
        )
    if isinstance(penalty, Penalty):
        raise TypeError(
            f"penalty is {penalty!r}, which is no norm; only ib.interpolate and "
            "ib.regularization_path take it"
        )
    raise TypeError(f"penalty is {penalty!r:.60}; expected one such as ib.Lp(1)")
