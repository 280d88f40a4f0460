"""Files of arrays: .npy, .npz, IDX and CIFAR. A header's claim is checked before it is believed."""

import functools
import math
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ibfast._util.checks import require_memory
from ibfast.datasets._limits import ROW, require_room
from ibfast.datasets._names import split_of, stem_of
from ibfast.datasets._request import (
    LABEL_NAMES,
    Examples,
    NoSuchSplit,
    Request,
    is_id,
    option,
    plain,
)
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
            if (name := names[-1] if request.label is None else request.label) not in names:
                raise ValueError(f"label is {name!r}; expected {' or '.join(map(repr, names))}")
            images = records[:, len(names) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            return Examples(images.copy(), records[:, names.index(str(name))].astype(np.int64))
    return None


def read_npz(source: Source, sizes: dict[str, int]) -> "Archive":
    def read(name: str) -> NDArray[Any]:
        with source.open() as file, zipfile.ZipFile(file).open(f"{name}.npy") as entry:
            array = read_npy(entry, sizes[f"{name}.npy"])
        require_room(f"the array {name}", ROW * math.prod(array.shape[:1]), source.size)
        return array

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
    split: str = "train"

    def of(self, split: str) -> "Archive":
        chosen = replace(self, split=split)
        if split == "test" and not chosen._stems():
            raise chosen._lacks("x")
        return chosen

    def examples(self, request: Request) -> Examples:
        label = self._label(request)
        rest = [name for name in self._stems() if name != label]
        alone = label and request.label is not None and len(rest) == 1  # whatever it is called
        # An array that is called train, and no more, holds the examples.
        if not (name := rest[0] if alone else self._find(_EXAMPLE_NAMES) or self._find([""])):
            raise self._lacks("x", not label)
        X = self.read(name)
        counts = X.shape[:1] + X.shape[-1:] * (self.matlab or request.example_axis == -1)
        keys: Any = self.ids(counts)
        return Examples(X, self.labels(request), keys=keys)

    def ids(self, counts: Sequence[int]) -> dict[str, Callable[[], list[str]]]:
        """Readers of the arrays that may name examples. One of another size gives no names."""

        def read(name: str) -> list[str]:
            values = self.read(name).ravel()
            return list(values.astype(str).tolist()) if len(values) in counts else []

        stems = self._stems().items()
        names = {plain(stem): name for name, stem in stems if stem and is_id(stem)}
        return {key: functools.partial(read, name) for key, name in names.items()}

    def labels(self, request: Request) -> NDArray[Any] | None:
        if not (name := self._label(request)) and request.labelled:
            raise self._lacks(request.label_names[0], not isinstance(request.label, str))
        return self.read(name) if name else None

    def _label(self, request: Request) -> str | None:
        if not isinstance(label := request.label, str):
            # Many MATLAB sets of faces and documents have fea and gnd.
            return self._find(LABEL_NAMES + ("gnd",) * self.matlab)
        if label in self.names and self.split == "train":
            return label
        # Beside y_train, the test labels are y_test.
        stem = stem_of(label, "train") or stem_of(label, "test") or label
        return self._find([plain(label)]) or self._find([plain(stem)])

    def _stems(self) -> dict[str, str]:
        """The split's entries, each with the rest of its name. One that names none is to train."""
        stems = {name: stem_of(name, self.split) for name in self.names}
        rest = {name: name for name in self.names if self.split == "train" and not split_of(name)}
        return rest | {name: stem for name, stem in stems.items() if stem is not None}

    def _find(self, stems: Sequence[str]) -> str | None:
        found = [name for name, stem in self._stems().items() if plain(stem) in stems]
        if len(found) > 1:
            raise ValueError(f"it holds {' and '.join(found)}; expected only one of them")
        return found[0] if found else None

    def _lacks(self, stem: str, unlabelled: bool = False) -> ValueError:
        held = f"it holds {', '.join(self.names)}"
        if self.split == "test":
            return NoSuchSplit(f"{held}; expected {stem}_test too")
        advice = f", or the labels' name in {option('label')}" * unlabelled
        if all(split_of(name) == "test" for name in self.names):
            advice = f", or {option('split', 'test')}"
        return ValueError(f"{held}; expected {stem} or {stem}_train{advice}")
