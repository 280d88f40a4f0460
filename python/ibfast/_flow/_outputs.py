"""The flow of a smooth model that is not linear.

Its outputs on the N examples are the predictor of a linear network whose examples are the N unit
vectors. That network has the same weights and the same loss, and so the same flow.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ibfast._problem.vectors import length
from ibfast._util.checks import Floats, Shape
from ibfast.networks import Network, StackForm, Weights, bind
from ibfast.training import Problem, Run

_MOST = 4096  # weights, and outputs on all examples: each is the order of a dense matrix
_PROBES, _HALVINGS = 64, 30
# Halving an interval halves a smooth function's change over it. A jump is what keeps this share.
_JUMP, _ROUNDING = 1e-3, 1e-6


class _Outputs(Network):
    """Its one layer holds all the model's weights."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._all = problem, np.arange(len(problem.inputs))
        self._model = problem.form.native(problem.inputs)

    @property
    def degree(self) -> float:  # type: ignore[override]
        return self._problem.form.degree or 1

    @property
    def _outputs(self) -> int:
        return self._problem.form.outputs

    def init(self, shape: Shape | int, *, scale: float = 0.1, seed: int = 0) -> Weights:
        return [self._problem.start]

    def predictor(self, weights: Sequence[Any]) -> Floats:
        return self._model.apply(weights[0], self._all).T.reshape(*self._stacked, -1)

    def backward(self, weights: Sequence[Any], grad_beta: Any) -> Weights:
        return [self._model.apply(weights[0], self._all, grad_beta.reshape(self._outputs, -1).T)]


def linearised(problem: Problem) -> tuple[Problem, Floats]:
    """The linear problem, and its examples."""
    net, form, count = _Outputs(problem), problem.form, len(problem.inputs)
    if form.kinked if isinstance(form, StackForm) else _has_kink(net, problem.start):
        raise ValueError(
            f"net is {problem.net!r}, which has kinks, where gradient flow is not defined; "
            "ib.compare takes it by steps"
        )
    if max(form.size, count * form.outputs) > _MOST:
        raise ValueError(
            f"net has {form.size} weights and {count * form.outputs} outputs on X; for a model "
            f"that is not linear, flow takes at most {_MOST} of each, and train has no limit"
        )
    examples = np.eye(count)
    linear = bind(net, examples, [problem.start], checked=False)
    criterion = dataclasses.replace(problem.criterion, linear=True)
    inputs = linear.inputs(examples, criterion.signs)
    return Problem(net, linear, (count,), inputs, criterion, problem.start, None), examples


def restored(problem: Problem, run: Run) -> Run:
    """A run of the linear problem, as one of the model."""
    history = {key: values for key, values in run.history.items() if key != "direction"}
    if problem.form.degree is None:
        history["margin"] = history.pop("normalized_margin") * np.exp(history["log_norm"])
    names = "margin", "log_loss", "steps", "stop_reason", "converged"
    return problem.run(run.weights[0], history=history, **{key: getattr(run, key) for key in names})


def _has_kink(net: _Outputs, start: Floats) -> bool:
    """Whether the slope jumps on a random line through weights of the start's size."""
    random, size = np.random.default_rng(0), length(start) / np.sqrt(len(start)) or 1
    origin, direction = size * random.standard_normal((2, len(start)))
    upstream = random.standard_normal(net.predictor([start]).shape)

    def slope(place: float) -> float:
        return float(net.backward([origin + place * direction], upstream)[0] @ direction)

    with np.errstate(all="ignore"):
        places = np.linspace(-1, 1, _PROBES)
        slopes = np.array([slope(place) for place in places])
        worst = int(np.abs(np.diff(slopes, 2)).argmax())
        low, high = places[worst], places[worst + 2]
        rough = abs(slope(low) + slope(high) - 2 * slope((low + high) / 2))
        return bool(
            _last_change(slope, low, high) > max(_JUMP * rough, _ROUNDING * np.abs(slopes).max())
        )


def _last_change(slope: Callable[[float], float], low: float, high: float) -> float:
    """Narrow the interval to its least straight half, again and again."""
    for _ in range(_HALVINGS):
        places = np.linspace(low, high, 5)
        first = int(np.abs(np.diff([slope(place) for place in places], 2)).argmax())
        low, high = places[first], places[first + 2]
    return abs(slope(high) - slope(low))
