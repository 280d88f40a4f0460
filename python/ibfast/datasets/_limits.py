"""What a file may cost. Every reader asks here before it allocates."""

import contextlib
import os
import pickle
import re
import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from ibfast._util.checks import require_memory

_FREE = 2**29  # bytes that any file may expand to, however small it is
RATIO = 250  # of the expanded size to the file's, beyond that. Bombs reach 1000
SPARSE_RATIO = 1000  # for formats that omit zeros, as bags of words do
# What a line of text and a column of its own count as, in bytes, since each also costs time.
LINE, COLUMN = RATIO, 2**12
ROW = 32  # bytes that checking an example and its label takes, however small they are


def allowance(size: int, ratio: int = RATIO) -> int:
    return int(max(_FREE, ratio * size))


def require_room(what: str, needed: float, size: int, ratio: int = RATIO) -> None:
    """Refuse to make `needed` bytes from `size` bytes of a file, if they are too many."""
    if needed > allowance(size, ratio):
        raise ValueError(
            f"{what} is too large: {needed / 1e9:.3g} GB or more, from {size:,} bytes. The size "
            f"limit is {allowance(size, ratio) / 1e9:.3g} GB; if the data are sound, save them "
            "dense and without compression"
        )
    require_memory(what, needed / 8)


def isolated(size: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a compiled parser in another process, where a crash cannot harm this one.

    Its memory is limited to the allowance of a file of this size.
    """
    child = subprocess.run(
        [sys.executable, "-P", "-c", f"import {__name__} as limits; limits._serve()"],
        input=pickle.dumps((allowance(size), function, arguments)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )
    if child.returncode:
        errors = re.findall(r"(?m)^\w+Error.*", child.stderr.decode(errors="replace"))
        raise ChildProcessError(
            f"it is damaged, or expands beyond its size limit of {allowance(size) / 1e9:.2g} GB "
            f"({errors[-1] if errors else 'the parser crashed'})"
        )
    if isinstance(result := pickle.loads(child.stdout), ValueError):
        raise result
    return result


def _serve() -> None:
    import psutil

    room, function, arguments = pickle.load(sys.stdin.buffer)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    limit = psutil.Process().memory_info().vms + room
    with contextlib.suppress(ValueError):  # there is a lower limit already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        result = function(*arguments)
    except ValueError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer, protocol=5)  # which writes arrays without copying them
