"""Reads a sweep's folder without its function, and without disturbing a sweep that is running."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ibfast.sweeps._folder import POINTS, TABLE, all_outcomes, journal_files
from ibfast.sweeps._table import ResultTable, read_parquet, read_points


def read_folder(folder: Path, net: Any = None) -> tuple[pd.DataFrame, list[str] | None, int | None]:
    """The table so far, and the names and the number of the grid's points, if it recorded them."""
    if not journal_files(folder):
        raise ValueError(f"{folder} is a folder that holds no sweep; expected the out of one")
    outcomes = all_outcomes(folder)
    if (folder / POINTS).exists():
        points = read_points(folder / POINTS)
        rows = [(point, outcomes[key]) for key, point in points.items() if key in outcomes]
        return ResultTable(rows).frame(net), list(next(iter(points.values()), ())), len(points)
    if (folder / TABLE).exists():
        table = read_parquet(folder / TABLE).to_pandas()
    else:
        table = ResultTable([]).frame()
    if (unlisted := len(outcomes) - len(table)) > 0:
        warnings.warn(
            f"{folder} has no record of its grid, so {unlisted} finished points are left out; "
            "run the sweep again, which adds one and repeats none of them",
            stacklevel=3,
        )
    return table, None, None
