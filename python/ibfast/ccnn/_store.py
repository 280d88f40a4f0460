"""Chunks of an array: in memory while a budget lasts, and then in a temporary file."""

import contextlib
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Shape, nonnegative


def memory_size(value: object) -> float:
    """Bytes, from a number or from text such as "4GB" or "512 MiB"."""
    if not isinstance(value, str):
        return (
            math.inf
            if np.isscalar(value) and value == math.inf
            else nonnegative("max_memory", value)
        )
    parts = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(?:([kmgt])(i?))?b?", value.strip().lower())
    if parts is None:
        raise ValueError(f"max_memory is {value!r}; expected bytes, or a size such as '4GB'")
    return float(parts[1]) * math.pow(1024 if parts[3] else 1000, " kmgt".index(parts[2] or " "))


def require_room(size: float, budget: float) -> None:
    folder = tempfile.gettempdir()
    if size > budget and size - budget > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"the features need {(size - budget) / 1e9:.3g} GB beyond max_memory, and {folder} has "
            f"{free / 1e9:.3g} GB free; lower n_features, pool more, or set TMPDIR"
        )


class Store:
    """The file has no name, so it goes with the process however that ends."""

    def __init__(self, budget: float) -> None:
        self.room = budget  # bytes that may yet be kept in memory
        self._kept: list[NDArray[Any]] = []
        self._spilled: list[tuple[Shape, np.dtype[Any]]] = []
        self._file: IO[bytes] | None = None
        self._files = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kept.clear()
        self._files.close()

    def append(self, chunk: NDArray[Any]) -> None:
        if self._file is None and chunk.nbytes <= self.room:
            self._kept.append(chunk)
            self.room -= chunk.nbytes
            return
        self._file = self._file or self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._file.seek(0, os.SEEK_END)
        self._file.write(chunk.data)
        self._spilled.append((chunk.shape, chunk.dtype))

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """Each chunk in turn. One from the file is valid only until the next."""
        yield from self._kept
        if self._file is None:
            return
        # Reading, unlike mapping, keeps the file's pages out of this process's memory.
        buffer, offset = np.empty(*self._spilled[0]), 0
        for shape, _ in self._spilled:
            chunk = buffer[: shape[0]]
            self._file.seek(offset)
            offset += self._file.readinto(chunk.data)  # type: ignore[attr-defined]
            yield chunk
