"""What flows and verdicts claim, checked independently.

A limit is checked in 120-digit arithmetic, where scales do not matter.
"""

import decimal
import warnings

import cvxpy as cp
import numpy as np
from flow_reference import SWITCH, Reference, margin_rows, separable_rows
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


def long_faults(run, problem, start):
    """For a flow to `problem.time`. Errors add up along a path, so 30 times tol is allowed."""
    X, y, even = problem.X, problem.y, problem.kind != "uneven"
    reference, ours = Reference(problem.net, start), flat(run.weights)
    rows = X if run.classes is None else margin_rows(X, y, reference.outputs)
    if even:
        fits = run.classes is None
        weights = (
            reference.fit(X, y, problem.time)
            if fits
            else reference.classify(rows, problem.loss, problem.time)
        )
        figures = {"weights": np.linalg.norm(ours - weights) / np.linalg.norm(weights)}
    else:
        figures = scaled_figures(run, problem, start, rows)
    return {name: value for name, value in figures.items() if not value <= 3e-5}


def scaled_figures(run, problem, start, rows):
    """What holds late in a flow whatever the scales of the columns, where SciPy cannot follow."""
    X, y = problem.X * problem.scales, problem.y
    if run.classes is None:
        figures = {
            "outputs": np.abs(run.predict(X) - rows @ np.linalg.lstsq(rows, y, 1e-10)[0]).max()
        }
        if run.net.degree == 1:  # it never moves along the dependence of the columns
            unseen = np.r_[1, -1, np.zeros(X.shape[1] - 3), -1] / problem.scales
            move = run.predictor - run.net.predictor(start)
            figures["drift"] = abs(unseen @ move) / np.linalg.norm(unseen) / np.linalg.norm(move)
        return figures
    plain = ib.FullyConnected(1, outputs=getattr(run.net, "outputs", 1))
    reference = Reference(plain, [0 * layer for layer in plain.init(X.shape[1])])
    best = rows @ reference.predictor(reference.classify(rows, problem.loss, SWITCH))
    margins, free = rows @ (run.predictor * problem.scales).ravel(), separable_rows(rows)
    # The least of the others is the log of the time, plus that of the gain, which scales bound.
    lag = abs(margins[free].min() - np.log(problem.time)) if free.any() else 0
    # The claim is about the weights. This is what a thousandth of tol in them does to a margin.
    slack = 1e-9 * np.linalg.norm(run.predictor) * np.linalg.norm(X, axis=1).max()
    miss = np.abs(margins - best)[~free].max(initial=0)
    return {"overlap": miss - slack, "lag": lag - 50}


def verdict_faults(result, X, y, covered):
    """For two ReLU layers, on the examples that count."""
    text, solution = str(result), result.solution
    false = {
        "words": ("Shown:" in text) != result.converged,
        "forecast": not covered and (result.converged or "Forecast" in text),
        "separation": ("does not separate" in text) != (result.run.margin <= 0),
    }
    if result.converged:
        first, second = solution.weights
        rows = np.c_[X, np.ones(len(X))][:, : len(first)]
        margins = y * (np.maximum(rows @ first, 0) @ second)
        cost = np.linalg.norm(first, axis=0) @ np.abs(second)
        false["margin"] = abs(margins.min() - 1) > 1e-9
        false["cost"] = abs(cost / solution.value - 1) > 1e-9
        # It is stationary if no network with its patterns, on the examples of each neuron's own
        # class, costs less.
        inputs = rows @ first
        false["stationary"] = least_cost(rows, y, inputs > 0, np.sign(second)) < cost * (1 - 1e-4)
        if solution.lower_bound:  # any network refutes a bound above its cost
            more = rows @ np.random.default_rng(0).standard_normal((len(first), 2000))
            on = np.unique(np.c_[inputs, more] > 0, axis=1)
            signs = np.repeat([1, -1], on.shape[1])
            rival = least_cost(rows, y, np.tile(on, 2), signs)
            false["bound"] = rival < solution.lower_bound * (1 - 1e-5)
            false["optimum"] = "It is the global" in text and rival < cost * (1 - 1e-5)
    return [name for name, found in false.items() if found]


def decay_faults(result, X, y, counts, loss, decay):
    """For two ReLU layers with weight decay, which need not separate the classes."""
    false = {"words": ("Shown:" in str(result)) != result.converged}
    if result.converged:
        first, second = result.solution.weights
        rows = np.c_[X, np.ones(len(X))][:, : len(first)]
        losses = {"exponential": cp.exp, "logistic": cp.logistic}[loss]
        total = counts @ losses(-y * (np.maximum(rows @ first, 0) @ second)).value
        cost = (np.sum(first**2) + second @ second) / 2
        false["loss"] = abs(total / result.solution.loss - 1) > 1e-9
        false["cost"] = abs(cost - result.solution.value) > 1e-9 * cost
        if (alive := second**2 > 1e-9).any():  # a neuron of zeros is stationary as it is
            margins, norms = with_patterns(
                rows, y, rows @ first[:, alive] > 0, np.sign(second[alive])
            )
            least = solved(counts @ losses(-margins) + decay * norms)
            false["stationary"] = least < (total + decay * cost) * (1 - 1e-5)
    return [name for name, found in false.items() if found]


def least_cost(rows, y, on, signs):
    margins, cost = with_patterns(rows, y, on, signs)
    return solved(cost, margins >= 1)


def with_patterns(rows, y, on, signs):
    """Margins and cost, for neurons of these signs that count as `on` or off where they help."""
    vectors, helps = cp.Variable((rows.shape[1], len(signs))), y[:, None] == signs
    gains = cp.multiply(helps & on, rows @ vectors) - cp.multiply(~helps, cp.pos(rows @ vectors))
    return cp.sum(gains, axis=1), cp.sum(cp.norm(vectors, 2, axis=0))


def solved(cost, *constraints):
    with warnings.catch_warnings(action="ignore"):
        return cp.Problem(cp.Minimize(cost), list(constraints)).solve("CLARABEL")
