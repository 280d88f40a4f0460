"""Finds the column of a table of labels that names the examples, and each example's row in it."""

import collections
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._labels import is_whole
from ibfast.datasets._names import split_of
from ibfast.datasets._request import Examples, Request, clean, is_id, option, plain
from ibfast.datasets._table import ROWS, Table

_PANDAS = {"", "unnamed:0", "indexlevel0"}  # the plain names of its index in CSV and Parquet
# How surely two columns name the same things. Above _CHANCE, they must agree.
_WEAK, _CHANCE, _LIKELY, _SURE = range(4)


class _Names(NamedTuple):
    """What may be the examples' names, in either file."""

    title: str | None  # None for the names of files, or of a column without a header
    values: list[str]

    def counts(self) -> bool:
        """From 0 as in Python, or from 1 as in R."""
        numbered = (enumerate(self.values, first) for first in (0, 1))
        return any(all(name.strip() == str(at) for at, name in pairs) for pairs in numbered)

    def repeats(self) -> bool:
        return len(set(self.values)) < len(self.values)

    def are_ids(self) -> bool:
        """A pandas index of numbers is seldom more than the rows' places in some other table."""
        if self.title in _PANDAS:
            return not self.values[0].strip().isdecimal()
        return bool(self.title and (self.title.endswith("id") or is_id(self.title)))


_Pair = tuple[int, _Names, _Names]  # a column of the table, the examples' names, and its own


