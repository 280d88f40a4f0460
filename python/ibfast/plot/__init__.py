"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes unshown."""

from ibfast.plot._chains import chains
from ibfast.plot._convergence import convergence
from ibfast.plot._filters import filters
from ibfast.plot._predictors import predictor, spectrum

__all__ = ["chains", "convergence", "filters", "predictor", "spectrum"]
