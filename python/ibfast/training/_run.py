"""The result of training."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._optimizers import Recipe
from ibfast._problem.entries import scores
from ibfast._problem.labels import comparable_labels, value_targets
from ibfast._problem.vectors import unit
from ibfast._util import checks, frames, storage
from ibfast._util.checks import Floats, Shape
from ibfast._util.formats import fields_of
from ibfast.networks import Model, Network, Weights, loaded_model, outputs_of, stored_model

# Marks the fields that runs gained later, so that sweep folders still recognise their runs.
_NOT_IN_DIGEST = {"ibfast_digest": False}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A trained model and the way it went.

    Attributes
    ----------
    net : Model
    weights : list of ndarray
        One array per layer, first layer first.
    predictor, direction : ndarray or None
        The linear predictor, and the same at length 1. Both have the shape of one example, after
        an axis of outputs if there are several. A model that is not linear has neither. After
        training on a large matrix's `entries`, they and the history are computed on first use.
    intercept : float or ndarray
        One for each output, or 0 if the network has none.
    margin : float
        The smallest of ``y * decision_function(X)``, with labels as signs. With several classes,
        the smallest lead of an example's class over another. Real targets have none to speak of.
    log_loss : float
        The logarithm of the loss at `weights`: summed over examples, unless `reduction` was "mean".
    steps : int
        Steps taken, those of any run that this one continues included.
    stop_reason : str
        "steps", "time", "log_loss" or "limit" for what was reached, "stationary" where no step
        lowers the loss, "precision" where rounding errors hide any progress, "callback" or
        "diverged"; or "stalled", from `settle`. A callback sees "running" until the last record.
    converged : bool
        False if a requested target was missed.
    classes : ndarray or None
        The labels that stand for -1 and +1, or for the outputs. Real targets have none.
    feature_names : list of str or None
        The columns of X, if it was a DataFrame. Those of any later DataFrame are matched to them.
    history : dict of ndarray
        At each record: `step`; `log_time`, the log of the summed effective step sizes, which are 1
        for your own optimiser; `log_loss`; `log_norm` of the weights; `normalized_margin`, which is
        the margin over that norm to the model's degree, or `margin` if it has none; for classes,
        `error`, the share of examples that are misclassified; and any `direction`, which must be in
        `keep` if it takes over 1 GB. With `test`, also `test_loss` and `test_error`. If kept, also
        `weights`, with the layers laid end to end; `predictor`, with any `intercept`; `gradient`,
        of the log loss in the predictor; and `sharpness`. On the way to a flow's limit, `log_time`
        and `log_loss` may overflow, and the weights stop growing, as does all that is measured from
        them.
    """

    # Two are untyped, so that typed code for linear networks needs no narrowing.
    net: Any
    weights: Weights
    predictor: Any
    margin: float
    log_loss: float
    steps: int
    stop_reason: str
    converged: bool
    classes: NDArray[Any] | None
    history: dict[str, NDArray[Any]]
    _loss: str  # its name, or "own"
    _scale: float | None  # of the first weights, if they were drawn
    # What exact continuation needs beyond the fields above.
    _resume: dict[str, Any] | None = None
    # Of the last call of `train`; a flow has none.
    _optimizer: Recipe | None = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)
    intercept: Floats | float = 0.0
    _shape: Shape | None = None  # of one example, if there is no predictor to tell it
    _weighted: bool = False  # whether the examples had weights
    _label_noise: float = 0.0
    feature_names: list[str] | None = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)
    _target_names: list[str] | None = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)
    # One for each row of X, zeros included. Formats 1 and 2 have none, even if `_weighted`.
    _sample_weight: Floats | None = dataclasses.field(default=None, metadata=_NOT_IN_DIGEST)
    _weight_decay: float = 0.0  # of a run that has no optimiser to remember it

    @property
    def direction(self) -> Any:
        if self.predictor is None:
            return None
        return unit(self.predictor.ravel()).reshape(self.predictor.shape)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each example's outputs. A single one is positive for ``classes[1]``."""
        X = frames.by_name("X", X, self.feature_names)
        if isinstance(self.net, Network):
            return scores(X, self.predictor, self.net._outputs) + self.intercept
        examples = np.array(checks.examples(X, shape=self._shape), np.float64, order="C")
        outputs = outputs_of(self.net, [np.array(w, np.float64) for w in self.weights], examples)
        return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return a label for each example or, for real targets, its outputs."""
        outputs = self.decision_function(X)
        if self.classes is None:
            return outputs
        return self.classes[
            outputs.argmax(1) if outputs.ndim > 1 else (outputs > 0).astype(np.intp)
        ]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the accuracy or, for real targets, R squared, averaged over the outputs."""
        X, y = matched(X, y, self)
        predicted = self.predict(X)
        if not len(predicted):
            raise ValueError("X has no examples; expected at least one to score")
        if self.classes is not None:
            return float(np.mean(predicted == comparable_labels(y, len(predicted), self.classes)))
        from sklearn.metrics import r2_score  # scikit-learn loads slowly

        return float(
            r2_score(value_targets(y, len(predicted), predicted[0].size).values, predicted)
        )

    def save(self, path: storage.PathLike) -> None:
        """Write the run to an .npz file, from which `ibfast.load` returns it."""
        storage.save(path, "Run", stored_run(self))

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles get any deferred fields whole."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __repr__(self) -> str:
        margin = "" if self.classes is None else f"margin={self.margin:.6g}, "
        return (
            f"Run({self.net!r}, steps={self.steps}, log_loss={self.log_loss:.6g}, "
            f"{margin}stop_reason={self.stop_reason!r})"
        )


def defer(run: Run, name: str, make: Callable[[], Any]) -> None:
    """Let a new run's "predictor" or "history" be what `make` returns when it is first read."""
    del vars(run)[name]
    vars(run)[f"_make_{name}"] = make


def _deferrable(name: str) -> None:
    """A field that the run holds hides this property, so other runs pay nothing for it."""
    made = functools.cached_property(lambda run: vars(run)[f"_make_{name}"]())
    made.__set_name__(Run, name)
    setattr(Run, name, made)


_deferrable("predictor")
_deferrable("history")


def matched(X: Any, y: Any, run: Run | None = None) -> tuple[Any, Any]:
    """`X` and `y`, with the columns of any DataFrame in the order that `run` was trained on.

    It refuses other columns than those, and a `y` that has the rows of `X` in another order.
    """
    frames.require_same_rows(X, y=y)
    if run is None:
        return X, y
    return frames.by_name("X", X, run.feature_names), frames.by_name("y", y, run._target_names)


def stored_run(run: Run) -> storage.Fields:
    return fields_of("Run", run) | {
        "net": stored_model(run.net),
        "_optimizer": run._optimizer and fields_of("Recipe", run._optimizer),
    }


def restore_run(fields: storage.Fields, net: Model | None) -> Run:
    name, net = fields["net"]["name"], loaded_model(fields["net"], net)
    fields["net"] = net
    if isinstance(net, Network) == (fields["predictor"] is None):
        raise ValueError(f"net is {net!r}, but the run is of another kind of model, a {name}")
    fields["_shape"] = fields.get("_shape") and tuple(fields["_shape"])
    if fields.get("_optimizer"):
        fields["_optimizer"] = Recipe(**fields["_optimizer"])
    return Run(**fields)
