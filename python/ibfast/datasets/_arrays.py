"""Files of arrays: .npy, .npz, IDX and CIFAR. A header's claim is checked before it is believed."""

import functools
import math
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ibfast._util.checks import require_memory
from ibfast.datasets._names import split_of, stem_of
from ibfast.datasets._request import Examples, NoSuchSplit, Request, is_id, option, plain
from ibfast.datasets._source import Source

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_EXAMPLE_NAMES = ("x", "images", "data", "features", "fea")
# The labels that precede each image, and how many classes each has: CIFAR-10, then CIFAR-100.
_CIFAR_LABELS = ({"label": 10}, {"coarse": 20, "fine": 100})


def read_npy(file: IO[bytes], most: float) -> NDArray[Any]:
    """`most` bounds the bytes that the stream can give."""
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save numbers or strings")
    if (size := math.prod(shape) * max(dtype.itemsize, 1)) > most:
        raise ValueError(
            f"its header claims shape {shape}, more than it holds; it is cut or damaged"
        )
    require_memory(f"its array of shape {shape}", size / 8)
    file.seek(0)
    try:
        array = npy.read_array(file)
    except ValueError as error:
        raise ValueError(f"it is cut or damaged ({error})") from error
    # Padding may follow. In an archive, reading to the end checks its sum.
    if (rest := file.read().strip(b"\0\r\n\x1a ")).startswith(npy.MAGIC_PREFIX):
        raise ValueError("it holds several arrays in a row; save them with numpy.savez")
    if rest:
        raise ValueError(f"its header claims shape {shape}, less than it holds; it is damaged")
    return array


def read_idx(source: Source) -> NDArray[Any]:
    dtype, axes = np.dtype(IDX_TYPES[source.start[2]]), source.start[3]
    shape = tuple(np.frombuffer(source.start[4 : 4 + 4 * axes], ">u4").tolist())
    if source.unpacked != 4 + 4 * axes + math.prod(shape) * dtype.itemsize:
        raise ValueError(f"its header claims shape {shape}, but the file is cut or damaged")
    require_memory(f"its array of shape {shape}", source.unpacked / 8)
    array = np.frombuffer(source.read(), dtype, offset=4 + 4 * axes)
    return array.reshape(shape).astype(dtype.newbyteorder("="))


def read_cifar(data: bytes, request: Request) -> Examples | None:
    """None if these are not CIFAR's records, of labels and then pixels. Channels come last."""
    for labels in _CIFAR_LABELS:
        names, size = list(labels), len(labels) + 3 * 32 * 32
        if not data or len(data) % size:
            continue
        records = np.frombuffer(data, np.uint8).reshape(-1, size)
        if (records[:, : len(names)] < list(labels.values())).all():
            if (name := request.label or names[-1]) not in names:
                raise ValueError(f"label is {name!r}; expected {' or '.join(map(repr, names))}")
            images = records[:, len(names) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            return Examples(images.copy(), records[:, names.index(str(name))].astype(np.int64))
    return None


def read_npz(source: Source, sizes: dict[str, int]) -> "Archive":
    def read(name: str) -> NDArray[Any]:
        with source.open() as file, zipfile.ZipFile(file).open(f"{name}.npy") as entry:
            return read_npy(entry, sizes[f"{name}.npy"])

    names = [name.removesuffix(".npy") for name in sizes if name.endswith(".npy")]
    if not names:
        raise ValueError("it is an archive with no arrays; unzip it")
    return Archive(names, read)


@dataclass(frozen=True)
class Archive:
    """Arrays by name."""

    names: list[str]
    read: Callable[[str], NDArray[Any]]
    matlab: bool = False  # whose users as often run their examples along the last axis

    def examples(self, request: Request) -> Examples:
        names: tuple[str, ...] = _EXAMPLE_NAMES
        stems = {plain(stem) for stem in self._stems(request.split).values()}
        if request.label is not None and len(rest := stems - {*request.label_names}) == 1:
            names += tuple(rest)  # whatever it is called
        X = self._require(names, request.split)
        counts = X.shape[:1] + X.shape[-1:] * (self.matlab or request.example_axis == -1)
        keys: Any = self.ids(request.split, counts)
        return Examples(X, self.labels(request), keys=keys)

    def ids(self, split: str, counts: Sequence[int]) -> dict[str, Callable[[], list[str]]]:
        """Readers of the arrays that may name examples. One of another size gives no names."""

        def read(name: str) -> list[str]:
            values = self.read(name).ravel()
            return list(values.astype(str).tolist()) if len(values) in counts else []

        stems = self._stems(split).items()
        return {plain(stem): functools.partial(read, name) for name, stem in stems if is_id(stem)}

    def labels(self, request: Request) -> NDArray[Any] | None:
        # Many MATLAB sets of faces and documents have fea and gnd.
        names = request.label_names + ("gnd",) * (self.matlab and request.label is None)
        if not request.labelled and not self._find(names, request.split):
            return None
        return self._require(names, request.split)

    def _stems(self, split: str) -> dict[str, str]:
        """The split's entries, each with the rest of its name. One that names none is to train."""
        stems = {name: stem_of(name, split) for name in self.names}
        rest = {name: name for name in self.names if split == "train" and not split_of(name)}
        return rest | {name: stem for name, stem in stems.items() if stem}

    def _find(self, names: Sequence[str], split: str) -> str | None:
        """The one entry that has one of these names, for this split."""
        found = [name for name, stem in self._stems(split).items() if plain(stem) in names]
        found = found or [name for name in self.names if split == "train" and plain(name) in names]
        if len(found) > 1:
            raise ValueError(f"it holds {' and '.join(found)}; expected only one of them")
        return found[0] if found else None

    def _require(self, names: Sequence[str], split: str) -> NDArray[Any]:
        if found := self._find(names, split):
            return self.read(found)
        held = ", ".join(self.names)
        if split == "test":
            raise NoSuchSplit(f"it holds {held}; expected {names[0]}_test too")
        advice = f", or the labels' name in {option('label')}"
        raise ValueError(f"it holds {held}; expected {names[0]} or {names[0]}_train{advice}")
