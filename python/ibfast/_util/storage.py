"""Saved results: .npz files with a format version, no pickles, and atomic writes.

A result is a tree of dicts and lists. It is stored as JSON in the entry `header`, where
``{"$array": name}`` stands for the array in the entry of that name.
"""

import contextlib
import json
import os
import secrets
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.npyio import NpzFile

from ibfast._util import formats

PathLike = str | os.PathLike[str]
Fields = dict[str, Any]

# What reading a cut or corrupted archive raises. A false header can also claim absurd sizes,
# offsets or encryption, and NumPy parses an array's header as Python.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    MemoryError,
    OSError,
    OverflowError,
    SyntaxError,
    tokenize.TokenError,
)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on disk.

    It keeps the permissions of the file that it replaces. An error in writing it names `path`.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".ibfast-{secrets.token_hex(6)}.tmp")
    try:
        with contextlib.suppress(FileExistsError):  # then `open` says that it is no folder
            target.parent.mkdir(parents=True, exist_ok=True)
        with _created_like(target, draft) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _created_like(target: Path, draft: Path) -> IO[bytes]:
    if not target.exists():
        return open(draft, "xb")
    old = target.stat()
    # Private at first, so that nobody can open it who could not open the old file.
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, owner, group)
    with contextlib.suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, old.st_mode & 0o777)
    return open(descriptor, "wb")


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

    header = json.dumps({"ibfast": formats.FORMAT, "kind": kind, "fields": set_aside(fields, "")})
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.array(header), **arrays)


def amend(path: PathLike, more: Fields) -> None:
    with opened(path) as (kind, fields):
        pass
    save(path, kind, fields | more)


@contextlib.contextmanager
def opened(path: PathLike | IO[bytes]) -> Iterator[tuple[str, Fields]]:
    """Yield a file's kind and fields. A fault in reading or using them names the file."""
    source: Any = path
    with contextlib.nullcontext(source) if hasattr(path, "read") else open(source, "rb") as file:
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
        # NumPy stops where an array's header says, which may be short of the checksum.
        if archive.zip and (damaged := archive.zip.testzip()):
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        text = str(archive["header"])
        version = json.loads(text)["ibfast"]
        if version > formats.FORMAT:
            raise ValueError(
                f"its format is {version} and this ibfast reads up to {formats.FORMAT}; upgrade"
            )
        header = json.loads(
            text, object_hook=lambda node: archive[node["$array"]] if "$array" in node else node
        )
    return header["kind"], formats.upgraded(version, header["kind"], header["fields"])
