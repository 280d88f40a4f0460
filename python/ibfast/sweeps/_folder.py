"""A sweep's folder: a journal with one file per writer, from which the table is rebuilt.

A file's first line says whose results it holds, and each later line is one point's outcome. Beside
them are the points of the latest grid. Nothing needs a lock, which many cluster file systems lack.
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
from ibfast.sweeps._identity import FirstDigester, digest
from ibfast.sweeps._outcome import PointResult

FORMAT = 2  # the first had no `code` or `kept`
TABLE, POINTS = "results.parquet", "journal/points.parquet"
_MOST_NAMED = 5  # changes, in a refusal
Header = dict[str, Any]
Rows = Iterable[tuple[str, PointResult]]


class Folder:
    def __init__(
        self,
        path: PathLike,
        fixed: Mapping[str, Any],
        version: object,
        code: dict[str, str],
        keep: str | None,
    ) -> None:
        self.table, self.points = Path(path, TABLE), Path(path, POINTS)
        self.unverified = False  # whether it has rows, and none with a record of their code
        self._path, self._fixed, self._keep = Path(path), fixed, keep
        self._header: dict[str, Any] = {
            "ibfast_sweep": FORMAT,
            "version": digest(version),
            "fixed": {name: digest(value) for name, value in fixed.items()},
            "code": code,
            "kept": [],  # digests of other code, whose rows the user has accepted
        }
        self._path.mkdir(parents=True, exist_ok=True)
        if self.table.exists() and not journal_files(path):
            raise ValueError(
                f"{self.table} has no journal and would be overwritten; choose another out"
            )

    def read(self) -> dict[str, PointResult]:
        outcomes: dict[str, PointResult] = {}
        headers, with_rows = [], []
        for header, rows in _journal(self._path):
            self._check(header)
            headers.append(header)
            found = list(rows)
            if any(outcome.error is None for _, outcome in found):
                with_rows.append(header)
            elif self._changes(header):
                continue  # failures of code that has since been corrected
            _merge(outcomes, found)
        self._check_code(headers, with_rows)
        return outcomes

    def _changes(self, header: Header) -> list[str]:
        """An entry that only one side has belongs to a value that only its grid has."""
        theirs, ours = header.get("code", {}), self._header["code"]
        if "code" in header and ("function" in theirs) != ("function" in ours):
            return ["function"]  # one of the two is a sweep file's
        return [
            name.partition(" #")[0] for name in ours if theirs.get(name, ours[name]) != ours[name]
        ]

    def _check_code(self, headers: list[Header], with_rows: list[Header]) -> None:
        recorded = [header for header in with_rows if "code" in header]
        self.unverified = bool(with_rows and self._header["code"] and not recorded)
        same = (header for header in (*headers, self._header) if not self._changes(header))
        kept = {code for header in same for code in header.get("kept", ())}
        others = {digest(header["code"]): self._changes(header) for header in recorded}
        others = {code: names for code, names in others.items() if names and code not in kept}
        if others and self._keep != (token := digest(sorted(others))[:8]):
            names = list(dict.fromkeys(name for names in others.values() for name in names))
            raise ValueError(
                f"{self._path} holds rows from other code: there is a change in "
                f"{', '.join(names[:_MOST_NAMED])}. If those rows are still right, pass "
                f'keep="{token}" to keep them and add to them. To start afresh, choose another '
                "out, or remove that folder"
            )
        self._header["kept"] = sorted(kept | set(others))

    @contextlib.contextmanager
    def writing(self) -> Iterator[Callable[[Rows], None]]:
        path = self._path / "journal" / f"{time.time_ns()}-{secrets.token_hex(4)}.jsonl"
        with replacing(path) as file:
            file.write(f"{json.dumps(self._header)}\n".encode())
        # Of two different sweeps that start at once, at least one sees the other here.
        try:
            for header, _ in _journal(self._path):
                self._check(header)
        except ValueError:
            path.unlink()
            raise
        with open(path, "ab", buffering=0) as file:  # a buffer would fail again on closing

            def record(outcomes: Rows) -> None:
                lines = memoryview(b"".join(outcome.line(key) for key, outcome in outcomes))
                try:
                    while lines:
                        lines = lines[file.write(lines) :]
                    os.fsync(file.fileno())
                except OSError as error:
                    raise OSError(error.errno, error.strerror, os.fspath(path)) from None

            yield record

    def _check(self, header: Header) -> None:
        theirs, ours = header.get("fixed", {}), self._header["fixed"]
        if header["ibfast_sweep"] == 1 and theirs != ours:
            first = {name: FirstDigester().digest(one) for name, one in self._fixed.items()}
            ours = first if first == theirs else ours
        changed = ["version"] * (header.get("version") != self._header["version"])
        changed += [f"fixed {name}" for name in theirs | ours if theirs.get(name) != ours.get(name)]
        if changed:
            raise ValueError(
                f"{self._path} holds a sweep with a different {' and '.join(changed)}; "
                "to keep its rows, restore that or choose another out, or else remove the folder"
            )


def journal_files(folder: PathLike) -> list[Path]:
    return sorted(Path(folder, "journal").glob("[0-9]*.jsonl"))


def all_outcomes(folder: PathLike) -> dict[str, PointResult]:
    """Whatever code they came from."""
    outcomes: dict[str, PointResult] = {}
    for _, rows in _journal(folder):
        _merge(outcomes, rows)
    return outcomes


def _merge(outcomes: dict[str, PointResult], later: Rows) -> None:
    """Keep each point's first success, or else its last failure."""
    for key, outcome in later:
        if key not in outcomes or outcomes[key].error is not None:
            outcomes[key] = outcome


def _journal(folder: PathLike) -> Iterator[tuple[Header, Rows]]:
    for path in journal_files(folder):
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            try:
                header = json.loads(file.readline())
                newer = header["ibfast_sweep"] > FORMAT
            except (ValueError, KeyError, TypeError):
                raise ValueError(
                    f"{path} is damaged, or is not a sweep's journal; remove it"
                ) from None
            if newer:
                raise ValueError(f"{path} was written by a newer ibfast; upgrade")
            yield header, _outcomes(file)


def _outcomes(lines: Iterable[bytes]) -> Rows:
    for line in lines:
        try:
            key, *fields = json.loads(line)
            outcome = PointResult(*fields)
        except (ValueError, TypeError):
            continue  # a write was cut short, so the point runs again
        yield key, outcome
