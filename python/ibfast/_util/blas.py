"""Holds BLAS at one thread, since its sums would otherwise depend on the thread count."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController


class _Holders:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.limit = contextlib.ExitStack()


_holders = _Holders()
os.register_at_fork(after_in_child=lambda: setattr(_holders, "lock", threading.Lock()))


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    with _holders.lock:
        if _holders.count == 0:
            _holders.limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.count += 1
    try:
        yield
    finally:
        with _holders.lock:
            _holders.count -= 1
            if _holders.count == 0:
                _holders.limit.close()
