"""What runs in a worker."""

import contextlib
import importlib
import os
import re
import secrets
import sys
import sysconfig
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ibfast._util.grids import Point
from ibfast.sweeps._code import Fingerprint, module_of
from ibfast.sweeps._isolation import collect_warnings, one_thread, routed_warnings
from ibfast.sweeps._outcome import Deferred, PointResult, encoded, escaped
from ibfast.sweeps._parcel import Parcel
from ibfast.sweeps._randomness import SharedGenerators

BATCH_SECONDS = 0.2
_READ_ONLY = re.compile("read-?only|write?able")  # in the errors of NumPy, Cython and pybind11
_AT = "\n  at "  # which begins each place in an error's text
_SWEEPS = os.path.dirname(__file__)
_LIBRARIES = (os.path.dirname(_SWEEPS) + os.sep, sysconfig.get_path("stdlib") + os.sep)
KeyedPoint = tuple[str, Point | Parcel]  # a point of scalars needs no parcel


class Batching(NamedTuple):
    """As `batch`, for a function that should get some points one at a time."""

    size: int
    alone: Callable[[Point], bool]


class SweepJob:
    """The function and its fixed arguments. A worker receives it once, and keeps it by `token`."""

    def __init__(
        self,
        function: Callable[..., Any],
        fixed: Mapping[str, Any],
        code: Fingerprint,
        own: bool,
        batch: int | None,
    ) -> None:
        self.token, self.module = secrets.token_hex(8), module_of(function)
        self.by_value = self.module if _off_the_path(self.module) else None
        self.parcel = Parcel({None: function, **fixed}, module=self.by_value)
        # Those that a worker imports, and so shares between its points.
        self.imported = [
            one for one in code.definitions if one[0] not in ("__main__", self.by_value)
        ]
        self.imports_torch = "torch" in code.imports
        self.own = own  # whether the workers are ours, and so started with one thread
        self.batch = batch  # how many points the function takes, if it takes a list
        self.home = os.getpid()


def _off_the_path(module: str) -> bool:
    """Whether it was loaded from a file that a worker could not import."""
    if module == "__main__" or module not in sys.modules:
        return False
    return not any(finder.find_spec(module.partition(".")[0], None) for finder in sys.meta_path)


class _Runner:
    """A job in its worker. Each call gets fresh arguments, and generators seeded for it."""

    def __init__(self, job: SweepJob) -> None:
        self.job, self._template = job, job.parcel.open()
        shared = list(self._template.shared.values())
        for module, name in job.imported:
            with contextlib.suppress(ImportError, AttributeError):  # then it travels by value
                shared.append(getattr(importlib.import_module(module), name))
        found = Fingerprint(job.module, data=False)
        found.add("shared", shared)
        self._generators = SharedGenerators(found.generators, borrowed=not job.own)

    def run(self, keyed: list[KeyedPoint]) -> list[PointResult]:
        """One call of the function. If it fails on several points, they are tried in halves."""

        def attempt(writable: bool) -> tuple[list[PointResult], bool]:
            return self._generators.run(keyed[0][0], lambda: self._call(keyed, writable))

        # Large arrays are copied only for a call that turns out to write to one. PyTorch would
        # write to a read-only array without an error.
        outcomes, whole = attempt(writable := self.job.imports_torch or "torch" in sys.modules)
        if not (whole or writable) and _READ_ONLY.search(str(outcomes[0].error).split(_AT)[0]):
            outcomes, whole = attempt(True)
        if whole or (half := len(keyed) // 2) == 0:
            return outcomes
        return self.run(keyed[:half]) + self.run(keyed[half:])

    def _call(self, keyed: list[KeyedPoint], writable: bool) -> tuple[list[PointResult], bool]:
        """The outcomes, and whether the function returned."""

        def call() -> Sequence[Any]:
            fixed = self._template.copy(keyed[0][0], writable)
            function = fixed.pop(None)
            points = [
                point.open().copy(key, writable) if isinstance(point, Parcel) else dict(point)
                for key, point in keyed
            ]
            if not self.job.batch:
                return [function(**points[0], **fixed)]
            results = function(points, **fixed)
            if not isinstance(results, list | tuple) or len(results) != len(keyed):
                raise TypeError(
                    f"function returned {results!r:.60}; expected a list with one dict for each "
                    "point"
                )
            return results

        warned: dict[str, None] = {}
        results, seconds, failure = _attempt(call, warned)
        if failure is not None:
            return [PointResult({}, seconds, failure, escaped("\n".join(warned)) or None)], False
        return [_outcome(one, seconds / len(keyed), warned) for one in results], True


RUNNERS: dict[str, _Runner] = {}
_MOST_RUNNERS = 2  # a cluster's workers outlive a sweep, and may serve two at a time


def run_batch(
    token: str, job: SweepJob | None, keyed: list[KeyedPoint]
) -> list[PointResult] | None:
    """Run points until the batch's time is up. None asks for the job."""
    if (runner := RUNNERS.get(token)) is None:
        if job is None:
            return None
        runner = RUNNERS.setdefault(token, _Runner(job))
    for old in list(RUNNERS)[:-_MOST_RUNNERS]:
        RUNNERS.pop(old, None)
    job, outcomes = runner.job, []
    limits = contextlib.nullcontext() if job.own else one_thread(os.getpid() == job.home)
    with limits, routed_warnings():
        deadline, size = time.monotonic() + BATCH_SECONDS, job.batch or 1
        for first in range(0, len(keyed), size):
            outcomes += runner.run(keyed[first : first + size])
            if time.monotonic() > deadline:
                break
    return outcomes


def _attempt(work: Callable[[], Any], warned: dict[str, None]) -> tuple[Any, float, str | None]:
    """The result, the seconds and any error."""
    collect_warnings(warned)
    start = time.perf_counter()
    try:
        result, failure = work(), None
    except (Exception, SystemExit) as error:
        result, failure = None, describe(error) + _origin(error)
    finally:
        collect_warnings(None)
    return result, time.perf_counter() - start, failure


def _outcome(result: Any, spent: float, earlier: Iterable[str]) -> PointResult:
    warned = dict.fromkeys(earlier)
    finish = result.finish if isinstance(result, Deferred) else lambda: result
    values, seconds, failure = _attempt(lambda: encoded(finish()), warned)
    return PointResult(values or {}, spent + seconds, failure, escaped("\n".join(warned)) or None)


def describe(error: BaseException) -> str:
    return escaped("".join(traceback.format_exception_only(error)).strip())


def _origin(error: BaseException) -> str:
    """The last line of the user's code that it passed, and the line that raised it."""
    places, own = [], []
    for frame, line in traceback.walk_tb(error.__traceback__):
        path, name = frame.f_code.co_filename, frame.f_code.co_name
        if path.startswith("<"):  # it travelled by value, or a dataclass made it
            path = frame.f_globals.get("__file__", path)
        places.append(f"{_AT}{path}:{line}, in {name}")
        if not path.startswith(_LIBRARIES) and "-packages" not in path:
            own = places[-1:]
    if path.startswith(_SWEEPS + os.sep):
        return ""  # the fault is in what the point returned
    return escaped("".join(dict.fromkeys([*own, places[-1]])))
