"""The labels of DataFrames, which NumPy drops: the names of columns, and the index of rows."""

import sys
from collections.abc import Sequence
from typing import Any

_MOST_SHOWN = 5  # names in a message


def column_names(table: Any) -> list[str] | None:
    """Those of a pandas or Polars DataFrame or an Arrow table, as text. Arrays have none."""
    if not (hasattr(table, "iloc") or hasattr(table, "select")):
        return None
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    return None if names is None else [str(name) for name in names]


def by_name(name: str, table: Any, fitted: Sequence[str] | None) -> Any:
    """`table`, with its columns in the order of `fitted`. Other names than those are refused.

    Columns go by position if either side has no names, or only pandas's default of 0, 1, 2, ...
    """
    if fitted is None or (given := column_names(table)) is None or given == list(fitted):
        return table
    places = {column: place for place, column in enumerate(given)}
    if places.keys() == set(fitted) and len(given) == len(places) == len(fitted):
        order = [places[column] for column in fitted]
        if hasattr(table, "iloc"):
            return table.iloc[:, order]
        return table.select([given[place] for place in order])
    if are_positions(given) or are_positions(fitted):
        return table
    known = set(fitted)
    faults = {
        "lacks": [column for column in fitted if column not in places],
        "has the unknown": [column for column in given if column not in known],
    }
    found = " and ".join(f"{verb} {_listing(names)}" for verb, names in faults.items() if names)
    raise ValueError(
        f"{name} {found or 'repeats a name, so its columns cannot be put in order'}; expected the "
        f"columns of training, {_listing(fitted)}. To go by position, pass np.asarray({name})"
    )


def require_same_rows(X: Any, **others: Any) -> None:
    """Refuse a Series or DataFrame that has the row labels of `X` in another order.

    Neither pairing is safe to assume. Labels are right if one side was sorted or shuffled alone,
    and positions are right if one side was then given a fresh index.
    """
    if (pandas := sys.modules.get("pandas")) is None or not isinstance(X, pandas.DataFrame):
        return
    for name, other in others.items():
        if not isinstance(other, pandas.Series | pandas.DataFrame) or len(other) != len(X):
            continue
        if not X.index.equals(other.index) and set(X.index) == set(other.index):
            by_label = f"{name}.loc[X.index] to pair them by label, or " * other.index.is_unique
            raise ValueError(
                f"{name} has the index of X in another order, so it is unclear which rows belong "
                f"together; pass {by_label}{name}.to_numpy() to pair them by position"
            )


def are_positions(names: Sequence[str]) -> bool:
    """Whether they are 0, 1, 2, ..., which pandas gives to columns that have no names."""
    return all(name == str(place) for place, name in enumerate(names))


def _listing(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_MOST_SHOWN])) + ", ..." * (len(names) > _MOST_SHOWN)
