"""Brings the exceptions of `Compiled` functions back to the caller.

An exception cannot cross a C function, so ctypes, cffi, Numba and Cython hand it to
`sys.unraisablehook` and return some number. The hook runs on the thread of the call, so the native
loop can take the exception from there, and throw it as soon as the function has returned.
"""

from __future__ import annotations

import sys
import threading

from ibfast._native import core


class _Reraising:
    """A context for native calls. The hook is replaced for as long as any thread is inside."""

    def __init__(self) -> None:
        self._lock, self._depth, self._outer = threading.RLock(), 0, sys.unraisablehook

    def __enter__(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1 and sys.unraisablehook is not self:
                self._outer, sys.unraisablehook = sys.unraisablehook, self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0 and sys.unraisablehook is self:
                sys.unraisablehook = self._outer

    def __call__(self, event: sys.UnraisableHookArgs) -> None:
        # A finaliser may also fail during the call. Numba and Cython name their function in text.
        named = any(f"{tool} callback" in (event.err_msg or "") for tool in ("ctypes", "cffi"))
        error = event.exc_value if named or isinstance(event.object, str) else None
        if error is None or not core.fail_compiled(error.with_traceback(event.exc_traceback)):
            self._outer(event)


reraising = _Reraising()
