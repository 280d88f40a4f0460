"""Losses of the margin, with the second derivatives that Newton's method needs.

The native loops have their own first-order form, which never leaves the cache.
"""

import abc
import dataclasses
import math

import numpy as np
from scipy import special

from ibfast._problem.groups import Indices
from ibfast._util.checks import Floats, one_of

_FAR = 100  # a margin beyond which every loss here is exponential, with room to spare


def log_sum_exp(values: Floats) -> float:
    # SciPy's takes 50 us on a short vector, more than the rest of a flow's step spends on it.
    largest = float(values.max())
    return largest + math.log(np.exp(values - largest).sum())


def root_factor(square: Floats | float) -> Floats:
    """The c with ``(I - c**2 v v')**2 = I - v v'``, where ``v @ v`` is `square`, at most 1.

    This gives the root of any softmax's Hessian, ``diag(p) - outer(p, p)``, with v = sqrt(p).
    """
    return np.asarray(1 / np.sqrt(1 + np.sqrt(np.maximum(1 - square, 0))))


@dataclasses.dataclass(frozen=True)
class SmoothedMargin:
    """Derivatives of the one margin whose loss is the sum of all, which is concave in them.

    Its gradient is `weights`, and its Hessian is -R.T @ R, where R = (I - outer(u, u)) diag(roots).
    """

    weights: Floats
    roots: Floats
    u: Floats

    def root(self, chosen: Indices, rows: Floats) -> Floats:
        """R @ rows, where all but the chosen rows are negligible."""
        scaled, u = self.roots[chosen, None] * rows, self.u[chosen]
        return scaled - np.outer(u, u @ scaled)

    def root_transposed(self, chosen: Indices, values: Floats) -> Floats:
        u = self.u[chosen]
        product: Floats = self.roots[chosen] * (values - u * (u @ values))
        return product


class MarginLoss(abc.ABC):
    @abc.abstractmethod
    def log_total(self, margins: Floats) -> float:
        """The logarithm of the summed loss."""

    @abc.abstractmethod
    def log_slopes(self, margins: Floats) -> Floats:
        """The logarithm of minus the derivative."""

    @abc.abstractmethod
    def decay(self, margins: Floats) -> Floats:
        """Minus the derivative of `log_slopes`."""

    @abc.abstractmethod
    def inverse(self, log_loss: float) -> float:
        """The margin that has this loss."""

    def shares(self, margins: Floats) -> Floats:
        """Minus the derivatives of the log loss."""
        return np.exp(self.log_slopes(margins) - self.log_total(margins))

    def settle(
        self, shift: float, stiffness: Floats, start: Floats, margins: Floats
    ) -> tuple[Floats, Floats]:
        """Solve q = exp(shift) slope(v), where v = margins + stiffness (q - start).

        Returns q and v. This form holds wherever the loss is exponential: then
        x = stiffness * q solves x + log(x) = a constant, which defines the Wright omega function.
        """
        scaled = special.wrightomega(np.log(stiffness) + stiffness * start + (shift - margins))
        q = scaled / stiffness
        large = shift - np.log(np.maximum(scaled, 1) / stiffness)
        return q, np.where(scaled > 1, large, margins + (scaled - stiffness * start))

    def smoothed(self, margins: Floats) -> SmoothedMargin:
        # Every loss here is exponential far out, and a shift keeps the digits of the differences.
        margins = margins - max(margins.min() - _FAR, 0)
        overall = np.array([self.inverse(self.log_total(margins))])
        weights = np.exp(self.log_slopes(margins) - self.log_slopes(overall))
        roots = np.sqrt(weights * self.decay(margins))
        # The Hessian is -diag(roots) (I - outer(v, v)) diag(roots), with |v| <= 1.
        v = np.divide(weights, roots, out=np.zeros_like(roots), where=roots > 0)
        v *= math.sqrt(self.decay(overall)[0])
        return SmoothedMargin(weights, roots, v * root_factor(v @ v))


class _Exponential(MarginLoss):
    def log_total(self, margins: Floats) -> float:
        return log_sum_exp(-margins)

    def log_slopes(self, margins: Floats) -> Floats:
        return -margins

    def decay(self, margins: Floats) -> Floats:
        return np.ones_like(margins)

    def inverse(self, log_loss: float) -> float:
        return -log_loss


class _Logistic(MarginLoss):
    _TAIL = 40  # beyond this margin the loss is exponential, to rounding
    _ITERATIONS = 5  # of Newton's method, which take an error of log 2 below rounding

    def log_total(self, margins: Floats) -> float:
        near = np.minimum(margins, self._TAIL)
        return log_sum_exp(np.log(np.logaddexp(0, -near)) + (near - margins))

    def log_slopes(self, margins: Floats) -> Floats:
        return np.asarray(special.log_expit(-margins))

    def decay(self, margins: Floats) -> Floats:
        return np.asarray(special.expit(margins))

    def settle(
        self, shift: float, stiffness: Floats, start: Floats, margins: Floats
    ) -> tuple[Floats, Floats]:
        if shift > 2 * self._TAIL:
            return super().settle(shift, stiffness, start, margins)
        # With u = -v this is a expit(u) + u = b. By symmetry take u <= 0, where the exponential
        # loss's solution is within log 2.
        a, b = stiffness * math.exp(shift), stiffness * start - margins
        mirrored = b > a / 2
        b = np.where(mirrored, a - b, b)
        omega = special.wrightomega(np.log(a) + b)
        u = np.where(omega > 1, np.log(np.maximum(omega, 1) / a), b - omega)
        for _ in range(self._ITERATIONS):
            slope = special.expit(u)
            u -= (a * slope + u - b) / (a * slope * (1 - slope) + 1)
        u[mirrored] *= -1
        return math.exp(shift) * special.expit(u), -u

    def inverse(self, log_loss: float) -> float:
        if log_loss < -self._TAIL:
            return -log_loss
        loss = math.exp(log_loss)
        return -loss - math.log(-math.expm1(-loss))


EXPONENTIAL, LOGISTIC = _Exponential(), _Logistic()
_LOSSES = {"exponential": EXPONENTIAL, "logistic": LOGISTIC}


def loss_named(name: str) -> MarginLoss:
    return _LOSSES[one_of("loss", name, _LOSSES)]
