"""What every potential can do, and those that need no data."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._points import callback, dimension, fitted, points, symmetric, vector

Function = Callable[[Floats], ArrayLike]


@dataclasses.dataclass(frozen=True)
class Minibatch:
    size: int
    centre: Floats | None  # of the control variate


class Potential(abc.ABC):
    """A function f, whose Gibbs density is proportional to exp(-f / temperature).

    Attributes
    ----------
    dim : int or None
        The number of coordinates, or None if any will do.
    """

    dim: int | None

    @abc.abstractmethod
    def _native(self, dim: int) -> "core.Potential":
        """A new native form, which serves one thread."""

    def _estimated(self, dim: int, minibatch: Minibatch) -> "core.Potential":
        raise ValueError(
            f"batch_size is {minibatch.size}; expected None, since {self!r} has no examples"
        )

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
        return core.interruptible(self._native(rows.shape[1])).evaluate(rows, gradient)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"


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

    def _native(self, dim: int) -> "core.Potential":
        precision = fitted("precision", self._precision, dim)
        return core.quadratic(precision, fitted("mean", self._mean, dim))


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

    def _native(self, dim: int) -> "core.Potential":
        return core.polynomial(self._coefficients)


class Custom(Potential):
    """Your own functions, each call of which is for all the running chains together.

    Parameters
    ----------
    value : callable, optional
        From x (n, dim) to (n,). MALA, `minimize`, `Sublevel` and the geometry need it.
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
        result = np.empty_like(x)
        for i, column in enumerate(x.T):
            ahead, behind, step = x.copy(), x.copy(), 6e-6 * np.maximum(np.abs(column), 1)
            ahead[:, i] += step
            behind[:, i] -= step
            above, below = self._values(ahead), self._values(behind)
            with np.errstate(invalid="ignore"):  # both are infinite where the density is zero
                result[:, i] = (above - below) / (2 * step)
        return result

    def _native(self, dim: int) -> "core.Potential":
        return core.callback_potential(dim, self._values, self._gradients)
