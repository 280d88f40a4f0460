"""What the commands print."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast import _native
from ibfast._comparison import Comparison
from ibfast._problem.labels import real_targets
from ibfast._problem.vectors import length
from ibfast.cli._data import Data
from ibfast.datasets import Arrays
from ibfast.networks import GroupConvolutional, MatrixFactorization
from ibfast.solvers import Solution
from ibfast.training import Run

Figures = dict[str, Any]


def quality(
    model: Any, predicted: NDArray[Any], y: NDArray[Any] | None, prefix: str = ""
) -> Figures:
    """The accuracy or, of a fit to real targets, the root mean square error."""
    fits = isinstance(model, Run) and model.classes is None
    figures: Figures = {f"{prefix}accuracy": None} | ({f"{prefix}error": None} if fits else {})
    if y is None:
        return figures
    if fits:
        errors = predicted.T - real_targets(y, len(predicted))
        return figures | {f"{prefix}error": length(errors) / math.sqrt(errors.size)}
    if (predicted.dtype.kind == "U") != (y.dtype.kind == "U"):
        predicted, y = predicted.astype(str), y.astype(str)
    return {f"{prefix}accuracy": float(np.mean(predicted == y))}


def test_quality(model: Any, test: Arrays | None) -> Figures:
    return quality(
        model, model.predict(test[0]) if test else np.zeros(0), test and test[1], "test_"
    )


def accuracies(model: Any, data: Data) -> Figures:
    return quality(model, model.predict(data.X), data.y) | test_quality(model, data.test)


def run_figures(run: Run, data: Data) -> Figures:
    net, linear = run.net, run.predictor is not None
    return {
        "examples": len(data.X),
        "steps": run.steps,
        "log_loss": run.log_loss,
        "margin": run.margin,
        **(
            {"fitted_intercept": run.intercept}
            if linear and net.intercept and net._outputs == 1
            else {}
        ),
        **accuracies(run, data),
        **_structure(run),
        "stop_reason": run.stop_reason,
        "converged": run.converged,
        "simd": _native.target,
    }


def _structure(run: Run) -> Figures:
    """How many parts of the predictor, or of the first layer, have 1% of the largest one's size."""
    net, direction = run.net, run.direction
    if isinstance(net, MatrixFactorization):
        name, sizes = "rank", np.linalg.svdvals(direction)
    elif isinstance(net, GroupConvolutional):
        name = "blocks"
        sizes = np.linalg.norm(net._blocks(direction.shape).stack(direction), axis=(1, 2))
    else:
        planes = (
            getattr(net, "net", net)._first_layer(run.weights, run._shape)
            if direction is None
            else net._planes(direction)
        )
        name = "frequencies"
        sizes = np.linalg.norm(np.fft.fftn(planes, axes=range(1, planes.ndim)), axis=0)
    return {name: int((sizes > 0.01 * sizes.max()).sum())}


def comparison_figures(comparison: Comparison, data: Data) -> Figures:
    solution = comparison.solution
    return run_figures(comparison.run, data) | {
        "value": solution and solution.value,
        "lower_bound": solution and solution.lower_bound,
        **(_ray_figures(solution) if solution and solution.separable is not None else {}),
        **(
            {"neurons": len(solution.weights[1])}
            if solution and solution.weights and comparison._penalty
            else {}
        ),
        "distance": comparison.distance,
        "margin_gap": comparison.margin_gap,
        "residual": comparison.certificate.residual,
        "converged": comparison.converged,
    }


def _ray_figures(solution: Solution) -> Figures:
    return {"separable": int(solution.separable.sum()), "least_loss": solution.loss}


def print_figures(figures: Figures, as_json: bool) -> None:
    if as_json:
        finite = {
            key: None if isinstance(value, float) and not math.isfinite(value) else value
            for key, value in figures.items()
        }
        print(json.dumps(finite))
        return
    width = max(map(len, figures))
    for key, value in figures.items():
        if value is not None:
            print(f"{key.replace('_', ' '):{width}}  {_text(key, value)}")


def print_table(rows: Mapping[str, Figures], keys: Sequence[str]) -> None:
    lines = [["network", *(key.replace("_", " ") for key in keys)]]
    lines += [[name, *(_text(key, row[key]) for key in keys)] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")


def _text(key: str, value: Any) -> str:
    if isinstance(value, float):
        if key in ("distance", "margin_gap", "residual"):
            return f"{value:.1e}"
        return f"{value:.1%}" if key.endswith("accuracy") else f"{value:.6g}"
    return "-" if value is None else str(value)
