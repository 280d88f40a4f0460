"""The whole figures that the command line writes."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from ibfast._base.storage import PathLike, replacing
from ibfast.plot._predictors import predictor, spectrum


def write_predictors(path: PathLike, results: Mapping[str, Any]) -> None:
    """One titled column per result: its predictor above its spectrum."""
    figure = Figure(figsize=(max(2.7 * len(results), 4.5), 5.6), layout="constrained")
    grid = figure.subplots(2, len(results), squeeze=False)
    for (title, result), (top, bottom) in zip(results.items(), grid.T, strict=True):
        predictor(result, ax=top).set_title(title, fontsize=10)
        spectrum(result, ax=bottom)
    for ax in grid[:, 1:].flat:
        ax.set_ylabel("")
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)
