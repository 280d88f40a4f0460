"""Settings of the whole process, which several threads may want at once."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Shared:
    """Makes a generator into a context that the first thread enters and the last one leaves."""

    def __init__(self, context: Callable[..., Iterator[None]]) -> None:
        self._context, self._stack = contextlib.contextmanager(context), contextlib.ExitStack()
        self._lock, self._count = threading.Lock(), 0
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    @contextlib.contextmanager
    def __call__(self, *arguments: Any) -> Iterator[None]:
        with self._lock:
            if self._count == 0:
                self._stack.enter_context(self._context(*arguments))
            self._count += 1
        try:
            yield
        finally:
            with self._lock:
                self._count -= 1
                if self._count == 0:
                    self._stack.close()
