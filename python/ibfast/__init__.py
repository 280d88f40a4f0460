"""Which solution does the optimiser pick? Train networks, and check their limit."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ibfast import _native
from ibfast._util import threads as _threads
from ibfast._util.errors import ConvergenceWarning, DivergenceError, NotSeparableError
from ibfast._util.version import __version__
from ibfast.kernels import (
    circular_conv,
    circular_conv_backward,
    conv_layer,
    conv_layer_backward,
    sgld_step,
)

if TYPE_CHECKING:
    from ibfast import ccnn, datasets, groups, langevin, plot
    from ibfast import torch as torch
    from ibfast._comparison import Comparison, compare
    from ibfast._flow import flow
    from ibfast._load import load
    from ibfast._optimizers import GD, SAM, Adam, AdamW, Mirror, Muon, Optimizer, Steepest
    from ibfast._problem.entries import entries
    from ibfast._problem.own_loss import Loss
    from ibfast.networks import (
        MLP,
        ConvNet,
        Convolutional,
        Diagonal,
        FullyConnected,
        GroupConvolutional,
        MatrixFactorization,
        Model,
        Network,
        weight_stationarity,
    )
    from ibfast.solvers import (
        Certificate,
        FourierLp,
        GroupSchatten,
        Hyperbolic,
        KernelNorm,
        Lp,
        Schatten,
        Solution,
        VariationNorm,
        interpolate,
        max_margin,
        regularization_path,
        stationarity,
    )
    from ibfast.sweeps import sweep
    from ibfast.training import Run, sharpness, train, train_many

__all__ = [
    "GD",
    "MLP",
    "SAM",
    "Adam",
    "AdamW",
    "Certificate",
    "Comparison",
    "ConvNet",
    "ConvergenceWarning",
    "Convolutional",
    "Diagonal",
    "DivergenceError",
    "FourierLp",
    "FullyConnected",
    "GroupConvolutional",
    "GroupSchatten",
    "Hyperbolic",
    "KernelNorm",
    "Loss",
    "Lp",
    "MatrixFactorization",
    "Mirror",
    "Model",
    "Muon",
    "Network",
    "NotSeparableError",
    "Optimizer",
    "Run",
    "Schatten",
    "Solution",
    "Steepest",
    "VariationNorm",
    "__version__",
    "ccnn",
    "circular_conv",
    "circular_conv_backward",
    "compare",
    "conv_layer",
    "conv_layer_backward",
    "datasets",
    "entries",
    "flow",
    "groups",
    "info",
    "interpolate",
    "langevin",
    "load",
    "max_margin",
    "plot",
    "regularization_path",
    "sgld_step",
    "sharpness",
    "stationarity",
    "sweep",
    "train",
    "train_many",
    "weight_stationarity",
]

# These load on first use, which keeps `import ibfast` about as quick as `import numpy`.
_SUBMODULES = (
    "ccnn",
    "datasets",
    "groups",
    "langevin",
    "plot",
    "torch",
)  # the last is an extra, and so not in __all__
_HOMES = {
    "_comparison": ("Comparison", "compare"),
    "_flow": ("flow",),
    "_load": ("load",),
    "_optimizers": ("GD", "SAM", "Adam", "AdamW", "Mirror", "Muon", "Optimizer", "Steepest"),
    "_problem.entries": ("entries",),
    "_problem.own_loss": ("Loss",),
    "networks": (
        "MLP",
        "ConvNet",
        "Convolutional",
        "Diagonal",
        "FullyConnected",
        "GroupConvolutional",
        "MatrixFactorization",
        "Model",
        "Network",
        "weight_stationarity",
    ),
    "solvers": (
        "Certificate",
        "FourierLp",
        "GroupSchatten",
        "Hyperbolic",
        "KernelNorm",
        "Lp",
        "Schatten",
        "Solution",
        "VariationNorm",
        "interpolate",
        "max_margin",
        "regularization_path",
        "stationarity",
    ),
    "sweeps": ("sweep",),
    "training": ("Run", "sharpness", "train", "train_many"),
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
