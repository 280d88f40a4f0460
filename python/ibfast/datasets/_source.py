"""A file's bytes or lines, which can be read any number of times without being held in memory."""

import bz2
import contextlib
import functools
import gzip
import io
import itertools
import lzma
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ibfast.datasets._request import option

_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_START = 4096  # bytes by which a format is recognised
# A table has too few letters to tell one code page from another, so the others must be named.
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
NAME_ENCODING = f"name its code page, such as cp850 or gbk, with {option('encoding')}"
_UNKNOWN = (
    "it is not Unicode or Windows-1252 text, nor another format that ibfast knows, "
    f"and pickles are never loaded. If it is text, {NAME_ENCODING}"
)


class Source(contextlib.ExitStack):
    """Leaving the context closes every stream that was opened."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        super().__init__()
        self.path, self._named = path, encoding
        self.is_guess = False  # whether the text is read as Windows-1252 for want of a name
        with open(path, "rb") as file:
            self._piped = None if file.seekable() else file.read()
            first = self._piped or file.read(8)
        self._unpack = next((_PACKINGS[key] for key in _PACKINGS if first.startswith(key)), None)
        size = path.stat().st_size if self._piped is None else len(self._piped)
        self.most = math.inf if self._unpack else size  # bytes that it can give

    def open(self) -> IO[bytes]:
        raw = self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)
        file: IO[bytes] = self.enter_context(raw)
        return self.enter_context(self._unpack(file)) if self._unpack else file

    @functools.cached_property
    def start(self) -> bytes:
        return self.open().read(_START)

    @functools.cached_property
    def encoding(self) -> str:
        if self._named:
            return self._named
        import charset_normalizer

        # Only lines beyond ASCII tell code pages apart. Judged by a harmless first byte, they go
        # to the first that can decode them: valid UTF-8 is UTF-8. Only wide forms have NUL bytes.
        lines = itertools.islice(itertools.filterfalse(bytes.isascii, self.open()), 20)
        wide = b"\0" in self.start
        match = charset_normalizer.from_bytes(
            self.start if wide else b"".join([b"0", *lines]),
            cp_isolation=_WIDE if wide else _NARROW,
            steps=1,
            chunk_size=_START if wide else 1,
            threshold=1,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise ValueError(_UNKNOWN)
        self.is_guess = match.encoding == "cp1252"
        return match.encoding

    def lines(self) -> Iterator[str]:
        try:
            for line in self.enter_context(io.TextIOWrapper(self.open(), self.encoding)):
                if "\0" in line:
                    raise ValueError(_UNKNOWN)
                yield line.lstrip("\ufeff").rstrip("\x1a")  # DOS ends a file so
        except UnicodeError:
            raise ValueError(f"it is not {self.encoding} text; {NAME_ENCODING}") from None
