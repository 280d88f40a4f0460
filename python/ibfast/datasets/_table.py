"""A table's cells, whatever its format, and how its columns are named and found."""

import itertools
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass

from ibfast._util.checks import Floats
from ibfast.datasets._request import Examples, Request, option, plain

BLOCK = 2**12  # cells that are handled at once. With more, Arrow holds on to tens of megabytes
SAMPLE = 10_000  # first rows, which show whether a column is an index, or of words
ROWS = "(row)"  # the name of the row numbers that pandas stores in Parquet, unseen


@dataclass(frozen=True)
class Table:
    names: list[str] | None
    numbers: Floats  # (rows, columns): 1 and 0 for true and false, NaN for a gap, TEXT for a word
    texts: Callable[[int], Iterable[str]]  # of one column, which may be read from the file again
    rows: Sequence[int]  # as the user would count them
    worded: Container[int] = ()  # columns whose spelling may matter, as in TRUE, or 1.1 and 1.10
    padded: Container[int] = ()  # columns that have a number with leading zeros
    label: int | None = None  # where the format says that the labels are
    typed: bool = False  # whether the format has a mark for missing values, so that NA is a word
    last: Sequence[str] = ()  # the cells of the last row
    unused: Sequence[int] = ()  # columns that the format says are neither features nor labels
    index: Sequence[int] = ()  # the last columns, if pandas stored its index there
    images: Examples | None = None  # one for each row, in place of features

    @property
    def width(self) -> int:
        return int(self.numbers.shape[1])

    def give_up(self, columns: list[int]) -> Floats:
        """These columns, in the table's own memory if they fill half of it. That ends its use."""
        if 2 * len(columns) < self.width or not self.numbers.flags.c_contiguous:
            return self.numbers.take(columns, axis=1)
        count, step = len(self.numbers), 1 + BLOCK // self.width
        packed = self.numbers.reshape(-1)[: count * len(columns)].reshape(count, -1)
        for start in range(0, count, step):
            packed[start : start + step] = self.numbers[start : start + step, columns]
        return packed

    def title(self, column: int) -> str:
        name = self.names and self.names[column]
        return f"column {name!r}" if name else f"column {column + 1}"

    def text(self, row: int, column: int) -> str:
        return next(itertools.islice(self.texts(column), row, None)).strip()

    def sample(self, column: int) -> set[str]:
        return {text.strip() for text in itertools.islice(self.texts(column), SAMPLE)}

    def refuse(self, row: int, column: int, expected: str) -> ValueError:
        text = self.text(row, column)
        held = f"holds {text!r:.40}" if text else "is empty"
        return ValueError(f"row {self.rows[row]}, {self.title(column)} {held}; expected {expected}")

    def listing(self) -> str:
        if self.names is None:
            return f"it has {self.width} columns and no header"
        names = [repr(name[:60]) for name in self.names if name != ROWS]
        shown = names if len(names) < 13 else [*names[:8], "...", *names[-3:]]
        return f"its columns are {', '.join(shown)}"

    def _matches(self, name: str | int) -> list[int]:
        """Columns by their name, or else by their position."""
        if isinstance(name, str):
            is_position = re.fullmatch(r"-?\d+", name)  # -1 is no spelling of the name 1
            for spelling in (str,) if is_position else (str, plain):
                names = map(spelling, self.names or [])
                if found := [i for i, other in enumerate(names) if other == spelling(name)]:
                    return found
            if not is_position:
                return []
        width = self.width - len(self.index)
        return [int(name) % width] if -width <= int(name) < width else []

    def find(self, name: str | int) -> int | None:
        if len(found := self._matches(name)) > 1:
            places = " or ".join(str(self.address(column)) for column in found)
            raise ValueError(f"{len(found)} columns are called {name!r}; give a position: {places}")
        return found[0] if found else None

    def column(self, name: str | int, argument: str) -> int:
        if (found := self.find(name)) is None:
            raise ValueError(f"{argument} is {name!r}, but {self.listing()}")
        return found

    def used(self, request: Request) -> list[int]:
        """The columns that neither the format nor the caller leaves out."""
        if request.glance:
            return []
        asked = (self.column(name, "ignore") for name in request.ignore)
        return sorted(set(range(self.width)) - {*self.unused, *self.index, *asked})

    def address(self, column: int) -> str | int:
        """What finds this column, even from a shell, where a position may be another's name."""
        name = self.names[column] if self.names else ""
        ways: list[str | int] = [name] if re.fullmatch(r"\w[ -~\w]*", name) else []
        ways += [column, column - self.width]
        return next((way for way in ways if self._matches(str(way)) == [column]), column)

    def leaving_out(self, columns: Sequence[int], request: Request) -> str:
        every = sorted({*columns, *(self.column(name, "ignore") for name in request.ignore)})
        return option("ignore", [self.address(column) for column in every])
