"""What runs in a worker."""

import contextlib
import functools
import os
import pickle
import secrets
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from ibfast._util.grids import Point
from ibfast.sweeps._isolation import collect_warnings, one_thread, routed_warnings
from ibfast.sweeps._outcome import Deferred, Outcome, encoded, escaped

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


class Batching(NamedTuple):
    """As `batch`, for a function to which some points gain nothing from company."""

    size: int
    alone: Callable[[Point], bool]


class Job:
    """The function and its fixed arguments. A worker receives it once, and keeps it by `token`."""

    def __init__(
        self,
        function: Callable[..., Any],
        fixed: Mapping[str, Any],
        own: bool,
        together: int | None = None,
    ) -> None:
        self.token, self.parcel = (
            secrets.token_hex(8),
            Parcel((function, fixed), _off_the_path(function)),
        )
        self.own = own  # whether the workers are ours, and so started with one thread
        self.together = together  # how many points the function takes, if it takes a list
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
        waiting, size = points.open(), job.together or 1
        for first in range(0, len(waiting), size):
            if job.together:
                outcomes += _run_together(function, waiting[first : first + size], fixed)
            else:
                outcomes.append(_outcome(functools.partial(_call, function, waiting[first], fixed)))
            if time.monotonic() > deadline:
                break
    return outcomes


def _read_only(value: Any) -> Any:
    """A point that changed shared data would make the table depend on the number of workers."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _call(function: Callable[..., Any], point: Point, fixed: Mapping[str, Any]) -> Any:
    return function(**point, **fixed)


def _attempt(work: Callable[[], Any], warned: dict[str, None]) -> tuple[Any, float, str | None]:
    """The result, the seconds and any error."""
    collect_warnings(warned)
    start = time.perf_counter()
    try:
        result, failure = work(), None
    except (Exception, SystemExit) as error:
        result, failure = None, describe(error)
    finally:
        collect_warnings(None)
    return result, time.perf_counter() - start, failure


def _outcome(work: Callable[[], Any], spent: float = 0.0, earlier: Iterable[str] = ()) -> Outcome:
    warned = dict.fromkeys(earlier)
    values, seconds, failure = _attempt(lambda: encoded(work()), warned)
    return Outcome(values or {}, spent + seconds, failure, escaped("\n".join(warned)) or None)


def _run_together(
    function: Callable[..., Any], points: list[Point], fixed: Mapping[str, Any]
) -> list[Outcome]:
    def call() -> Sequence[Any]:
        # Copies, since the points may be needed again.
        results = function([dict(point) for point in points], **fixed)
        if not isinstance(results, list | tuple) or len(results) != len(points):
            raise TypeError(
                f"function returned {results!r:.60}; expected a list with one dict for each point"
            )
        return results

    warned: dict[str, None] = {}
    results, seconds, failure = _attempt(call, warned)
    if failure is None:
        share = seconds / len(points)
        return [_outcome(functools.partial(_finished, one), share, warned) for one in results]
    if (half := len(points) // 2) == 0:
        return [Outcome({}, seconds, failure, escaped("\n".join(warned)) or None)]
    parts = points[:half], points[half:]
    return [outcome for part in parts for outcome in _run_together(function, part, fixed)]


def _finished(result: Any) -> Any:
    return result.finish() if isinstance(result, Deferred) else result


def describe(error: BaseException) -> str:
    return escaped("".join(traceback.format_exception_only(error)).strip())
