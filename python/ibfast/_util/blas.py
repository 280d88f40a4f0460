"""Holds BLAS at one thread, since its sums would otherwise depend on the thread count."""

import functools
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from ibfast._util.shared import Shared


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@Shared
def serial_blas() -> Iterator[None]:
    with _controller().limit(limits=1, user_api="blas"):
        yield
