"""Classes that overlap and weight decay, beside HiGHS, cvxpy, liblinear and skglm.

Our time is that of `compare` on a run of no steps, which solves the problem and checks the answer.
"""

import time

import cvxpy as cp
import numpy as np
import pytest
from helpers import penalised_by
from scipy import sparse, special
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

import ibfast as ib
from ibfast._bench.solving import clarabel_options, loosest

TABLE, WHOLE = "Overlap and decay", "The same, with the flow to its limit"
DECAY = 1.0


def signed(X, y):
    return X * np.where(y == y.max(), 1.0, -1.0).reshape(-1, *[1] * (X.ndim - 1))


def solver(net, X, y, decay=0.0):
    run = ib.train(net, X, y, loss="logistic", optimizer=ib.GD(weight_decay=decay), steps=0)
    assert ib.compare(net, X, y, run=run).solution.converged
    return lambda: ib.compare(net, X, y, run=run).solution


def report_whole(report, row, net, X, y, **options):
    start = time.perf_counter()
    assert ib.compare(net, X, y, loss="logistic", **options).converged
    report(WHOLE, row, f"{time.perf_counter() - start:.2f} s")


def partly_separable(count=3000, size=100):
    """Half of the examples have noisy labels, and lie in a subspace of half the dimensions."""
    random = np.random.default_rng(0)
    X = random.standard_normal((count, size))
    X[: count // 2, size // 2 :] = 0
    noisy = X[:, : size // 2].sum(axis=1) / 5 + random.logistic(size=count)
    y = np.where(np.arange(count) < count // 2, noisy, X[:, size // 2 :].sum(axis=1)) > 0
    return X @ np.linalg.qr(random.standard_normal((size, size)))[0], y.astype(int)


def test_ray(race, report):
    X, y = partly_separable()
    rows, net = signed(X, y), ib.FullyConnected(1)
    count, size = rows.shape

    def with_peers():
        # Each slack is at most 1 and at most its margin, so it is 1 wherever that can be positive.
        costs = np.r_[np.zeros(size), -np.ones(count)]
        bounds = [(None, None)] * size + [(0, 1)] * count
        slacks = sparse.hstack([sparse.csc_array(-rows), sparse.eye_array(count)])
        overlap = linprog(costs, slacks, np.zeros(count), bounds=bounds).x[size:] < 0.5
        # In the axes of the span and of the rest, neither program needs an equality.
        _, values, axes = np.linalg.svd(rows[overlap], full_matrices=False)
        span, rest = np.split(axes, [(values > 1e-9 * values[0]).sum()])
        offset, direction = cp.Variable(len(span)), cp.Variable(len(rest))
        loss = cp.sum(cp.logistic(-(rows[overlap] @ span.T) @ offset))
        margins = (rows[~overlap] @ rest.T) @ direction
        square = cp.Problem(cp.Minimize(cp.sum_squares(direction)), [margins >= 1]).solve(
            "CLARABEL"
        )
        return [(~overlap).sum(), cp.Problem(cp.Minimize(loss)).solve("CLARABEL"), square**0.5]

    ours, row = solver(net, X, y), "Ray, 3,000 x 100"
    assert with_peers() == pytest.approx([ours().separable.sum(), ours().loss, ours().value])
    race(TABLE, row, ours, {"HiGHS, Clarabel": with_peers}, target=5, rounds=3, warm=True)
    report_whole(report, row, net, X, y)


def test_fourier_lasso(race, report, dataset):
    X, y = dataset("mnist", [0, 1], 1000)

    def with_cvxpy(tol):
        """On a working set of frequencies, as an expert would."""
        spectra = np.fft.rfft2(signed(X, y), norm="ortho")
        counts = np.resize(np.where(2 * np.arange(15) % 28 == 0, 1.0, 2.0), 28 * 15)
        rows, chosen, margins = spectra.reshape(len(X), -1), np.zeros(0, int), np.zeros(len(X))
        penalty = 0
        while True:
            demands = abs(special.expit(-margins) @ rows) / DECAY
            demands[chosen] = 0
            if not (count := min((demands > 1).sum(), 30)):
                return np.logaddexp(0, -margins).sum() + DECAY * penalty
            chosen = np.append(chosen, np.argsort(-demands)[:count])
            part, parts = rows[:, chosen] * counts[chosen], cp.Variable((2, len(chosen)))
            outputs = part.real @ parts[0] + part.imag @ parts[1]
            total = cp.sum(cp.logistic(-outputs)) + DECAY * counts[chosen] @ cp.norm(parts, 2, 0)
            cp.Problem(cp.Minimize(total)).solve("CLARABEL", **clarabel_options(tol))
            margins, penalty = outputs.value, counts[chosen] @ np.hypot(*parts.value)

    ours, row = solver(ib.Convolutional(2), X, y, DECAY), "Fourier lasso, 1,000 images"
    peer = loosest(with_cvxpy, ours().value)
    assert peer() == pytest.approx(ours().value)
    race(TABLE, row, ours, {"Clarabel": peer}, target=30, rounds=3)
    report_whole(report, row, ib.Convolutional(2), X, y, weight_decay=DECAY)


@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
def test_l1_logistic(race, report, dataset):
    from skglm import SparseLogisticRegression

    X, y = dataset("mnist", [0, 1], 1000)
    X, row = X.reshape(len(X), -1), "l1 logistic, 1,000 images"
    ours, rows, columns = solver(ib.Diagonal(2), X, y, DECAY), signed(X, y), np.asfortranarray(X)
    least = ours().value

    def tuned(fit):
        """At the loosest tolerance that gets within 1e-6."""
        for tol in 10.0 ** -np.arange(1, 12, 0.5):
            beta = fit(tol).coef_.ravel()
            if np.logaddexp(0, -rows @ beta).sum() + DECAY * abs(beta).sum() < least * (1 + 1e-6):
                return lambda: fit(tol)
        pytest.fail("the peer never reached our value")

    def liblinear(tol):
        options = {"solver": "liblinear", "fit_intercept": False, "random_state": 0}
        options |= penalised_by(1)
        return LogisticRegression(tol=tol, **options).fit(X, y, sample_weight=1 / DECAY)

    def skglm(tol):
        return SparseLogisticRegression(DECAY / len(X), tol=tol, fit_intercept=False).fit(
            columns, y
        )

    race(TABLE, row, ours, {"liblinear": tuned(liblinear), "skglm": tuned(skglm)}, target=1)
    report_whole(report, row, ib.Diagonal(2), X, y, weight_decay=DECAY)
