"""The solvers and the flow, beside cvxpy, liblinear, HiGHS and plain stepping."""

import time

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csc_array, hstack
from sklearn.svm import LinearSVC

import ibfast as ib

TABLE = "Solvers and flow"


def signed(X, y):
    return X * np.where(y == y.max(), 1.0, -1.0).reshape(-1, *[1] * (X.ndim - 1))


def half_spectrum(X):
    """The rows' spectra, and how often each bin counts."""
    spectra = np.fft.rfft2(X, norm="ortho")
    counts = np.where(2 * np.arange(spectra.shape[-1]) % X.shape[-1] == 0, 1.0, 2.0)
    return spectra.reshape(len(X), -1), np.broadcast_to(counts, spectra.shape[1:]).ravel()


def checked(peer, value):
    """The peer, held to our value. Its own tolerance is the loosest that gets within 1e-6."""

    def run():
        assert peer() == pytest.approx(value, rel=1e-6)

    return run


@pytest.mark.parametrize(
    ("count", "target"), [(1000, 20), pytest.param(12_665, 50, marks=pytest.mark.long)]
)
def test_fourier_l1(race, dataset, count, target):
    X, y = dataset("mnist", [0, 1], count)

    def with_cvxpy():
        rows, counts = half_spectrum(signed(X, y))
        parts = cp.Variable((2, len(counts)))
        margins = (rows.real * counts) @ parts[0] + (rows.imag * counts) @ parts[1]
        problem = cp.Problem(cp.Minimize(counts @ cp.norm(parts, 2, axis=0)), [margins >= 1])
        return problem.solve("CLARABEL")

    def ours():
        return ib.max_margin(X, y, ib.FourierLp(1)).value

    peers = {"Clarabel": checked(with_cvxpy, ours())}
    race(TABLE, f"Fourier l1, {count:,} images", ours, peers, target=target, rounds=1, warm=True)


def test_l2(race, dataset):
    X, y = dataset("mnist", [0, 1], 1000)
    flat, rows = X.reshape(len(X), -1), signed(X, y).reshape(len(X), -1)

    def with_liblinear():
        svm = LinearSVC(C=1e3, loss="hinge", fit_intercept=False, tol=1e-6, random_state=0)
        beta = svm.fit(flat, y).coef_[0]
        return np.linalg.norm(beta) / (rows @ beta).min()

    def ours():
        return ib.max_margin(X, y, ib.Lp(2)).value

    race(TABLE, "l2, 1,000 images", ours, {"liblinear": checked(with_liblinear, ours())}, target=1)


def test_l1(race, dataset):
    X, y = dataset("mnist", [0, 1], 1000)
    rows = csc_array(signed(X, y).reshape(len(X), -1))

    def primal():
        return linprog(np.ones(2 * 784), hstack([-rows, rows]), -np.ones(len(X))).fun

    def dual():
        return -linprog(-np.ones(len(X)), hstack([-rows, rows]).T, np.ones(2 * 784)).fun

    def ours():
        return ib.max_margin(X, y, ib.Lp(1)).value

    peers = {"HiGHS": checked(primal, ours()), "HiGHS, dual": checked(dual, ours())}
    race(TABLE, "l1, 1,000 images", ours, peers, target=1, rounds=5)


def test_flow(race, dataset):
    X, y = dataset("mnist", [0, 1], 128)
    net = ib.Convolutional(2)
    spectra, counts = half_spectrum(signed(X, y))
    rows = spectra.view(float)

    def with_numpy():
        a, b = (np.fft.rfft2(layer, norm="ortho").ravel() for layer in net.init((28, 28)))
        for _ in range(100_000):
            margins = rows @ (a * b * counts).view(float)
            shares = np.exp(margins.min() - margins)
            pull = ((shares * (1e-4 / shares.sum())) @ rows).view(complex)
            a, b = a + pull * b.conj(), b + pull * a.conj()

    assert ib.compare(net, X, y).converged
    peers = {"100,000 steps": with_numpy}
    race(TABLE, "Flow, depth 2, 128 images", lambda: ib.flow(net, X, y), peers, target=1, rounds=3)


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["gaussian", "gunpoint", "ecg200", "mnist01_jagadeesan", "demo", "sonar"]
)
@pytest.mark.parametrize("kind", [ib.FullyConnected, ib.Diagonal, ib.Convolutional])
@pytest.mark.filterwarnings("ignore::ibfast.ConvergenceWarning")
def test_limits(report, dataset, name, kind):
    made = {"gaussian": ib.datasets.make_separable, "demo": ib.datasets.demo}
    X, y = made[name]() if name in made else dataset(name)
    results, slowest = [], 0
    for depth in range(1, 5) if kind is ib.FullyConnected else range(2, 6):
        for init in (1e-4, 1e-2, 1, 10) if name == "gaussian" else (0.1,):
            start = time.perf_counter()
            results.append(ib.compare(kind(depth), X, y, init=init))
            slowest = max(slowest, time.perf_counter() - start)
    assert all(one.certificate.residual < 1e-6 for one in results if one.run.converged)
    reached = [one.certificate.residual for one in results if one.converged]
    text = f"{len(reached)} of {len(results)}, residual {max(reached):.1e}, {slowest:.1f} s"
    report(
        "Limits reached, the worst residual and the longest time", f"{name}, {kind.__name__}", text
    )


@pytest.mark.parametrize(
    ("name", "penalty", "value"),
    [
        ("mnist01_jagadeesan", ib.Lp(2), 9.3166465 / 56),
        ("mnist01_jagadeesan", ib.FourierLp(1), 2.09571 / 2),
        ("mnist01_jagadeesan", ib.KernelNorm(3), 4.113654 / 2),
        ("mnist01_jagadeesan", ib.KernelNorm(8), 2.933629 / 2),
        ("gunpoint", ib.FourierLp(1), 19.03907),
        ("ecg200", ib.FourierLp(1), 41.04046),
        ("sonar", ib.FourierLp(1), 142136.8),
    ],
)
def test_known_values(dataset, name, penalty, value):
    assert ib.max_margin(*dataset(name), penalty).value == pytest.approx(value, rel=3e-6)
