"""Penalties, convex solvers and certificates."""

from ibfast.solvers._checker.limit import limit_residual, weight_residual, within_rounding
from ibfast.solvers._checker.linear import Checker
from ibfast.solvers._checker.risk import Decay, checker_of, decay_residual, excess, judge_decay
from ibfast.solvers._decay import least_with_decay
from ibfast.solvers._geometry import Estimate, Geometry, plain_basis
from ibfast.solvers._interpolate import best_fits, interpolate, least_penalty
from ibfast.solvers._max_margin import max_margin, solve
from ibfast.solvers._methods.fit import fit_multipliers
from ibfast.solvers._methods.least_squares import LeastSquares
from ibfast.solvers._path import regularization_path
from ibfast.solvers._penalties.group import GroupSchatten
from ibfast.solvers._penalties.hyperbolic import Hyperbolic
from ibfast.solvers._penalties.kernel_norm import KernelNorm
from ibfast.solvers._penalties.penalty import Penalty, checked_penalty
from ibfast.solvers._penalties.power import FourierLp, Lp
from ibfast.solvers._penalties.schatten import Schatten
from ibfast.solvers._penalties.variation import VariationNorm
from ibfast.solvers._problem import MarginProblem
from ibfast.solvers._ray import Overlap, overlap_proof
from ibfast.solvers._results import Certificate, Solution
from ibfast.solvers._stationarity import certify, stationarity
from ibfast.solvers._two_layers import TwoLayers
from ibfast.solvers._verdict import solving

__all__ = [
    "Certificate",
    "Checker",
    "Decay",
    "Estimate",
    "FourierLp",
    "Geometry",
    "GroupSchatten",
    "Hyperbolic",
    "KernelNorm",
    "LeastSquares",
    "Lp",
    "MarginProblem",
    "Overlap",
    "Penalty",
    "Schatten",
    "Solution",
    "TwoLayers",
    "VariationNorm",
    "best_fits",
    "certify",
    "checked_penalty",
    "checker_of",
    "decay_residual",
    "excess",
    "fit_multipliers",
    "interpolate",
    "judge_decay",
    "least_penalty",
    "least_with_decay",
    "limit_residual",
    "max_margin",
    "overlap_proof",
    "plain_basis",
    "regularization_path",
    "solve",
    "solving",
    "stationarity",
    "weight_residual",
    "within_rounding",
]
