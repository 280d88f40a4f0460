"""Runs a function over a grid, on local cores or a cluster, and keeps what has finished.

Every worker imports this package, so pandas, pyarrow, loky and Dask load only where they are used.
"""

from ibfast.sweeps._grid import Grid, Point, expand
from ibfast.sweeps._sweep import sweep

__all__ = ["Grid", "Point", "expand", "sweep"]
