"""The result of training."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._optimizers import Recipe
from ibfast._problem.vectors import unit
from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of
from ibfast.networks import BUILT_IN, Network, Weights, checked_network, scores


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A trained network and the way it went.

    Attributes
    ----------
    net : Network
    weights : list of ndarray
        One array per layer, first layer first.
    predictor, direction : ndarray
        The linear predictor, and the same at length 1. Both have the shape of one example, after
        an axis of outputs if there are several.
    margin : float
        The smallest of ``y * decision_function(X)``, with labels as signs. With several classes,
        the smallest lead of an example's class over another.
    log_loss : float
        The logarithm of the loss summed over examples, at `weights`.
    steps : int
        Steps taken, those of any run that this one continues included.
    stop_reason : str
        "steps", "time", "log_loss" or "limit" for what was reached, "stationary" where no step
        lowers the loss, "precision" where rounding errors hide any progress, or "diverged".
    converged : bool
        False if a requested target was missed.
    classes : ndarray or None
        The labels that stand for -1 and +1, or for the outputs. The squared loss has none.
    history : dict of ndarray
        At log-spaced points from the start to the end: `step`; `log_time`, the log of the summed
        effective step sizes; `log_loss`; `log_norm` of the weights; `normalized_margin`, which is
        the margin over that norm to the network's degree; and `direction`. If kept, also `weights`,
        with the layers laid end to end, and `gradient`, of the log loss in the predictor. On the
        way to a flow's limit, `log_time` and `log_loss` may overflow, and `weights` stop growing.
    """

    net: Network
    weights: Weights
    predictor: Floats
    margin: float
    log_loss: float
    steps: int
    stop_reason: str
    converged: bool
    classes: NDArray[Any] | None
    history: dict[str, NDArray[Any]]
    _loss: str
    _scale: float | None  # of the first weights, if they were drawn
    # What exact continuation needs beyond the fields above.
    _resume: dict[str, Any] | None = None
    # Of the last call of `train`. A flow has none.
    _optimizer: Recipe | None = dataclasses.field(default=None, metadata={"digest": False})

    @property
    def direction(self) -> Floats:
        return unit(self.predictor.ravel()).reshape(self.predictor.shape)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each example's outputs. A single one is positive for ``classes[1]``."""
        return scores(X, self.predictor, self.net._outputs)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return a label for each example or, after the squared loss, its outputs."""
        outputs = self.decision_function(X)
        if self.classes is None:
            return outputs
        return self.classes[
            outputs.argmax(1) if outputs.ndim > 1 else (outputs > 0).astype(np.intp)
        ]

    def save(self, path: storage.PathLike) -> None:
        """Write the run to an .npz file, from which `ibfast.load` returns it."""
        storage.save(path, "Run", stored_run(self))

    def __repr__(self) -> str:
        return (
            f"Run({self.net!r}, steps={self.steps}, log_loss={self.log_loss:.6g}, "
            f"margin={self.margin:.6g}, stop_reason={self.stop_reason!r})"
        )


def stored_run(run: Run) -> storage.Fields:
    name = type(run.net).__name__
    settings = vars(run.net) if BUILT_IN.get(name) is type(run.net) else None
    return fields_of("Run", run) | {
        "net": {"name": name, "settings": settings},
        "_optimizer": run._optimizer and fields_of("Recipe", run._optimizer),
    }


def restore_run(fields: storage.Fields, net: Network | None) -> Run:
    name, settings = fields["net"]["name"], fields["net"]["settings"]
    if settings is not None:
        saved = BUILT_IN[name](**settings)
        if net is not None and net != saved:
            raise ValueError(f"net is {net!r}, but the run's network is {saved!r}")
        net = saved
    if net is None:
        raise ValueError(f"its network is a custom {name}; pass one as net=")
    fields["net"] = checked_network(net)
    if fields.get("_optimizer"):
        fields["_optimizer"] = Recipe(**fields["_optimizer"])
    return Run(**fields)
