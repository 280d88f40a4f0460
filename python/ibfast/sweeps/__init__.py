"""Runs a function over a grid, on local cores or a cluster, and keeps what has finished."""

from typing import TYPE_CHECKING, Any

from ibfast._util.grids import Grid, Point, expand
from ibfast.sweeps._outcome import Deferred
from ibfast.sweeps._work import Batching

__all__ = ["Batching", "Deferred", "Grid", "Point", "expand", "sweep"]

if TYPE_CHECKING:
    from ibfast.sweeps._sweep import sweep
else:

    def __getattr__(name: str) -> Any:
        """Every worker imports this package, and needs nothing of what hands out the work."""
        if name != "sweep":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ibfast.sweeps._sweep import sweep

        return sweep
