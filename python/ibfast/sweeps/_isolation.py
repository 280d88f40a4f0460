"""Gives points the same conditions in any worker: one thread, and warnings of their own.

A caller's executor may run points on several threads of a process that has other work. So what is
set for the whole process lasts only while some batch runs, and other threads keep their warnings.
"""

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ibfast._util.shared import Shared

_LIBRARIES = ("IBFAST", "OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in _LIBRARIES} | {"VECLIB_MAXIMUM_THREADS": "1"}
_HIDDEN = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
_MOST_WARNINGS = 20  # of one point, since a loop could give a new message at every step


@Shared
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    yield
    for name in variables.keys() - before.keys():
        os.environ.pop(name, None)
    os.environ.update(before)


@functools.lru_cache(1)
def _openmp(modules: int) -> Any:
    """The search takes milliseconds, so it is repeated only once more `modules` are loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


@contextlib.contextmanager
def one_thread(at_home: bool) -> Iterator[None]:
    """For a worker that was not started with `ONE_THREAD`.

    A library that a point loads reads the variables once and for all. So `at_home`, in the caller's
    own process, only ibfast's is set.
    """
    from ibfast._util.blas import serial_blas

    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # a thread's first call resets its OpenMP limit
    with (
        serial_blas(),
        _openmp(len(sys.modules)).limit(limits=1),
        _environment({"IBFAST_NUM_THREADS": "1"} if at_home else ONE_THREAD),
    ):
        yield


class _Collector(threading.local):
    warnings: dict[str, None] | None = None


_collector = _Collector()


class _WhileInPoint(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _collector.warnings is not None and not issubclass(category, _HIDDEN)


class _OfPoint(Warning, metaclass=_WhileInPoint):
    """In a filter, it matches what Python shows by default, on threads that are running a point."""


_FILTER = ("always", None, _OfPoint, None, 0)


class _Router:
    """Takes the place of `warnings.showwarning`."""

    def __init__(self, previous: Callable[..., None]) -> None:
        self.previous = previous

    def __call__(
        self, message: Warning | str, category: type[Warning], *rest: Any, **named: Any
    ) -> None:
        if _collector.warnings is None:
            self.previous(message, category, *rest, **named)
        elif len(_collector.warnings) < _MOST_WARNINGS:
            _collector.warnings[f"{category.__name__}: {message}"] = None


@Shared
def routed_warnings() -> Iterator[None]:
    """Within this, `collect_warnings` works."""
    _install()
    yield
    if isinstance(warnings.showwarning, _Router):
        warnings.showwarning = warnings.showwarning.previous
    with contextlib.suppress(ValueError):
        warnings.filters.remove(_FILTER)  # type: ignore[attr-defined]


def collect_warnings(into: dict[str, None] | None) -> None:
    """Send this thread's warnings there. `catch_warnings` would take those of every thread."""
    _collector.warnings = into
    if into is not None:
        _install()  # an earlier point may have changed the filters


def _install() -> None:
    if not isinstance(warnings.showwarning, _Router):
        warnings.showwarning = _Router(warnings.showwarning)
    if warnings.filters[:1] != [_FILTER]:
        warnings.simplefilter("always", _OfPoint)
