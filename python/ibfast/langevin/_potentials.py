"""What every potential can do, and those that need no data."""

from __future__ import annotations

import abc
import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.differences import quotient
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._points import callback, dimension, fitted, points, symmetric, vector
from ibfast.langevin._unraisable import reraising

Function = Callable[[Floats], ArrayLike]
_STEP = 6e-6  # of a difference: the cube root of the rounding error, which balances truncation


@dataclasses.dataclass(frozen=True)
class Minibatch:
    size: int
    centre: Floats | None  # of the control variate


class Potential(abc.ABC):
    """A function f, whose Gibbs density is proportional to exp(-f / temperature).

    Potentials add with ``+`` and ``-``, to each other and to numbers, and scale with ``*`` and
    ``/``.

    Attributes
    ----------
    dim : int or None
        The number of coordinates, or None if any will do.
    """

    dim: int | None
    __array_ufunc__ = None  # so that a NumPy number on the left defers to the methods below

    @abc.abstractmethod
    def _native(self, dim: int) -> core.Potential:
        """A new native form, which serves one thread."""

    def _estimated(self, dim: int, minibatch: Minibatch) -> core.Potential:
        raise ValueError(
            f"batch_size is {minibatch.size}; expected None, since {self!r} has no examples"
        )

    @property
    def _takes_minibatches(self) -> bool:
        return False

    def _natural_beta(self) -> float | None:
        """What turns f into a sum over its N examples, divided by log N."""
        return None

    def __add__(self, other: Potential | float) -> Potential:
        if isinstance(other, Potential):
            return Sum([(1.0, self), (1.0, other)])
        if isinstance(other, numbers.Real):
            return Sum([(1.0, self)], float(checks.finite_array("the constant", other)))
        return NotImplemented

    def __mul__(self, factor: float) -> Potential:
        if isinstance(factor, numbers.Real):
            return Sum([(float(checks.finite_array("the factor", factor)), self)])
        return NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Potential:
        return self * -1

    def __sub__(self, other: Potential | float) -> Potential:
        return self + -other

    def __rsub__(self, other: float) -> Potential:
        return -self + other

    def __truediv__(self, divisor: float) -> Potential:
        return self * (1 / divisor)

    def value(self, x: ArrayLike) -> Any:
        """Return f at one point (dim,), or at each of (..., dim). It uses all the data."""
        rows, shape = points("x", x, self.dim)
        return self._evaluate(rows, gradient=False).reshape(shape)[()]

    def gradient(self, x: ArrayLike) -> Floats:
        """Return the gradient of f, in the shape of `x`. It uses all the data."""
        rows, _ = points("x", x, self.dim)
        return self._evaluate(rows, gradient=True).reshape(np.shape(x))

    def _evaluate(self, rows: Floats, *, gradient: bool) -> Floats:
        if not len(rows):
            return np.zeros(0)
        checks.require_memory(f"evaluating at {len(rows)} points", 2 * rows.size)
        with reraising:
            return core.interruptible(self._native(rows.shape[1])).evaluate(rows, gradient)

    def _gradients_at(self, rows: Floats) -> Floats:
        return self._evaluate(rows, gradient=True).reshape(rows.shape)

    def _hvp(self, x: Floats, moves: Floats, step: float) -> Floats:
        """The Hessian at x times each row of `moves`: exactly, or else by this step along each."""
        return quotient(self._gradients_at, x, moves, step)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"


class Sum(Potential):
    """A constant plus multiples of potentials. Sums of sums are flattened."""

    def __init__(self, terms: list[tuple[float, Potential]], constant: float = 0.0) -> None:
        self._terms: list[tuple[float, Potential]] = []
        self._constant = constant
        for factor, part in terms:
            inner = part._terms if isinstance(part, Sum) else [(1.0, part)]
            self._terms += [(factor * own, leaf) for own, leaf in inner]
            self._constant += factor * part._constant if isinstance(part, Sum) else 0
        dims = sorted({part.dim for _, part in terms if part.dim is not None})
        if len(dims) > 1:
            raise ValueError(
                f"the potentials have dimensions {dims[0]} and {dims[1]}; expected one"
            )
        self.dim = dims[0] if dims else None

    @property
    def _takes_minibatches(self) -> bool:
        return any(part._takes_minibatches for _, part in self._terms)

    def _natural_beta(self) -> float | None:
        betas = [
            beta / factor
            for factor, part in self._terms
            if factor > 0 and (beta := part._natural_beta())
        ]
        return betas[0] if len(betas) == 1 else None

    def _native(self, dim: int) -> core.Potential:
        return self._summed([part._native(dim) for _, part in self._terms])

    def _estimated(self, dim: int, minibatch: Minibatch) -> core.Potential:
        if not self._takes_minibatches:
            return super()._estimated(dim, minibatch)
        return self._summed(
            [
                part._estimated(dim, minibatch) if part._takes_minibatches else part._native(dim)
                for _, part in self._terms
            ]
        )

    def _hvp(self, x: Floats, moves: Floats, step: float) -> Floats:
        return np.asarray(sum(factor * part._hvp(x, moves, step) for factor, part in self._terms))

    def _summed(self, parts: list[core.Potential]) -> core.Potential:
        return core.weighted_sum(parts, [factor for factor, _ in self._terms], self._constant)

    def __repr__(self) -> str:
        terms = [f"{factor:g} * {part!r}".removeprefix("1 * ") for factor, part in self._terms]
        return " + ".join(terms + [f"{self._constant:g}"] * bool(self._constant))


