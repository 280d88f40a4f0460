"""Few constraints are active: solve on a working set, add the violated rows, and repeat."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.groups import Indices
from ibfast._problem.rows import OutputRows, Rows
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._geometry import Estimate

BATCH = 48  # the fewest rows that are added at a time
_COPIES = 4  # of the working set, which any method on it holds at once
_NEAR = 1.1  # times the least margin, up to which a row is likely to become active


def lowest(values: Floats, count: int) -> Indices:
    return np.argsort(values, kind="stable")[:count]


class WorkingSet:
    """The rows that a problem is solved on, among `count`."""

    def __init__(self, count: int, chosen: Indices) -> None:
        self.chosen, self._dropped = chosen, np.zeros(count, int)

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """A row leaves at most twice, so that rounding cannot make a loop cycle."""
        stays = wanted | (self._dropped[self.chosen] >= 2) | ~wanted.any()
        self._dropped[self.chosen[~stays]] += 1
        self.chosen = self.chosen[stays]

    def renew(self, wanted: NDArray[np.bool_], margins: Floats, below: float) -> None:
        """Keep the wanted rows, and add the worst of the others whose margins are `below`."""
        margins = margins.copy()
        margins[self.chosen] = np.inf
        self.keep(wanted)
        count = min(int((margins < below).sum()), max(BATCH, len(self.chosen) // 3))
        self.chosen = np.concatenate([self.chosen, lowest(margins, count)])

    def spread(self, values: Floats | float) -> Floats:
        """One value for each chosen row, with zeros for the others."""
        spread = np.zeros(len(self._dropped))
        spread[self.chosen] = values
        return spread


def solve_by_rows(
    rows: Rows, solve: Callable[[Indices], Iterable[Estimate]], start: Indices, tol: float
) -> Iterator[Estimate]:
    """Yield ever better estimates that suit all rows, with one multiplier per row.

    `solve` yields the same for the chosen rows alone. It is left as soon as another is violated.
    """
    working = WorkingSet(len(rows), start)
    while True:
        chosen = working.chosen
        require_memory(
            "the examples that carry weight", _COPIES * len(chosen) * rows.size, TAKE_FEWER
        )
        for predictor, dual, tail, gap in solve(chosen):
            margins = rows.margins(predictor)
            least = margins[chosen].min()
            if least > 0 and margins.min() < least * (1 - tol / 10):
                break
            tail = working.spread(0.0 if tail is None else tail)
            yield Estimate(predictor, working.spread(dual), tail, gap)
        else:
            return
        stays = margins[chosen] < _NEAR * least
        if gap == 0:  # its multipliers are exact, and tell the active rows from mere ties
            stays[np.argsort(margins[chosen])[np.count_nonzero(dual) + BATCH :]] = False
        elif isinstance(rows, OutputRows):
            stays[:] = True  # the optimum is rarely unique, so slack rows would return
        working.renew(stays, margins, _NEAR * least)


def first_within(estimates: Iterable[Estimate], tol: float) -> Estimate | None:
    """The first that expects to meet the tolerance, or else the last."""
    found = None
    for found in estimates:
        if found.gap <= tol:
            break
    return found
