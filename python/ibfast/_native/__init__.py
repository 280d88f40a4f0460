"""Picks and loads the extension module for this CPU."""

import importlib.util
import os
from typing import TYPE_CHECKING

from ibfast._native import _cpu

targets = [name for name in _cpu.targets() if importlib.util.find_spec(f"{__name__}._{name}")]
if not targets:
    raise ImportError("ibfast was built for another CPU; build it again with: make TARGETS=all")
target = os.environ.get("IBFAST_SIMD") or targets[-1]
if target not in targets:
    raise ImportError(
        f"IBFAST_SIMD is {target!r}; expected one that was built and that this CPU runs: "
        + ", ".join(targets)
    )

if TYPE_CHECKING:
    from ibfast._native import _baseline as core
else:
    core = importlib.import_module(f"ibfast._native._{target}")

__all__ = ["core", "target", "targets"]
