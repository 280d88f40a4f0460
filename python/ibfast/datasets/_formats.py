"""Tells a file's format by how it begins. Only what has no other format is a delimited table.

Each reader is imported when it is needed, since its library loads slowly.
"""

import itertools
import re
import zipfile
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from ibfast.datasets._arrays import IDX_TYPES, Archive, read_cifar, read_idx, read_npy, read_npz
from ibfast.datasets._limits import require_room
from ibfast.datasets._names import CIFAR
from ibfast.datasets._request import Examples, NoSuchSplit, Request
from ibfast.datasets._source import Source
from ibfast.datasets._table import Table

Content = NDArray[Any] | Archive | Table | Examples
_WORKBOOK_ENTRIES = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_REFUSED = {
    rb"\x80[\x02-\x05]": "it is a pickle, and pickles are never loaded, since they can run code. "
    "Save the arrays with numpy.savez or, for CIFAR, download the binary version",
    rb"\x89HDF": "it is an HDF5 file; save its arrays with numpy.savez",
    rb"\x89PNG|\xff\xd8\xff": "it is one image; give a folder of images",
    rb"(?s).{257}ustar[\0 ]": "it is a tar archive; unpack it, and give the folder",
}
_TS_TAGS = ("@problemname", "@timestamps", "@missing", "@univariate", "@classlabel", "@targetlabel")
_LIBSVM_ZEROS = re.compile(r"[-+.\de]+(\s++qid:\d+)?")  # an example without a feature
_LIBSVM_ROW = re.compile(r"[-+]?[.:\d]++(e[-+]?\d+)?(,\d+)*+(\s++qid:\d+)?(\s++\d++:[-+.\w]++)++")


def read_content(source: Source, request: Request) -> Content:
    start, path, entries = source.start, source.path, {}
    if is_zip := start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with source.open() as file, zipfile.ZipFile(file) as archive:
            entries = {entry.filename: entry.file_size for entry in archive.infolist()}
        require_room("its unpacked content", sum(entries.values()), source.size)
    if _WORKBOOK_ENTRIES & entries.keys() or start.startswith(b"\xd0\xcf\x11\xe0"):
        from ibfast.datasets._excel import read_workbook

        return read_workbook(source, list(entries), request)
    if is_zip:
        return read_npz(source, entries).of(request.split)
    if b"\0" in start[:128] and (start.startswith(b"MATLAB") or path.suffix == ".mat"):
        from ibfast.datasets._matlab import read_matlab

        return read_matlab(source).of(request.split)
    if request.split == "test":  # the formats below hold one split
        raise NoSuchSplit
    if start.startswith(b"\x93NUMPY"):
        with source.open() as file:
            return read_npy(file, source.unpacked)
    if ".bin" in path.suffixes and (batch := read_cifar(source.read(), request)):
        return batch
    if len(start) > 3 and start[:2] == b"\0\0" and start[2] in IDX_TYPES:
        return read_idx(source)
    if path.suffix.lower() in (".npz", ".npy"):
        raise ValueError(f"it is damaged, or not an {path.suffix} file")
    if start.startswith(b"PAR1\x15"):
        from ibfast.datasets._parquet import read_parquet

        return read_parquet([source], [()], request)
    for magic, message in _REFUSED.items():
        if re.match(magic, start):
            raise ValueError(message)
    if CIFAR.fullmatch(path.name):
        raise ValueError("it is cut, or no CIFAR batch; expected records of 3073 or 3074 bytes")
    return _read_text(source, request)


def _read_text(source: Source, request: Request) -> Content:
    from ibfast.datasets import _arff, _libsvm, _series, _text

    lines = (line.partition("#")[0].strip().lower() for line in source.lines())
    rows = itertools.islice((line for line in lines if line and line[0] != "%"), 1000)
    first = next((row for row in rows if not _LIBSVM_ZEROS.fullmatch(row)), "")
    request = replace(request, guessed=source.guessed)
    if first.startswith(_TS_TAGS):
        return _series.read_ts(source.lines(), request)
    if re.match(r"@(relation|attribute)\b", first):
        return _arff.read_arff(source, request)
    if _LIBSVM_ROW.fullmatch(first):
        return _libsvm.read_libsvm(source, request)
    return _text.read_delimited(source, request)
