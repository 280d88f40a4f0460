"""What every way of training starts from, and how it ends in a run."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ibfast._base import checks
from ibfast._base.checks import Floats
from ibfast._base.labels import two_classes
from ibfast._base.losses import loss_named
from ibfast.networks import Network
from ibfast.networks._binding import bind, checked_network
from ibfast.networks._model import Model, layer_arrays
from ibfast.training._run import Run

Init = float | Sequence[ArrayLike] | Run


@dataclasses.dataclass(frozen=True)
class Problem:
    net: Network
    model: Model
    rows: Floats  # the examples times their signs, in the model's basis, padded
    classes: NDArray[Any]
    loss: str
    start: Floats  # flat weights

    def run(self, weights: Floats, **outcome: Any) -> Run:
        predictor = self.model.basis.decode(self.model.map.predict(weights))
        layers = self.model.unpack(weights.copy())
        return Run(self.net, layers, predictor, classes=self.classes, **outcome)


def pose(
    net: Network, X: ArrayLike, y: ArrayLike, loss: str, init: Init, seed: int, copies: int
) -> Problem:
    """Check the arguments and transform the data. The job holds `copies` of the weights."""
    net = checked_network(net)
    loss_named(loss)
    seed = checks.integer("seed", seed, least=0)
    examples = checks.examples(X)
    signs, classes = two_classes(y, len(examples))
    shape = examples.shape[1:]
    if isinstance(init, Run):
        if type(init.net) is not type(net):
            raise ValueError(f"init is a run of {init.net!r}; expected one of {net!r}")
        layers = layer_arrays("init.weights", init.weights)
    elif isinstance(init, numbers.Real):
        drawn = net.init(shape, scale=checks.positive("init", init), seed=seed)
        layers = layer_arrays(f"{type(net).__name__}.init()", drawn)
    elif isinstance(init, list | tuple):
        layers = layer_arrays("init", init)
    else:
        raise TypeError(f"init is {init!r:.40}; expected a scale, a list of layers or a Run")
    model = bind(net, shape, layers)
    checks.require_memory("training", examples.size + copies * model.size)
    start = model.pack("init", layers)
    return Problem(net, model, model.basis.signed_rows(examples, signs), classes, loss, start)