def checked_potential(potential: object) -> Potential:
    if not isinstance(potential, Potential):
        raise TypeError(
            f"potential is {potential!r:.60}; expected one such as lv.Quadratic(1), or "
            "lv.Custom(value, gradient) for your own functions"
        )
    return potential


class Quadratic(Potential):
    """``f(x) = (x - mean) @ precision @ (x - mean) / 2``.

    Parameters
    ----------
    precision : float, or array_like of shape (dim,) or (dim, dim)
        A number, a diagonal or a symmetric matrix.
    mean : float or array_like of shape (dim,)

    Examples
    --------
    >>> print(lv.Quadratic([1, 4], mean=1).value([3, 2]))
    4.0
    """

    def __init__(self, precision: ArrayLike, mean: ArrayLike = 0) -> None:
        self._precision, self._mean = symmetric("precision", precision), vector("mean", mean)
        self.dim = dimension(precision=self._precision, mean=self._mean)

    def _native(self, dim: int) -> core.Potential:
        precision = fitted("precision", self._precision, dim)
        return core.quadratic(precision, fitted("mean", self._mean, dim))

    def _hvp(self, x: Floats, moves: Floats, step: float) -> Floats:
        return moves @ self._precision if self._precision.ndim == 2 else moves * self._precision


class Polynomial(Potential):
    """A polynomial in one dimension.

    Parameters
    ----------
    coefficients : array_like
        The lowest power comes first.

    Examples
    --------
    >>> lv.Polynomial([1, 0, -2, 0, 1]).value([-1, 0, 2])  # (x**2 - 1)**2
    array([0., 1., 9.])
    """

    def __init__(self, coefficients: ArrayLike) -> None:
        self._coefficients, self.dim = np.atleast_1d(vector("coefficients", coefficients)), 1

    def _native(self, dim: int) -> core.Potential:
        return core.polynomial(self._coefficients)

    def _hvp(self, x: Floats, moves: Floats, step: float) -> Floats:
        return np.asarray(moves * np.polynomial.Polynomial(self._coefficients).deriv(2)(x))


class Custom(Potential):
    """Your own functions, each call of which is for all the running chains together.

    Parameters
    ----------
    value : callable, optional
        From x (n, dim) to (n,). MALA, HMC, `minimize`, `Sublevel` and the geometry need it.
    gradient : callable, optional
        From x (n, dim) to (n, dim). It may be a noisy estimate. By default it is taken from `value`
        by central differences, at 2 dim calls each.
    dim : int, optional

    Examples
    --------
    >>> lv.Custom(lambda x: np.cos(x).sum(axis=1)).gradient([0, np.pi / 2]).round(6)
    array([ 0., -1.])
    """

    def __init__(
        self,
        value: Function | None = None,
        gradient: Function | None = None,
        *,
        dim: int | None = None,
    ) -> None:
        for name, function in (("value", value), ("gradient", gradient)):
            if not callable(function) and (function is not None or value is gradient):
                raise TypeError(f"{name} is {function!r:.40}; expected a function of x (n, dim)")
        self._value, self._gradient = value, gradient
        self.dim = None if dim is None else checks.integer("dim", dim, least=1)

    def _values(self, x: Floats) -> Floats:
        if self._value is None:
            raise ValueError("this needs the potential's values; give lv.Custom a value function")
        return callback("value", self._value, per_point=True)(x).astype(np.float64).ravel()

    def _gradients(self, x: Floats) -> Floats:
        if self._gradient is not None:
            return callback("gradient", self._gradient, per_point=False)(x).astype(np.float64)
        steps, dim = _STEP * np.maximum(np.abs(x), 1), x.shape[1]
        columns = (
            quotient(lambda at: self._values(at)[:, None], x, np.arange(dim) == i, steps[:, [i]])
            for i in range(dim)
        )
        return np.hstack(list(columns))

    def _native(self, dim: int) -> core.Potential:
        return core.callback_potential(dim, self._values, self._gradients)
