"""What this installation runs on."""

from typing import Any

from ibfast import _native
from ibfast._util.threads import resolve_threads
from ibfast._util.version import __version__


def info() -> dict[str, Any]:
    """Return the `version`, the `simd` target in use, and the default number of `threads`.

    Examples
    --------
    >>> sorted(ib.info())
    ['simd', 'threads', 'version']
    """
    threads = resolve_threads(None)
    return {"version": __version__, "simd": _native.target, "threads": threads}
