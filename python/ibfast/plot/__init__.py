"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes unshown.

The names outside `__all__` are for the command line, and are not public.
"""

from ibfast.plot._boundary import boundary
from ibfast.plot._chains import chains
from ibfast.plot._convergence import convergence, history
from ibfast.plot._filters import filters
from ibfast.plot._pages import write_filters as write_filters
from ibfast.plot._pages import write_predictors as write_predictors
from ibfast.plot._pages import write_ratios as write_ratios
from ibfast.plot._predictors import neuron_spectra, predictor, spectrum
from ibfast.plot._structure import blocks, singular_values
from ibfast.plot._sweep import sweep

__all__ = [
    "blocks",
    "boundary",
    "chains",
    "convergence",
    "filters",
    "history",
    "neuron_spectra",
    "predictor",
    "singular_values",
    "spectrum",
    "sweep",
]
