"""How many threads a call may use."""

import os

from ibfast._util.checks import integer
from ibfast._util.limits import usable_cores as usable_cores

_MOST = 1024


def resolve_threads(threads: int | None) -> int:
    """Return `threads`, or else what the environment asks for, or else the usable cores."""
    if threads is not None:
        return min(integer("threads", threads, least=1), _MOST)
    if own := os.environ.get("IBFAST_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"IBFAST_NUM_THREADS is {own!r}; expected a positive integer")
        return min(int(own), _MOST)
    # OpenMP allows a list, one count per level of nesting, and ignores a value it cannot use.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if shared.isdecimal() and int(shared) > 0:
        return min(int(shared), _MOST)
    return usable_cores()
