"""The checks of a predictor that is to have the least loss in a ball, by Fenchel's inequality.

For any shares f >= 0 and any predictor b, with m the given predictor's margins,

    loss(b) >= loss(m) - total * (f @ (margins(b) - m) + divergence),

where the divergence is zero if f is the loss's own gradient over its `total`.
"""

import dataclasses
import math

import numpy as np
from scipy import special

from ibfast._problem.losses import EXPONENTIAL, log_sum_exp
from ibfast._problem.risk import Risk
from ibfast._util.checks import Floats
from ibfast.solvers._checker.judged import Judged, Violation, sealed
from ibfast.solvers._checker.linear import Checker
from ibfast.solvers._geometry import Estimate, Geometry, Grouped
from ibfast.solvers._sums import EPS, scaled_dual

_EXPONENTIAL_BELOW = -40  # the log loss below which the logistic loss is exponential, to rounding
_UNRESOLVED = 1e4 * EPS**2  # the share of its terms to which multipliers and their tail sum


def judge_loss(
    check: Checker, geometry: Geometry, risk: Risk, radius: float, found: Estimate, tol: float
) -> Judged:
    """For p < 1 the ball is replaced by its tangent. The shares have one value for each row."""
    beta = found.predictor
    predictor, margins = geometry.encode(beta), check.margins(beta)
    dual, tail = scaled_dual(found.dual, found.tail, 1 / (found.dual.sum() or 1))
    tables = check.by_example(dual), check.by_example(tail)
    sizes, exact = check.terms(tables[0]), check.pull(*tables, 0)
    pull = geometry.encode(np.where(np.abs(exact) > _UNRESOLVED * sizes, exact, 0))
    value, gain, bound = geometry.value(predictor), float(dual @ margins), None
    divergence, to_margin = _divergence(risk, margins, dual)
    if geometry.convex:
        steepest = geometry.dual_norm(pull)
        # A predictor whose loss is as low, to rounding, gains at least this much under the shares.
        rounding = (len(beta) + 16) * EPS * (math.log(3 * len(dual)) + sizes @ np.abs(beta))
        least = float(exact @ beta - divergence - rounding)
        bound = least / (geometry.dual_norm(geometry.encode(exact)) or math.inf)
    elif not isinstance(geometry, Grouped):
        steepest = math.inf
    elif value:
        norm, columns, units = geometry.inner_ball(predictor / radius)
        steepest = norm.dual_norm(pull[columns] * units)
    else:
        steepest = geometry.like(1).dual_norm(pull)
    gap = to_margin * (radius * steepest - gain + divergence)
    # Margins matter on the scale of 1, unless the ball is too small for that or they are larger.
    size = float(sizes.max() / (dual[margins != 0].sum() or 1))  # of the rows that are not zero
    gap /= max(gain, min(1, radius * size)) or 1
    violation = Violation(0.0 if value <= radius else math.inf, f"its penalty is {value:.17g}")
    value, bound = geometry.reported(predictor, value, bound, pull)
    solution = dataclasses.replace(
        check.solution(beta, value, bound, *tables), loss=float(np.exp(risk.log_total(margins)))
    )
    return sealed(solution, violation, "gap", gap, tol)


def _divergence(risk: Risk, margins: Floats, shares: Floats) -> tuple[float, float]:
    """With the factor that turns a gain of ``shares @ margins`` into one of the smoothed margin."""
    log_slopes, log_loss = risk.log_slopes(margins), risk.log_total(margins)
    log_sum = log_sum_exp(log_slopes)
    if risk.tail is EXPONENTIAL or log_loss < _EXPONENTIAL_BELOW:
        return _kullback_leibler(shares, log_slopes - log_sum), 1.0
    # The logistic loss's multipliers are probabilities, so each has a complement that counts too.
    log_chances = risk.log_chances(margins).ravel()
    wrong = shares.reshape(len(log_chances), -1).sum(axis=1)
    total = min(math.exp(log_sum), 1 / wrong.max())
    divergence = _kullback_leibler(total * shares, log_slopes)
    divergence += _kullback_leibler(np.maximum(1 - total * wrong, 0), log_chances)
    return divergence / total, total / -math.expm1(-math.exp(log_loss))


def _kullback_leibler(first: Floats, log_second: Floats) -> float:
    """Where its terms would cancel, the chi-squared divergence bounds it instead."""
    second = np.exp(log_second)
    exact = special.xlogy(first, first) - first * log_second - first + second
    squared = (first - second) ** 2 / second
    return float(np.where(squared < math.sqrt(EPS) * second, squared, np.abs(exact)).sum())
