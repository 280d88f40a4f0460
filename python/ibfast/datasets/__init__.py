"""Data files, generated data, and the demo's images."""

from ibfast.datasets._demo import demo
from ibfast.datasets._generators import make_fourier_sparse, make_massart, make_separable
from ibfast.datasets._load import load

__all__ = ["demo", "load", "make_fourier_sparse", "make_massart", "make_separable"]
