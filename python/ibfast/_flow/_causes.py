"""Why a flow fell short, in words and figures, and what to do about it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.vectors import length
from ibfast.training import Run

_NOTABLE = 1e4  # a ratio of scales below this never troubles the flow
_SAFE_TOL = 1e-6  # rounding leaves ample room for it on well-scaled data
_NEAR = 1e-2  # a residual that is still worth having, at a looser tolerance


class _Suspect(NamedTuple):
    severity: float  # the factor by which it magnifies rounding errors
    text: str


def explain(
    run: Run,
    examples: NDArray[Any],
    start: list[NDArray[Any]],
    tol: float,
    residual: float = math.inf,
) -> str:
    """The causes that weigh most. `start` holds the first weights."""
    flat = examples.reshape(len(examples), -1)
    if run.steps == 0:
        return "the gradient is zero at the start, so try another init"
    suspects = list(_data(flat))
    explained = math.prod(one.severity for one in suspects)
    suspects += _margin(run, flat, explained) + _start(run, flat, start)
    suspects.append(_Suspect(_SAFE_TOL / tol, f"tol={tol:g} is close to the rounding errors"))
    least = max(_NOTABLE, math.sqrt(max(one.severity for one in suspects)))
    causes = [one.text for one in sorted(suspects, reverse=True) if one.severity >= least]
    if any(not layer.all() for layer in start):
        causes.append("some weights start at zero and may never leave it, so try a random init")
    short = run._loss == "squared" or not run.margin > 0
    if short and not (causes or run._weight_decay):
        causes.append(
            "the network may be too narrow for a best fit, so widen it or stop earlier"
            if run._loss == "squared" or residual < math.inf
            else "it does not separate the classes, and perhaps this network cannot"
        )
    causes = causes or ["rounding errors hide any further progress; another seed may avoid that"]
    if residual < _NEAR:
        causes.append(f"tol={10.0 ** math.ceil(math.log10(3 * residual)):g} accepts this accuracy")
    return ". Also, ".join(causes)


def _data(flat: NDArray[Any]) -> Iterator[_Suspect]:
    def sizes(axis: int) -> NDArray[Any]:
        ends = np.array([flat.max(axis=axis), flat.min(axis=axis)], float)
        return np.asarray(np.abs(ends).max(axis=0))

    remedies = "X / abs(X).max(axis=0)", "X / abs(X).max(axis=1, keepdims=True)"
    for axis, (name, remedy) in enumerate(zip(("column", "row"), remedies, strict=True)):
        values = sizes(axis)
        small, large = np.where(values > 0, values, np.inf).argmin(), values.argmax()
        yield _Suspect(
            values[large] / values[small] if values[small] else 1,
            f"the {name}s of X range in size from {values[small]:.2g} ({name} {small}) to "
            f"{values[large]:.2g} ({name} {large}), so rounding errors of the large ones hide the "
            f"small ones; {remedy} evens them out, though it changes the limit",
        )
    ranges = flat.max(axis=0).astype(float) - flat.min(axis=0)
    offsets = np.divide(sizes(0), ranges, out=np.ones_like(ranges), where=ranges > 0)
    column = offsets.argmax()
    yield _Suspect(
        max(offsets[column], 1),
        f"column {column} of X varies by only {ranges[column]:.2g} around "
        f"{flat[:, column].mean():.2g}; subtract each column's mean, and set intercept=True",
    )


def _margin(run: Run, flat: NDArray[Any], explained: float) -> list[_Suspect]:
    """A narrow margin, as far as the scales of the data have not `explained` it."""
    if run._loss == "squared" or run.predictor is None or not run.margin > 0:
        return []
    margin = run.margin / length(run.predictor) / float(np.abs(flat).max())
    text = (
        f"the classes are barely separable, by {margin:.2g} of the largest entry of X; "
        "drop the examples with the least margins, or give a time"
    )
    return [_Suspect(1 / (margin * explained), text)]


def _start(run: Run, flat: NDArray[Any], start: list[NDArray[Any]]) -> list[_Suspect]:
    """A deep network leaves a small start only after a time of about init ** (2 - degree)."""
    degree, weights = run.net.degree or 1, np.concatenate([layer.ravel() for layer in start])
    scale = length(weights) / math.sqrt(len(weights))
    natural = float(np.abs(flat).max()) ** (-1 / degree)  # gives outputs of about 1
    if degree <= 2 or not 0 < scale < natural:
        return []
    text = (
        f"weights that start near {scale:.1g} stay on a plateau for longer than rounding errors "
        f"allow at this depth; try init={natural:.1g}"
    )
    return [_Suspect(float(np.power(natural / scale, degree - 2)), text)]
