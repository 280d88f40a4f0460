"""Penalties, convex solvers and certificates."""

from ibfast.solvers._max_margin import max_margin
from ibfast.solvers._path import regularization_path
from ibfast.solvers._power import FourierLp, Lp
from ibfast.solvers._results import Certificate, Solution
from ibfast.solvers._stationarity import stationarity

__all__ = [
    "Certificate",
    "FourierLp",
    "Lp",
    "Solution",
    "max_margin",
    "regularization_path",
    "stationarity",
]
