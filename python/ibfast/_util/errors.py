"""The library's own errors and warnings."""

import os
import sys
import warnings
from types import FrameType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class ConvergenceWarning(UserWarning):
    """A requested tolerance or target was missed. The result has ``converged=False``."""


class NotSeparableError(ValueError):
    """No linear predictor gives every example a positive margin.

    Attributes
    ----------
    weights : ndarray, shape (N,)
        The proof: weights q >= 0 that sum to 1, with ``sum(q[n] * y[n] * X[n])`` zero to rounding.
        Any predictor's margins then average to zero under q.
    """

    def __init__(self, message: str, weights: Any) -> None:
        super().__init__(message)
        self.weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.weights)


class DivergenceError(ArithmeticError):
    """An iteration left the finite numbers.

    Attributes
    ----------
    step : int
        The first step whose outcome was not finite, counted from 1.
    partial
        The last finite result.
    """

    def __init__(self, message: str, step: int, partial: Any) -> None:
        super().__init__(message)
        self.step = step
        self.partial = partial

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.step, self.partial)


def warn_unconverged(message: str) -> None:
    warn(message, ConvergenceWarning)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the library, however deep the call went."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
