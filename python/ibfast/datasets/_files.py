"""Tells a file's format by its first bytes, and finds the files that belong with it."""

import contextlib
import dataclasses
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from ibfast._util.storage import DAMAGE
from ibfast.datasets._arrays import IDX_TYPES, Archive, read_idx, read_npy
from ibfast.datasets._request import Examples, NoSuchSplit, Request, option
from ibfast.datasets._table import Table, examples_of, labels_of

_EXAMPLE_NAMES = ("x", "images", "data", "features")
_LABEL_NAMES = ("y", "label", "labels", "class", "target")
_GZIP_RATIO = 1032  # the most that deflate can compress


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn any fault in a file's content into one kind of error, which names the file."""
    try:
        yield
    except DAMAGE as error:
        raise ValueError(f"cannot read {path}: it is cut or damaged ({error})") from error
    except (TypeError, ValueError) as error:
        kind = NoSuchSplit if isinstance(error, NoSuchSplit) else ValueError
        raise kind(f"cannot read {path}: {error}") from error


@contextlib.contextmanager
def _content(path: Path, request: Request) -> Iterator[NDArray[Any] | Archive | Table]:
    with open(path, "rb") as raw, naming(path):
        file: IO[bytes] = raw if raw.seekable() else io.BytesIO(raw.read())
        most = file.seek(0, io.SEEK_END)
        if _start(file).startswith(b"\x1f\x8b"):
            file, most = cast(IO[bytes], gzip.GzipFile(fileobj=file)), most * _GZIP_RATIO
        start = _start(file)
        if start.startswith(b"\x93NUMPY"):
            yield read_npy(file, most)
        elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield Archive(file)
        elif len(start) > 3 and start[:2] == b"\0\0" and start[2] in IDX_TYPES:
            yield read_idx(file, most)
        elif path.suffix.lower() in (".npz", ".npy"):
            raise ValueError(f"it is damaged, or not an {path.suffix} file")
        elif start.startswith(b"PAR1\x15"):
            from ibfast.datasets._parquet import read_parquet  # Arrow loads slowly

            yield read_parquet(file, request)
        else:
            from ibfast.datasets._text import read_text

            yield read_text(file.read(), request)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


def read_examples(path: Path, labels: Path | None, request: Request) -> Examples:
    path, is_test = _of_split(path, request.split)
    own = dataclasses.replace(request, labelled=False) if labels else request
    with _content(path, own) as content:
        if isinstance(content, Archive):
            found = _from_archive(content, own)
        elif request.split == "test" and not is_test:
            raise NoSuchSplit("it has no test examples; give their own file")
        elif isinstance(content, Table):
            found = examples_of(content, own, bool(re.search(r"_(TRAIN|TEST)\b", path.name)))
        else:
            found = Examples(content, None)
            labels = labels or _idx_labels(path)
            if labels is None and request.labelled:
                found = _from_matrix(content, request)
    if labels is None:
        return found
    y = _read_labels(labels, request)
    # In a lone column of text, only the count shows that the first is a name.
    named = y.dtype.kind == "U" and y.shape == (len(found.X) + 1,) and y[0] not in y[1:]
    return dataclasses.replace(found, y=y[1:] if named else y)


def _from_archive(archive: Archive, request: Request) -> Examples:
    names = _LABEL_NAMES if request.label is None else request.label_names
    alone = len(archive.names) == 1 and request.split == "train"
    X = archive.read(archive.names[0]) if alone else archive.require(_EXAMPLE_NAMES, request.split)
    wanted = request.labelled or archive.find(names, request.split)
    return Examples(X, archive.require(names, request.split) if wanted else None)


def _from_matrix(array: NDArray[Any], request: Request) -> Examples:
    if array.ndim != 2 or request.label is None or array.dtype.kind not in "biuf":
        raise ValueError(
            f"it holds one array; give the labels' file with {option('labels')}, "
            f"or their column's position with {option('label')}"
        )
    table = Table(
        None, array.astype(float), lambda i: array[:, i].astype(str), np.arange(len(array)) + 1
    )
    return examples_of(table, request, False)


def _read_labels(path: Path, request: Request) -> NDArray[Any]:
    request = Request(
        request.label, request.split, decimal=request.decimal, encoding=request.encoding
    )
    with _content(path, request) as content:
        if isinstance(content, Table):
            return labels_of(content, request)
        if not isinstance(content, Archive):
            return content
        names = _LABEL_NAMES if request.label is None else request.label_names
        return (
            content.read(content.names[0])
            if len(content.names) == 1
            else content.require(names, request.split)
        )


def _of_split(path: Path, split: str) -> tuple[Path, bool]:
    """The file to read, and whether its name says that it holds test examples."""
    if path.is_dir():
        found = sorted([*path.glob("*train-images*"), *path.glob("*_TRAIN.tsv")])
        if not found:
            raise ValueError(f"{path} is a folder without IDX or UCR files; expected a file")
        path = found[0]
    if split == "test":
        for training, tests in (
            ("train-images", ("t10k-images", "test-images")),
            ("_TRAIN", ("_TEST",)),
        ):
            for test in tests:
                other = path.with_name(path.name.replace(training, test))
                if test in other.name and other.exists():
                    return other, True
    return path, False


def _idx_labels(path: Path) -> Path | None:
    name = re.sub(r"images([-.]idx)\d", r"labels\g<1>1", path.name.removesuffix(".gz"))
    others = (path.with_name(name + ending) for ending in ("", ".gz"))
    return next(
        (other for other in others if "labels" in name and other != path and other.exists()), None
    )