class Match(NamedTuple):
    merit: tuple[int, ...]  # its bond, the examples that it places, and signs that it is no chance
    ours: list[str]  # the examples' names
    theirs: list[str]  # those in the table
    column: int
    rows: list[int]  # each example's, or -1

    def absent(self) -> NDArray[np.bool_]:
        """The rows that lack their example."""
        unused = ~np.isin(range(len(self.theirs)), self.rows)
        return unused & ~_of_other_splits(self.ours, self.theirs) if unused.any() else unused

    def is_headed(self) -> bool:
        """Whether the first name has another form than the rest, as image has above 1.png."""
        forms = [re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", name)) for name in self.theirs]
        return forms[0] not in forms[1:]


def best_match(found: Examples, table: Table, request: Request) -> Match | None:
    matches, bound = [], {}
    for column, ours, theirs in _pairs(found, table, request):
        worded = bool(np.isinf(table.numbers[-1, column]))
        named = bool(table.names and is_id(table.names[column]))
        if (bond := _bond(ours, theirs, worded, named)) > _CHANCE:
            bound[column] = ours.values[0]
        for rows in _rows(ours.values, theirs.values):
            known = [row for row in rows if row >= 0]
            shuffled = bond == _CHANCE and 2 * len(known) > len(rows) and known != sorted(known)
            if len(known) == len(rows) or (bond > _CHANCE and known) or shuffled:
                merit = bond, len(known), worded, named
                matches.append(Match(merit, ours.values, theirs.values, column, rows))
    best = max(matches, key=lambda match: match.merit, default=None)
    # Of two columns, the one that does not match may hold the labels.
    excused = best and table.width == 2 and best.column not in bound
    if bound and not excused and not (best and best.merit[0] > _CHANCE):
        raise lacks_names(bound[min(bound)])
    for other in matches:
        rival = best and other.merit == best.merit and other.column != best.column
        if best and rival and other.rows != best.rows:
            raise ValueError(
                f"{table.title(best.column)} and {table.title(other.column)} may each name the "
                f"examples; call the right one id, or give the labels' with {option('label')}"
            )
    return best


def lacks_names(name: str) -> ValueError:
    return ValueError(
        f"expected a table with a column of the examples' names, such as {name!r}, each once"
    )


def _pairs(found: Examples, table: Table, request: Request) -> Iterator[_Pair]:
    """Each column that may name the examples, with each set of their own names."""
    label = None if request.label is None else table.find(request.label)
    own = functools.cache(lambda key: _Names(key, list(found.keys[key]())))
    titles = [plain(name) for name in table.names] if table.names else [None] * table.width
    others = [at for at, title in enumerate(titles) if title not in request.label_names]
    others = [at for at in others if at != label]
    # Unless the labels are known, the last column left would be taken for them.
    if len(others) < table.width or table.names is None:
        yield from _shared_feature(found, table, {at: titles[at] for at in others})
    for column in others:
        title, values = titles[column], table.numbers[:, column]
        # Parquet's unseen row numbers can only be the other half of a pandas index.
        keys = [key for key in found.keys if ROWS not in (key, title) or _PANDAS & {key, title}]
        if keys and (title in keys or _is_varied(values)):
            theirs = _Names(title, list(table.texts(column)))
            yield from ((column, own(key), theirs) for key in keys if own(key).values)


def _is_varied(values: Floats) -> bool:
    """Whether a column has words, or numbers of which most differ."""
    return bool(np.isinf(values).any() or 2 * len(np.unique(values)) > len(values))


def _shared_feature(found: Examples, table: Table, titles: dict[int, str | None]) -> list[_Pair]:
    """Of the features that show the two files' rows to differ, the most varied, if there is one."""
    features: dict[str | None, int] = {plain(one): at for at, one in enumerate(found.columns or ())}
    features = features or ({None: 0} if found.rows else {})  # without a header, ids come first
    keys = []
    for column, title in ((at, title) for at, title in titles.items() if title in features):
        ours, theirs = found.X[:, features[title]], table.numbers[:, column]
        if np.array_equal(ours, theirs):
            continue
        count = len(np.unique(ours))
        # Measurements may overlap in part, as a day's and the next day's do. Ids may not.
        ids = count == len(ours) and is_whole(ours) and np.isin(ours, theirs).mean() > 0.5
        shuffled = title and np.array_equal(np.sort(ours), np.sort(theirs))
        if ids or shuffled:
            keys.append((count, column, title, ours, theirs))
    if not keys:
        return []
    _, column, title, *both = max(keys, key=lambda key: key[0])
    first, second = (_Names(title, [*map(str, values.tolist())]) for values in both)
    return [(column, first, second)]


def _bond(ours: _Names, theirs: _Names, worded: bool, named: bool) -> int:
    # The numbers that pandas and R give any rows say nothing, unless all agree.
    sides = (ours, theirs) if len(ours.values) == len(theirs.values) else (theirs,)
    if ROWS in (ours.title, theirs.title) or any(one.title == "" and one.counts() for one in sides):
        return _WEAK
    if ours.values == theirs.values and ours.repeats():
        return _WEAK
    if ours.title is None:  # any numbers may happen to be those in the names of files
        return _SURE if worded else _LIKELY
    if ours.title == theirs.title or {ours.title, theirs.title} <= _PANDAS:
        return _SURE
    ids = ours.are_ids() and theirs.are_ids() and (named or theirs.title in _PANDAS)
    unrelated = theirs.repeats() or theirs.counts() or (worded and ours.counts())
    return _SURE if ids and not unrelated else _CHANCE


def _rows(ours: list[str], theirs: list[str]) -> Iterator[list[int]]:
    """For each way to spell names, the row of each of ours, where neither side repeats it."""
    if ours == theirs:  # even if some repeat
        yield list(range(len(ours)))
        return
    others = _of_other_splits(ours, theirs)  # whose images may have the same names
    theirs = ["/" if other else name for name, other in zip(theirs, others, strict=True)]
    spelt = (zip(*map(_spellings, names), strict=True) for names in (ours, theirs))
    for wanted, given in zip(*spelt, strict=True):
        counts = collections.Counter(wanted + given)
        rows = {name: row for row, name in enumerate(given) if counts[name] == 2}
        yield [rows.get(name, -1) for name in wanted]


def _of_other_splits(ours: list[str], theirs: list[str]) -> NDArray[np.bool_]:
    def split(path: str) -> str | None:
        """That which the nearest of a file's two folders is named for."""
        return next(filter(None, map(split_of, re.split(r"[/\\]", path)[-2:-4:-1])), None)

    if (own := split(ours[0])) is None or any(split(name) != own for name in ours):
        return np.zeros(len(theirs), bool)
    return np.array([split(name) not in (None, own) for name in theirs])


def _spellings(name: str) -> tuple[str, ...]:
    """With fewer and fewer folders, and then without suffix, case, punctuation and padding."""
    parts = clean(name).replace("\\", "/").split("/")
    stem = re.sub(r"(\.[a-z]\w{1,3}|(?<=\d)\.0)+$| 00:00:00$", "", parts[-1].casefold())
    stem = re.sub(r"(?<=\w)[-. ]", "_", stem).lstrip("0")
    return (
        *("/".join(parts[-count:]) for count in (3, 2, 1)),
        "/".join([*parts[-2:-1], stem]),
        stem,
    )
