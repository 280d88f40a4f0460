"""What every way of training starts from, and how it ends in a run."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ibfast._problem.coupled import LOSSES
from ibfast._problem.labels import Targets, class_targets, value_targets
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.networks import LinearForm, Network, bind, checked_network, layer_arrays
from ibfast.training._run import Run

Init = float | Sequence[ArrayLike] | Run


@dataclasses.dataclass(frozen=True)
class Problem:
    net: Network
    model: LinearForm
    rows: Floats  # the examples times their signs, in the model's basis, padded
    targets: Targets
    loss: str
    start: Floats  # flat weights
    scale: float | None  # from which they were drawn, at the start of all training

    def run(self, weights: Floats, **outcome: Any) -> Run:
        predictor = self.model.basis.decode(self.model.map.predict(weights))
        layers = self.model.unpack(weights.copy())
        return Run(
            self.net,
            layers,
            predictor,
            classes=self.targets.classes,
            _loss=self.loss,
            _scale=self.scale,
            **outcome,
        )


def pose(
    net: Network,
    X: ArrayLike,
    y: ArrayLike,
    loss: str,
    init: Init,
    seed: int,
    copies: int,
    plainly: bool = False,
) -> Problem:
    """Check the arguments and transform the data. The job holds `copies` of the weights."""
    net = checked_network(net)
    checks.one_of("loss", loss, LOSSES)
    seed = checks.integer("seed", seed, least=0)
    examples = checks.examples(X)
    targets = (value_targets if loss == "squared" else class_targets)(
        y, len(examples), net._outputs
    )
    shape, scale = examples.shape[1:], None
    if isinstance(init, Run):
        if type(init.net) is not type(net):
            raise ValueError(f"init is a run of {init.net!r}; expected one of {net!r}")
        layers = layer_arrays("init.weights", init.weights)
        scale = init._scale if init._loss == loss else None
    elif isinstance(init, numbers.Real):
        scale = checks.positive("init", init)
        drawn = net.init(shape, scale=scale, seed=seed)
        layers = layer_arrays(f"{type(net).__name__}.init()", drawn)
    elif isinstance(init, list | tuple):
        layers = layer_arrays("init", init)
    else:
        raise TypeError(f"init is {init!r:.40}; expected a scale, a list of layers or a Run")
    model = bind(net, shape, layers, plainly=plainly)
    checks.require_memory("training", examples.size + copies * model.size)
    start = model.pack("init", layers)
    rows = model.inputs(examples, targets.signs)
    return Problem(net, model, rows, targets, loss, start, scale)
