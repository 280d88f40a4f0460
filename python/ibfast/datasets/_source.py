"""A file's bytes or lines, which can be read any number of times without being held in memory."""

import bz2
import contextlib
import functools
import gzip
import io
import itertools
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ibfast.datasets._limits import LINE, RATIO, allowance, require_room
from ibfast.datasets._request import NAME_ENCODING

_BLOCK = 2**20  # bytes that are held at once
_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# A table has too few letters to tell one code page from another, so the others must be named.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_UNKNOWN = (
    "it is not Unicode or Windows-1252 text, nor another format that ibfast knows, "
    f"and pickles are never loaded. If it is text, {NAME_ENCODING}"
)
_BINARY = f"it has control characters, so {_UNKNOWN}"


class Source:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.encoding = path, encoding
        self.guessed = False  # whether the text is read as Windows-1252 for want of a name
        with open(path, "rb") as file:
            self._piped = None if file.seekable() else file.read()
            first = self._piped or file.read(8)
        self._unpack = next((_PACKINGS[key] for key in _PACKINGS if first.startswith(key)), None)
        self.size = self.unpacked = path.stat().st_size if self._piped is None else len(self._piped)
        if self._unpack:
            with self._raw() as raw, self._unpack(raw) as file:
                while file.read(_BLOCK):  # the ratio so far shows a bomb long before its end
                    require_room("its unpacked content", file.tell(), raw.tell())
                self.unpacked = file.tell()
        self.start = self.read(4096)  # by which its format is recognised

    def _raw(self) -> IO[bytes]:
        return self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._raw() as raw, self._unpack(raw) if self._unpack else raw as file:
            yield file

    def read(self, count: int | None = None) -> bytes:
        with self.open() as file:
            return file.read(count or self.unpacked)

    def _blocks(self) -> Iterator[bytes]:
        with self.open() as file:
            yield from iter(lambda: file.read(_BLOCK), b"")

    @functools.cached_property
    def height(self) -> int:
        """About as many as its lines."""
        return sum(max(block.count(b"\n"), block.count(b"\r")) for block in self._blocks())

    def lines(self) -> Iterator[str]:
        require_room("its table", LINE * self.height, self.size)
        if self.encoding is None:
            from chardet import detect

            # The whole file would take too much memory, and its ASCII blocks suit any code page.
            rest = itertools.dropwhile(bytes.isascii, self._blocks())
            sample = b"".join(itertools.islice(rest, 2)) or self.start
            found = detect(sample, max_bytes=_BLOCK + 4, include_encodings=_ENCODINGS)
            if not found["encoding"]:
                raise ValueError(_BINARY)
            self.encoding, self.guessed = found["encoding"], found["encoding"] == "Windows-1252"
        longest = allowance(self.size) // RATIO + 1  # so only a compressed file can reach it
        try:
            with self.open() as file, io.TextIOWrapper(file, self.encoding) as text:
                while line := text.readline(longest):
                    if "\0" in line:
                        raise ValueError(_BINARY)
                    if len(line) == longest:
                        raise ValueError(
                            f"a line is beyond the size limit of {longest:,}; unpack it"
                        )
                    # Joining files leaves their byte order marks within, and DOS's mark at the end.
                    yield line.lstrip("\ufeff").rstrip("\x1a")
        except UnicodeError:
            raise ValueError(f"as {self.encoding}, {_UNKNOWN}") from None
