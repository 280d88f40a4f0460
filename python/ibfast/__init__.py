"""Which solution does the optimiser pick? Train linear networks, and check their limit."""

import importlib
from typing import TYPE_CHECKING, Any

from ibfast import _native
from ibfast._base import threads as _threads
from ibfast._base.errors import ConvergenceWarning, DivergenceError
from ibfast._base.version import __version__
from ibfast.kernels import circular_conv, circular_conv_backward

if TYPE_CHECKING:
    from ibfast import datasets, plot
    from ibfast._load import load
    from ibfast.networks import Convolutional, Diagonal, FullyConnected, Network
    from ibfast.training import GD, Run, train

__all__ = [
    "GD",
    "ConvergenceWarning",
    "Convolutional",
    "Diagonal",
    "DivergenceError",
    "FullyConnected",
    "Network",
    "Run",
    "__version__",
    "circular_conv",
    "circular_conv_backward",
    "datasets",
    "info",
    "load",
    "plot",
    "train",
]

# These load on first use, which keeps `import ibfast` about as quick as `import numpy`.
_SUBMODULES = ("datasets", "plot")
_HOMES = {
    "_load": ("load",),
    "networks": ("Convolutional", "Diagonal", "FullyConnected", "Network"),
    "training": ("GD", "Run", "train"),
}


def info() -> dict[str, Any]:
    """Return the `version`, the `simd` target in use, and the default number of `threads`.

    Examples
    --------
    >>> sorted(ib.info())
    ['simd', 'threads', 'version']
    """
    threads = _threads.resolve_threads(None)
    return {"version": __version__, "simd": _native.target, "threads": threads}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"ibfast.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"ibfast.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'ibfast' has no attribute {name!r}")
