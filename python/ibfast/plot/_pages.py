"""The whole figures that the command line writes."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ibfast._util.storage import PathLike, replacing
from ibfast.networks import Embedding, GroupConvolutional, MatrixFactorization, Sequential
from ibfast.plot._boundary import boundary
from ibfast.plot._convergence import convergence, history, run_of
from ibfast.plot._filters import filters
from ibfast.plot._predictors import predictor, spectrum
from ibfast.plot._structure import blocks, singular_values
from ibfast.plot._text import LITERAL
from ibfast.training import Run

_STRUCTURES: dict[type, Any] = {MatrixFactorization: singular_values, GroupConvolutional: blocks}


def write_predictors(
    path: PathLike,
    results: Mapping[str, Any],
    descents: Sequence[Sequence[Run]] = (),
    data: tuple[Any, Any] | None = None,
) -> None:
    """One titled column per result: its predictor above its spectrum.

    Comparisons come with the descents to draw beside their flows, in a third row. Runs with test
    curves show those there. Given `data` with one or two features, the boundary is drawn in place
    of the spectrum.
    """
    tested = all("test_loss" in getattr(result, "history", ()) for result in results.values())
    count = 3 if descents or tested else 2
    figure = Figure(figsize=(max(2.9 * len(results), 4.5), 2.8 * count), layout="constrained")
    grid = figure.subplots(count, len(results), squeeze=False)
    for i, (title, result) in enumerate(results.items()):
        if data and _has_boundary(run_of(result), data[0]):
            boundary(result, *data, ax=grid[0, i])
            predictor(result, ax=grid[1, i])
        else:
            predictor(result, ax=grid[0, i])
            _STRUCTURES.get(type(run_of(result).net), spectrum)(result, ax=grid[1, i])
        grid[0, i].set_title(title, fontsize=10, **LITERAL)
        if descents:
            convergence(result, runs=descents[i], ax=grid[2, i])
        elif tested:
            history(result, "test_loss" if result.classes is None else "test_error", ax=grid[2, i])
    for row in grid:
        names = [ax.get_ylabel() for ax in row]
        for ax, name, before in zip(row[1:], names[1:], names, strict=False):
            ax.set_ylabel("" if name == before else name)
    _write(path, figure)


def write_filters(path: PathLike, model: Any) -> None:
    figure = Figure(figsize=(4.5, 4.8), layout="constrained")
    filters(model, ax=figure.subplots()).set_title(
        "First filters, and their singular values", fontsize=10
    )
    _write(path, figure)


def write_ratios(path: PathLike, races: Any) -> None:
    """A bar for each row of the benchmarks' table, from 1 to its ratio."""
    tables = dict(list(races.groupby("table", sort=False)))
    heights = [len(rows) + 0.5 for rows in tables.values()]
    figure = Figure((8, 0.9 + 0.16 * sum(heights) + 0.3 * len(tables)), layout="constrained")
    axes = figure.subplots(len(tables), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for ax, (title, rows) in zip(axes, tables.items(), strict=True):
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in rows.ratio]
        bars = ax.barh(range(len(rows)), rows.ratio - 1, left=1, color=colours)
        labels = [f"{row.ratio:.3g}x {row.peer}" for row in rows.itertuples()]
        ax.bar_label(bars, labels, padding=3, fontsize=7)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set_yticks(range(len(rows)), rows.work, fontsize=7)
        ax.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
        ax.set_title(title, fontsize=9, loc="left")
    ax.set_xlim(min(*races.ratio, 1) / 2, 3 * max(*races.ratio, 1))
    ax.set_xlabel("the fastest peer's time over ibfast's")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter("{x:g}")
    _write(path, figure)


def _has_boundary(run: Run, X: Any) -> bool:
    """Tokens have nothing between them, and several real targets no one picture."""
    if X.shape[1:] not in ((1,), (2,)):
        return False
    net = getattr(run.net, "net", run.net)
    tokens = isinstance(net, Sequential) and isinstance(net.layers[0], Embedding)
    return not tokens and run.predict(X[:1]).ndim == 1


def _write(path: PathLike, figure: Figure) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
