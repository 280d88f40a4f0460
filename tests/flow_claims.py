"""What a converged flow claims, checked in 120-digit arithmetic, where scales do not matter."""

import decimal
import warnings

import numpy as np
from helpers import flat

import ibfast as ib

DIGITS = decimal.Context(prec=120)
NOTHING = decimal.Decimal("1e-70")  # far above rounding at that precision, far below any float's
exact = np.frompyfunc(lambda value: decimal.Decimal(float(value)), 1, 1)


def solve(matrix, values):
    """Gauss-Jordan elimination of a positive definite matrix."""
    both = np.column_stack([matrix, values])
    for i in range(len(both)):
        row = both[i] / both[i, i]
        both -= np.outer(both[:, i], row)
        both[i] = row
    return both[:, -1]


def nonnegative_fit(gram, products):
    """Lawson and Hanson's active-set method, from the normal equations of unit vectors."""
    fit, free = exact(np.zeros(len(gram))), []
    while (gains := products - gram @ fit).max() > NOTHING:
        free.append(gains.argmax())
        while (goal := solve(gram[np.ix_(free, free)], products[free])).min() <= 0:
            now = fit[free]
            step, leaving = min(
                (a / (a - b), i) for a, b, i in zip(now, goal, free, strict=True) if b <= 0
            )
            fit[free] = now + step * (goal - now)
            fit[leaving] = 0
            free.remove(leaving)
        fit[free] = goal
    return fit


def weight_residual(run, rows, margins):
    """The formula in `weight_stationarity`'s docstring."""
    jacobian = exact([flat(run.net.backward(run.weights, e)) for e in np.eye(rows.shape[1])])
    weights = exact(flat(run.weights))
    size = (weights @ weights).sqrt()
    slacks = (margins - margins.min()) * run.net.degree / size
    gram = rows @ (jacobian @ jacobian.T) @ rows.T + np.outer(slacks, slacks)
    norms = np.sqrt(gram.diagonal())
    products = rows @ (jacobian @ weights) / (norms * size)
    fit = nonnegative_fit(gram / np.outer(norms, norms), products)
    return float(abs(1 - fit @ products).sqrt())


def output_error(X, y, predictor):
    """The distance of the outputs from a best fit's, which are y's projection, relative to y."""
    axes = []
    for column in exact(X).T:
        rest = column - sum(axis * (axis @ column) for axis in axes)
        if rest @ rest > NOTHING * (column @ column):
            axes.append(rest / (rest @ rest).sqrt())
    miss = exact(X) @ exact(predictor) - sum(axis * (axis @ exact(y)) for axis in axes)
    return float((miss @ miss).sqrt()) / np.linalg.norm(y)


def faults(run, X, y, tol=1e-6):
    """The claims that are false, each with its figure."""
    with decimal.localcontext(DIGITS):
        if run.classes is None:
            figures = {"outputs": output_error(X, y, run.predictor)}
        else:
            figures = limit_figures(run, X, y)
    return {name: value for name, value in figures.items() if not value <= tol}


def limit_figures(run, X, y):
    rows = exact(X * y[:, None])
    margins = rows @ exact(run.predictor)
    figures = {"margin": abs(float(margins.min()) - 1)}
    figures["weights"] = weight_residual(run, rows, margins)
    penalty = run.net.penalty(X.shape[1])
    if penalty.p >= 1:  # any predictor with a smaller penalty and the same margin would refute it
        with warnings.catch_warnings(action="ignore"):
            rival = ib.max_margin(X, y, penalty).predictor
        ratio = float((rows @ exact(rival)).min() / margins.min())
        figures["penalty"] = 1 - penalty(rival) / (ratio * penalty(run.predictor))
    return figures
