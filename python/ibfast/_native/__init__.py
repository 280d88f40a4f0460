"""Picks and loads the extension module for this CPU."""

import importlib
import os
from typing import TYPE_CHECKING

from ibfast._native import _cpu

targets = _cpu.targets()
target = os.environ.get("IBFAST_SIMD") or targets[-1]
if target not in targets:
    raise ImportError(
        f"IBFAST_SIMD is {target!r}; expected one that this CPU runs: {', '.join(targets)}"
    )

if TYPE_CHECKING:
    from ibfast._native import _baseline as core
else:
    core = importlib.import_module(f"ibfast._native._{target}")

__all__ = ["core", "target", "targets"]
