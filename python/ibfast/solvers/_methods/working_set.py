"""Few constraints are active: solve on a working set, add the violated rows, and repeat."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._problem.rows import OutputRows, Rows
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._geometry import Estimate

BATCH = 48  # the fewest rows that are added at a time
_COPIES = 4  # of the working set, which any method on it holds at once
_NEAR = 1.1  # times the least margin, up to which a row is likely to become active


def lowest(values: Floats, count: int) -> Indices:
    return np.argsort(values, kind="stable")[:count]


def solve_by_rows(
    rows: Rows, solve: Callable[[Indices], Iterable[Estimate]], chosen: Indices, tol: float
) -> Iterator[Estimate]:
    """Yield ever better estimates that suit all rows, with one multiplier per row.

    `solve` yields the same for the chosen rows alone. It is left as soon as another is violated.
    """
    dropped = np.zeros(len(rows), int)
    while True:
        require_memory("the examples that carry weight", _COPIES * len(chosen) * rows.size)
        for predictor, dual, tail, gap in solve(chosen):
            margins = rows.margins(predictor)
            least = margins[chosen].min()
            if least > 0 and margins.min() < least * (1 - tol / 10):
                break
            spread = np.zeros((2, len(rows)))
            spread[0, chosen], spread[1, chosen] = dual, 0 if tail is None else tail
            yield Estimate(predictor, spread[0], spread[1], gap)
        else:
            return
        stays = margins[chosen] < _NEAR * least
        if gap == 0:  # its multipliers are exact, and tell the active rows from mere ties
            stays[np.argsort(margins[chosen])[np.count_nonzero(dual) + BATCH :]] = False
        elif isinstance(
            rows, OutputRows
        ):  # the optimum is rarely unique, so slack rows would return
            stays[:] = True
        # A row leaves at most twice, so the loop ends even where rounding would make it cycle.
        stays |= dropped[chosen] >= 2
        dropped[chosen[~stays]] += 1
        margins[chosen] = np.inf
        wanted = min(int((margins < _NEAR * least).sum()), max(BATCH, int(stays.sum()) // 3))
        chosen = np.concatenate([chosen[stays], lowest(margins, wanted)])


def first_within(estimates: Iterable[Estimate], tol: float) -> Estimate | None:
    """The first that expects to meet the tolerance, or else the last."""
    found = None
    for found in estimates:
        if found.gap <= tol:
            break
    return found
