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
_TOLERANCES = 1e-5, 3e-6, 1e-6, 1e-7
_BATCH = 50  # rows that join a working set at a time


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


def loosest(solve: Callable[[float], float], value: float) -> Work:
    """The peer, at the loosest tolerance at which it finds this value."""
    enough = (tol for tol in _TOLERANCES if abs(solve(tol) / value - 1) <= _TOL)
    return functools.partial(solve, next(enough, 1e-8))


def on_working_set(solve: Callable[[Any], tuple[float, Any]], margins: Any, active: int) -> float:
    """Give a peer few rows, and add the violated ones, unless many are known to be `active`.

    `solve` takes some rows to its value and all rows' margins. `margins` are a first guess.
    """
    chosen = np.argsort(margins)[: _BATCH if 4 * active < len(margins) else None]
    while True:
        with warnings.catch_warnings(action="ignore"):  # its accuracy is checked anyway
            value, margins = solve(chosen)
        violated = np.flatnonzero(margins < margins[chosen].min() * (1 - _TOL / 10))
        if not len(violated):
            return value / float(margins.min())
        chosen = np.append(chosen, violated[np.argsort(margins[violated])[:_BATCH]])


def fourier_l1(X: Any, y: Any) -> Workload:
    def with_cvxpy() -> Work:
        import cvxpy as cp

        def solve(tol: float) -> float:
            signed = _signed(X, y)
            spectra = np.fft.rfftn(signed.reshape(X.shape), axes=range(1, X.ndim), norm="ortho")
            counts = np.where(2 * np.arange(spectra.shape[-1]) % X.shape[-1] == 0, 1.0, 2.0)
            rows = (spectra * counts).reshape(len(X), -1).view(float)
            beta = cp.Variable(rows.shape[1])
            moduli = cp.norm(cp.reshape(beta, (2, -1), order="F"), 2, axis=0)
            cost = cp.Minimize(np.resize(counts, moduli.size) @ moduli)

            def on(chosen: Any) -> tuple[float, Any]:
                problem = cp.Problem(cost, [rows[chosen] @ beta >= 1])
                return problem.solve("CLARABEL", **clarabel_options(tol)), rows @ beta.value

            return on_working_set(on, signed @ signed.sum(axis=0), len(found.support))

        found = solvers.max_margin(X, y, solvers.FourierLp(1))
        return loosest(solve, found.value)

    return _margin(
        "Fourier l1", X, y, solvers.FourierLp(1), {"Clarabel": with_cvxpy}, rounds=1, warm=True
    )


def clarabel_options(tol: float) -> dict[str, float]:
    return dict.fromkeys(("tol_gap_rel", "tol_gap_abs", "tol_feas"), tol)


def l2(X: Any, y: Any) -> Workload:
    from sklearn.svm import LinearSVC

    flat, rows = X.reshape(len(X), -1), _signed(X, y)

    def solve(tol: float) -> Any:
        svm = LinearSVC(C=1e3, loss="hinge", fit_intercept=False, tol=tol, max_iter=10**6)
        beta = svm.set_params(random_state=0).fit(flat, y).coef_[0]
        return np.linalg.norm(beta) / (rows @ beta).min()

    def with_liblinear() -> Work:
        return loosest(solve, solvers.max_margin(X, y, solvers.Lp(2)).value)

    return _margin("l2", X, y, solvers.Lp(2), {"liblinear": with_liblinear})


def l1(X: Any, y: Any) -> Workload:
    rows = sparse.csc_array(_signed(X, y))
    both: Any = sparse.hstack([-rows, rows])
    costs, ones = np.ones(both.shape[1]), np.ones(len(X))

    def primal() -> Work:
        by_row, active = both.tocsr(), len(solvers.max_margin(X, y, solvers.Lp(1)).support)

        def on(chosen: Any) -> tuple[float, Any]:
            found: Any = optimize.linprog(costs, by_row[chosen], -ones[chosen])
            return found.fun, -(by_row @ found.x)

        return lambda: on_working_set(on, rows @ rows.sum(axis=0), active)

    peers = {
        "HiGHS": primal,
        "HiGHS, dual": lambda: lambda: -optimize.linprog(-ones, both.T, costs)["fun"],
    }
    return _margin("l1", X, y, solvers.Lp(1), peers, rounds=5)
