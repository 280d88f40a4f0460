"""What every way of training starts from, and how it ends in a run."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ibfast._native import core
from ibfast._problem.criterion import Criterion, checked_loss, name_of, targets_for
from ibfast._problem.entries import examples_or_entries
from ibfast._problem.labels import Targets, matching_targets
from ibfast._problem.own_loss import Loss
from ibfast._util import checks, frames
from ibfast._util.checks import Floats, Shape
from ibfast.networks import (
    BUILT_IN,
    Form,
    Layered,
    Layers,
    LinearForm,
    Model,
    NonLinear,
    Tangent,
    Weights,
    bind,
    checked_model,
    layer_arrays,
    require_readable,
)
from ibfast.training._run import Run, matched

Init = float | str | Sequence[ArrayLike] | Run

_LARGE_PREDICTOR = 2**18  # values, from which writing them costs more than binding a form to do so


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    net: Any
    form: Form
    shape: Shape  # of one example
    inputs: Floats  # as the form takes them, times the criterion's signs
    criterion: Criterion
    start: Floats  # flat weights
    scale: float | None  # from which they were drawn, at the start of all training
    sample_weight: Floats | None = None  # as given; the criterion has only the positive ones
    feature_names: list[str] | None = None
    target_names: list[str] | None = None
    another_form: Callable[[], Form] = NotImplemented  # one like `form`, for another thread

    @property
    def on_entries(self) -> bool:
        """Whether the inputs are places in the predictor, as for examples from `entries`."""
        return self.inputs.ndim == 1

    @property
    def defers_predictor(self) -> bool:
        """Whether the predictor is far larger than the weights, and no step has to form it."""
        form = self.form
        return self.on_entries and form.predictor_size >= max(_LARGE_PREDICTOR, 2 * form.size)

    @property
    def targets(self) -> Targets:
        return self.criterion.targets

    @property
    def layout(self) -> Hashable:
        """What problems must share to be `stacked`."""
        criterion = self.criterion
        return (
            self.inputs.shape,
            self.targets.classes is None,
            criterion.weights is None,
            criterion.log_scale,
        )

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """The fields that all its runs have in common."""
        return {
            "classes": self.targets.classes,
            "_loss": name_of(self.criterion.loss),
            "_shape": None if self.form.linear else self.shape,
            "_weighted": self.criterion.weights is not None,
            "_sample_weight": self.sample_weight,
            "feature_names": self.feature_names,
            "_target_names": self.target_names,
            "_label_noise": self.criterion.noise,
        }

    def objective(self, threads: int, *, of_predictor: bool = False) -> "core.Objective":
        form = self.form
        model = form.of_predictor if of_predictor and isinstance(form, LinearForm) else form.native
        return core.Objective(model(self.inputs), self.criterion.native(), threads)

    def tested(self, test: Any) -> "Problem":
        """The same model and loss on the test examples."""
        if not isinstance(test, tuple | list) or len(test) != 2:
            raise TypeError(f"test is {test!r:.40}; expected a pair (X, y)")
        try:
            frames.require_same_rows(test[0], y=test[1])
            X = frames.by_name("X", test[0], self.feature_names)
            y = frames.by_name("y", test[1], self.target_names)
            examples = examples_or_entries(examples_or_entries(X, shape=self.shape))
            require_readable(self.net, examples)
            targets = matching_targets(y, len(examples), self.targets)
        except (ValueError, TypeError) as error:
            raise type(error)(f"in test, {error}") from None
        folded = self.form.folds_signs(examples)
        criterion = Criterion(self.criterion.loss, targets, folded, mean=self.criterion.mean)
        single = self.inputs.dtype == np.float32
        inputs = self.form.inputs(examples, criterion.signs, np.float32 if single else np.float64)
        return dataclasses.replace(self, inputs=inputs, criterion=criterion)

    def run(self, weights: Floats, **outcome: Any) -> Run:
        form = self.form
        predictor, intercept = form.affine(weights) if isinstance(form, LinearForm) else (None, 0.0)
        outcome |= {"intercept": intercept, "_scale": self.scale}
        return Run(self.net, form.unpack(weights.copy()), predictor, **self.facts | outcome)


def stacked(problems: list[Problem]) -> Problem:
    """The first, with the examples of all end to end."""
    if len(problems) == 1:
        return problems[0]

    def together(parts: list[Any], *names: str) -> Any:
        present = (name for name in names if getattr(parts[0], name) is not None)
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in present}
        return dataclasses.replace(parts[0], **arrays)

    targets = together([one.targets for one in problems], "signs", "labels", "values")
    criterion = together([one.criterion for one in problems], "weights")
    criterion = dataclasses.replace(criterion, targets=targets, data_sets=len(problems))
    problem: Problem = together(problems, "inputs")
    return dataclasses.replace(problem, criterion=criterion)


def pose(
    net: Model,
    X: ArrayLike,
    y: ArrayLike,
    loss: str | Loss,
    init: Init,
    seed: int,
    copies: int,
    *,
    plainly: bool = False,
    adaptive: bool = False,
    sample_weight: ArrayLike | None = None,
    label_noise: float = 0.0,
    mean: bool = False,
    dtype: DTypeLike = np.float64,
    init_name: str = "init",
) -> Problem:
    """Check the arguments and transform the data. The job holds `copies` of the weights."""
    earlier = init if isinstance(init, Run) else None
    X, y = matched(X, y, earlier)
    frames.require_same_rows(X, sample_weight=sample_weight)
    net, loss, examples = checked_model(net), checked_loss(loss), examples_or_entries(X)
    shape, noise = examples.shape[1:], checks.nonnegative("label_noise", label_noise)
    all_weights = None if sample_weight is None else _checked_weights(sample_weight, len(examples))

    def require_room(size: int) -> None:
        advice = "use a smaller network, or fewer examples"
        checks.require_memory("training", examples.size + copies * size, advice)

    # Bad labels are refused before any costly work, if the number of outputs is known by then.
    targets = None
    if type(net) in BUILT_IN.values():
        outputs = net._stack(shape).outputs if isinstance(net, NonLinear) else net._outputs  # type: ignore[attr-defined]
        targets = targets_for(loss, y, len(examples), outputs)
        if isinstance(init, float | str):  # before the weights are drawn
            shapes: list[Shape] = net._layer_shapes(shape)  # type: ignore[attr-defined]
            require_room(sum(map(math.prod, shapes)))
    layers, scale = starting_layers(net, shape, loss, init, checks.integer("seed", seed, least=0))
    binding = functools.partial(bind, net, examples, layers, plainly=plainly, adaptive=adaptive)
    form = binding()
    if init_name == "init" and isinstance(net, NonLinear):  # whose form would take any width
        Layers(net._layer_shapes(shape)).pack(init_name, layers)
    require_room(form.size)
    start = form.pack(init_name, layers)

    targets = targets or targets_for(loss, y, len(examples), form.outputs)
    if targets.classes is not None and noise >= 1:
        raise ValueError(f"label_noise is {noise}; for classes it is a chance, so expected below 1")
    weights = all_weights
    if weights is not None and not (kept := weights > 0).all():
        examples, targets, weights = examples[kept], targets.only(kept), weights[kept]
    criterion = Criterion(loss, targets, form.folds_signs(examples), weights, noise, mean)
    inputs = form.inputs(examples, criterion.signs, dtype)
    criterion.verify(lambda chosen: form.native(inputs).apply(start, chosen))
    features = (earlier and earlier.feature_names) or frames.column_names(X)
    columns = (earlier and earlier._target_names) or frames.column_names(y)
    names = features, columns if form.outputs > 1 and targets.classes is None else None
    again = functools.partial(binding, checked=False)
    return Problem(net, form, shape, inputs, criterion, start, scale, all_weights, *names, again)


def starting_layers(
    net: Model, shape: Shape, loss: str | Loss, init: Init, seed: int
) -> tuple[Weights, float | None]:
    """The layers, and the scale from which they were first drawn for this loss."""
    if isinstance(init, Run):
        if type(init.net) is not type(net):
            raise ValueError(f"init is a run of {init.net!r}; expected one of {net!r}")
        scale = init._scale if init._loss == name_of(loss) else None
        return layer_arrays("init.weights", init.weights), scale
    if isinstance(init, str) and init == "he":
        if not isinstance(net, Layered | NonLinear | Tangent):
            raise ValueError(
                f"init is 'he', but the fan-ins of {net!r} are not known; pass weights"
            )
        return net.init(shape, scale="he", seed=seed), None
    if isinstance(init, numbers.Real):
        scale = checks.positive("init", init)
        drawn = net.init(shape, scale=scale, seed=seed)
        return layer_arrays(f"{type(net).__name__}.init()", drawn), scale
    if isinstance(init, list | tuple):
        return layer_arrays("init", init), None
    raise TypeError(f"init is {init!r:.40}; expected a scale, 'he', a list of layers or a Run")


def _checked_weights(sample_weight: ArrayLike, count: int) -> Floats:
    weights = np.array(checks.finite_array("sample_weight", sample_weight))
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected ({count},), one per row of X"
        )
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight holds {weights.min():g} in row {weights.argmin()}; expected at least 0"
        )
    if not weights.any():
        raise ValueError("sample_weight is all zeros; expected some example to count")
    return weights
