"""What runs in a worker."""

import contextlib
import os
import pickle
import secrets
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from ibfast.sweeps._grid import Point
from ibfast.sweeps._isolation import collect_warnings, one_thread, routed_warnings
from ibfast.sweeps._outcome import Outcome, encoded, escaped

BATCH_SECONDS = 0.2


class Parcel:
    """Carries closures through any executor, and leaves a fault in unpacking to our own code."""

    def __init__(self, content: Any, module: ModuleType | None = None) -> None:
        """What `module` defines travels whole, and not by name."""
        self._content, self._packed, self._module = content, b"", module

    def __getstate__(self) -> dict[str, Any]:
        with contextlib.ExitStack() as stack:
            if (
                self._module
                and self._module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(self._module)
                stack.callback(cloudpickle.unregister_pickle_by_value, self._module)
            self._packed = self._packed or cloudpickle.dumps(self._content)
        return {"_content": None, "_packed": self._packed, "_module": None}

    def open(self) -> Any:
        if self._content is None:
            self._content, self._packed = pickle.loads(self._packed), b""
        return self._content


class Job:
    """The function and its fixed arguments. A worker receives it once, and keeps it by `token`."""

    def __init__(self, function: Callable[..., Any], fixed: Mapping[str, Any], own: bool) -> None:
        self.token, self.parcel = (
            secrets.token_hex(8),
            Parcel((function, fixed), _off_the_path(function)),
        )
        self.own = own  # whether the workers are ours, and so started with one thread
        self.home = os.getpid()


def _off_the_path(function: Callable[..., Any]) -> ModuleType | None:
    """The function's module, if that was loaded from a file that a worker could not import."""
    name = getattr(getattr(function, "func", function), "__module__", None) or "__main__"
    top = name.partition(".")[0]
    found = name == "__main__" or any(finder.find_spec(top, None) for finder in sys.meta_path)
    return None if found else sys.modules.get(name)


JOBS: dict[str, Job] = {}
_MOST_JOBS = 2  # a cluster's workers outlive a sweep, and may serve two at a time


def run_batch(token: str, job: Job | None, points: Parcel) -> list[Outcome] | None:
    """Run points until the batch's time is up. None asks for the job."""
    if (job := JOBS.get(token, job)) is None:
        return None
    JOBS[token] = job
    for old in list(JOBS)[:-_MOST_JOBS]:
        JOBS.pop(old, None)
    function, fixed = job.parcel.open()
    fixed = {name: _read_only(value) for name, value in fixed.items()}
    outcomes = []
    limits = contextlib.nullcontext() if job.own else one_thread(os.getpid() == job.home)
    with limits, routed_warnings():
        deadline = time.monotonic() + BATCH_SECONDS
        for point in points.open():
            outcomes.append(_run(function, point, fixed))
            if time.monotonic() > deadline:
                break
    return outcomes


def _read_only(value: Any) -> Any:
    """A point that changed shared data would make the table depend on the number of workers."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _run(function: Callable[..., Any], point: Point, fixed: Mapping[str, Any]) -> Outcome:
    warned: dict[str, None] = {}
    collect_warnings(warned)
    start = time.perf_counter()
    try:
        values, failure = encoded(function(**point, **fixed)), None
    except (Exception, SystemExit) as error:
        values, failure = {}, describe(error)
    finally:
        collect_warnings(None)
    seconds = time.perf_counter() - start
    return Outcome(values, seconds, failure, escaped("\n".join(warned)) or None)


def describe(error: BaseException) -> str:
    return escaped("".join(traceback.format_exception_only(error)).strip())
