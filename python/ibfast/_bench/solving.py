"""The solvers, beside cvxpy, liblinear and HiGHS.

ibfast solves to a gap of 1e-8. A peer's tolerance is the loosest that gets within 1e-6 of that.
"""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse

from ibfast import solvers
from ibfast._bench._race import Work, Workload, require_axes, sizes
from ibfast._util.checks import Shape
from ibfast.datasets import make_separable

_TABLE, _TOL = "Solvers", 1e-6


def generated(workload: Callable[[Any, Any], Workload]) -> Callable[[Shape], Workload]:
    @functools.wraps(workload)
    def build(shape: Shape) -> Workload:
        require_axes(shape, 2, 3)
        return workload(*make_separable(shape[0], shape[1:]))

    return build


def _signed(X: Any, y: Any) -> Any:
    return X.reshape(len(X), -1) * np.where(y == y.max(), 1.0, -1.0)[:, None]


def _margin(name: str, X: Any, y: Any, penalty: Any, peers: Any, **options: Any) -> Workload:
    return Workload(
        _TABLE,
        f"{name} margin, {sizes(X.shape)}",
        lambda: solvers.max_margin(X, y, penalty).value,
        peers,
        functools.partial(math.isclose, rel_tol=_TOL),
        options,
    )


def fourier_l1(X: Any, y: Any) -> Workload:
    def with_cvxpy() -> Work:
        import cvxpy as cp

        def solve() -> Any:
            spectra = np.fft.rfftn(
                _signed(X, y).reshape(X.shape), axes=range(1, X.ndim), norm="ortho"
            )
            counts = np.where(2 * np.arange(spectra.shape[-1]) % X.shape[-1] == 0, 1.0, 2.0)
            rows = (spectra * counts).reshape(len(X), -1)
            parts = cp.Variable((2, rows.shape[1]))
            cost = np.resize(counts, rows.shape[1]) @ cp.norm(parts, 2, axis=0)
            margins = rows.real @ parts[0] + rows.imag @ parts[1]
            with warnings.catch_warnings(action="ignore"):  # its accuracy is checked anyway
                return cp.Problem(cp.Minimize(cost), [margins >= 1]).solve("CLARABEL")

        return solve

    return _margin(
        "Fourier l1", X, y, solvers.FourierLp(1), {"Clarabel": with_cvxpy}, rounds=1, warm=True
    )


def l2(X: Any, y: Any) -> Workload:
    from sklearn.svm import LinearSVC

    flat, rows = X.reshape(len(X), -1), _signed(X, y)

    def solve(tol: float) -> Any:
        svm = LinearSVC(C=1e3, loss="hinge", fit_intercept=False, tol=tol, max_iter=10**6)
        beta = svm.set_params(random_state=0).fit(flat, y).coef_[0]
        return np.linalg.norm(beta) / (rows @ beta).min()

    def with_liblinear() -> Work:
        value = solvers.max_margin(X, y, solvers.Lp(2)).value
        enough = (tol for tol in (1e-5, 3e-6, 1e-6) if abs(solve(tol) / value - 1) <= _TOL)
        return functools.partial(solve, next(enough, 1e-7))

    return _margin("l2", X, y, solvers.Lp(2), {"liblinear": with_liblinear})


def l1(X: Any, y: Any) -> Workload:
    rows = sparse.csc_array(_signed(X, y))
    both = sparse.hstack([-rows, rows])
    costs, ones = np.ones(both.shape[1]), np.ones(len(X))
    peers = {
        "HiGHS": lambda: lambda: optimize.linprog(costs, both, -ones).fun,
        "HiGHS, dual": lambda: lambda: -optimize.linprog(-ones, both.T, costs).fun,
    }
    return _margin("l1", X, y, solvers.Lp(1), peers, rounds=5)
