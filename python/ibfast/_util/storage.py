"""Saved results: .npz files with a format version, no pickles, and atomic writes.

A result is a tree of dicts and lists. It is stored as JSON in the entry `header`, where
``{"$array": name}`` stands for the array in the entry of that name.
"""

import contextlib
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.npyio import NpzFile

PathLike = str | os.PathLike[str]
Fields = dict[str, Any]

FORMAT = 1
# What reading a cut or corrupted archive raises. A false header can also claim absurd sizes,
# offsets or encryption.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError, OSError)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".ibfast-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def save(path: PathLike, kind: str, fields: Fields) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = value
            return {"$array": name}
        prefix = f"{name}." if name else ""
        if isinstance(value, dict):
            return {key: set_aside(item, f"{prefix}{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [set_aside(item, f"{prefix}{i}") for i, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    header = json.dumps({"ibfast": FORMAT, "kind": kind, "fields": set_aside(fields, "")})
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.array(header), **arrays)


def amend(path: PathLike, more: Fields) -> None:
    with opened(path) as (kind, fields):
        pass
    save(path, kind, fields | more)


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[tuple[str, Fields]]:
    """Yield a file's kind and fields. A fault in reading or using them names the file."""
    with open(path, "rb") as file:
        try:
            yield _read(file)
        except (*DAMAGE, KeyError, TypeError, IndexError) as error:
            raise ValueError(
                f"cannot load {path}: it is damaged, or was not saved by ibfast ({error})"
            ) from error
        except ValueError as error:
            raise ValueError(f"cannot load {path}: {error}") from error


def _read(file: IO[bytes]) -> tuple[str, Fields]:
    with NpzFile(file) as archive:
        text = str(archive["header"])
        version = json.loads(text)["ibfast"]
        if version > FORMAT:
            raise ValueError(
                f"its format is {version} and this ibfast reads up to {FORMAT}; upgrade"
            )
        header = json.loads(
            text, object_hook=lambda node: archive[node["$array"]] if "$array" in node else node
        )
    return header["kind"], header["fields"]
