"""Penalties, convex solvers and certificates."""

from ibfast.solvers._hyperbolic import Hyperbolic
from ibfast.solvers._interpolate import interpolate
from ibfast.solvers._kernel_norm import KernelNorm
from ibfast.solvers._max_margin import max_margin
from ibfast.solvers._path import regularization_path
from ibfast.solvers._power import FourierLp, Lp
from ibfast.solvers._results import Certificate, Solution
from ibfast.solvers._schatten import Schatten
from ibfast.solvers._stationarity import stationarity

__all__ = [
    "Certificate",
    "FourierLp",
    "Hyperbolic",
    "KernelNorm",
    "Lp",
    "Schatten",
    "Solution",
    "interpolate",
    "max_margin",
    "regularization_path",
    "stationarity",
]
