"""A sweep's folder: a journal with one file per writer, from which the table is rebuilt.

A file's first line says whose results it holds, and each later line is one point's outcome. Nothing
needs a lock, which many cluster file systems lack.
"""

import contextlib
import json
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ibfast._util.storage import PathLike, replacing
from ibfast.sweeps._identity import digest
from ibfast.sweeps._outcome import Outcome

FORMAT = 1
Record = Callable[[Iterable[tuple[str, Outcome]]], None]


class Folder:
    def __init__(self, path: PathLike, fixed: Mapping[str, Any], version: object) -> None:
        self.table = Path(path, "results.parquet")
        self._journal = Path(path, "journal")
        self._header: dict[str, Any] = {
            "ibfast_sweep": FORMAT,
            "version": digest(version),
            "fixed": {name: digest(value) for name, value in fixed.items()},
        }
        self._journal.parent.mkdir(parents=True, exist_ok=True)
        if self.table.exists() and not self._files():
            raise ValueError(
                f"{self.table} has no journal and would be overwritten; choose another out"
            )

    def read(self) -> dict[str, Outcome]:
        """Each point's first success, or else its last failure."""
        outcomes: dict[str, Outcome] = {}
        for path in self._files():
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                self._check(path, file.readline())
                for line in file:
                    try:
                        key, *fields = json.loads(line)
                        outcome = Outcome(*fields)
                    except (ValueError, TypeError):
                        continue  # a write was cut short, so the point runs again
                    if key not in outcomes or outcomes[key].error is not None:
                        outcomes[key] = outcome
        return outcomes

    @contextlib.contextmanager
    def writing(self) -> Iterator[Record]:
        path = self._journal / f"{time.time_ns()}-{secrets.token_hex(4)}.jsonl"
        with replacing(path) as file:
            file.write(f"{json.dumps(self._header)}\n".encode())
        # Of two different sweeps that start at once, at least one sees the other here.
        try:
            for other in self._files():
                with contextlib.suppress(FileNotFoundError), open(other, "rb") as file:
                    self._check(other, file.readline())
        except ValueError:
            path.unlink()
            raise
        with open(path, "ab") as file:

            def record(outcomes: Iterable[tuple[str, Outcome]]) -> None:
                file.writelines(outcome.line(key) for key, outcome in outcomes)
                file.flush()
                os.fsync(file.fileno())

            yield record

    def _files(self) -> list[Path]:
        return sorted(self._journal.glob("[0-9]*.jsonl"))

    def _check(self, path: Path, line: bytes) -> None:
        try:
            header = json.loads(line)
            newer = header["ibfast_sweep"] > FORMAT
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is damaged, or is not a sweep's journal; remove it") from None
        if newer:
            raise ValueError(f"{path} was written by a newer ibfast; upgrade")
        theirs, ours = header.get("fixed", {}), self._header["fixed"]
        changed = ["version"] * (header.get("version") != self._header["version"])
        changed += [f"fixed {name}" for name in theirs | ours if theirs.get(name) != ours.get(name)]
        if changed:
            raise ValueError(
                f"{self.table.parent} holds a sweep with a different {' and '.join(changed)}; "
                "choose another out, or remove that folder"
            )
