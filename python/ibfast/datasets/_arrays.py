"""Files of arrays: .npy, .npz and IDX. A header's claim is checked before anything is allocated."""

import dataclasses
import math
import zipfile
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ibfast._util.checks import Shape, require_memory
from ibfast.datasets._request import Examples, NoSuchSplit, Request, option, plain

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_EXAMPLE_NAMES = ("x", "images", "data", "features")


def _check_claim(shape: Shape, dtype: np.dtype[Any], most: float) -> None:
    size = math.prod(shape) * dtype.itemsize
    if size > most:
        raise ValueError(
            f"its header claims shape {shape}, more than the file holds; it is cut or damaged"
        )
    require_memory(f"its array of shape {shape}", size / 8)


def read_npy(file: IO[bytes], most: float) -> NDArray[Any]:
    """`most` bounds the bytes that the stream can give."""
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save numbers or strings")
    _check_claim(shape, dtype, most)
    file.seek(0)
    try:
        array = npy.read_array(file)
    except ValueError as error:
        raise ValueError(f"it is cut or damaged ({error})") from error
    # Another array or padding may follow. In an archive, reading to the end checks its sum.
    if (rest := file.read().strip(b"\0\r\n\x1a ")) and not rest.startswith(npy.MAGIC_PREFIX):
        raise ValueError(
            f"its header claims shape {shape}, less than the file holds; it is damaged"
        )
    return array


def read_idx(file: IO[bytes], most: float) -> NDArray[Any]:
    _, _, code, axes = file.read(4)
    dtype = np.dtype(IDX_TYPES[code])
    shape = tuple(np.frombuffer(file.read(4 * axes), ">u4").tolist())
    _check_claim(shape, dtype, most)
    size = math.prod(shape) * dtype.itemsize
    data = file.read(size + 1)
    if len(data) != size or len(shape) != axes:
        raise ValueError(f"its header claims shape {shape}, which is not what the file holds")
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def read_npz(archive: zipfile.ZipFile) -> "Archive":
    def read(name: str) -> NDArray[Any]:
        entry = archive.getinfo(f"{name}.npy")
        with archive.open(entry) as file:
            return read_npy(file, entry.file_size)

    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise ValueError("it is an archive with no arrays; unzip it")
    return Archive(names, read)


@dataclasses.dataclass(frozen=True)
class Archive:
    """Arrays by name."""

    names: list[str]
    read: Callable[[str], NDArray[Any]]
    arrange: Callable[[Examples], Examples] = lambda found: found  # to one example per row

    def examples(self, request: Request) -> Examples:
        X = self._require(_EXAMPLE_NAMES, request.split)
        labelled = request.labelled or self._find(request.label_names, request.split)
        return self.arrange(Examples(X, self.labels(request) if labelled else None))

    def labels(self, request: Request) -> NDArray[Any]:
        advice = f", or the labels' name in {option('label')}"
        return self._require(request.label_names, request.split, advice)

    def _find(self, names: Sequence[str], split: str) -> str | None:
        """The one entry that has one of these names, for this split."""
        forms = [f"{{}}{split}", f"{split}{{}}"] + ["{}"] * (split == "train")
        wanted = {form.format(name) for form in forms for name in names}
        found = [entry for entry in self.names if plain(entry) in wanted]
        if len(found) > 1:
            raise ValueError(f"it holds {' and '.join(found)}; expected only one of them")
        return found[0] if found else None

    def _require(self, names: Sequence[str], split: str, advice: str = "") -> NDArray[Any]:
        if found := self._find(names, split):
            return self.read(found)
        held = ", ".join(self.names)
        if split == "test":
            raise NoSuchSplit(f"it holds {held}; expected {names[0]}_test too")
        raise ValueError(f"it holds {held}; expected {names[0]} or {names[0]}_train{advice}")
