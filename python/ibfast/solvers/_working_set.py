"""Few constraints are active: solve on a working set, add the violated rows, and repeat."""

from collections.abc import Callable

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats

BATCH = 48  # the fewest rows that are added at a time


def lowest(values: Floats, count: int) -> Indices:
    return np.argsort(values, kind="stable")[:count]


def solve_by_rows(
    rows: Rows,
    solve: Callable[[Indices], tuple[Floats, Floats]],
    chosen: Indices,
    tol: float,
) -> tuple[Floats, Floats]:
    """Return a predictor that suits all rows, and one multiplier per row.

    `solve` returns the same for the chosen rows alone.
    """
    dropped = np.zeros(len(rows), int)
    while True:
        predictor, multipliers = solve(chosen)
        margins = rows.margins(predictor)
        least = margins[chosen].min()
        violated = np.flatnonzero(margins < least * (1 - tol / 10))
        if not (least > 0 and len(violated)):
            dual = np.zeros(len(rows))
            dual[chosen] = multipliers
            return predictor, dual
        # A row leaves at most twice, so the loop ends even where rounding would make it cycle.
        stays = (margins[chosen] < 1.1 * least) | (dropped[chosen] >= 2)
        dropped[chosen[~stays]] += 1
        worst = lowest(margins[violated], max(BATCH, int(stays.sum()) // 2))
        chosen = np.concatenate([chosen[stays], violated[worst]])
