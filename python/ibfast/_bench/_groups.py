"""What `ibfast bench` runs unless it is given other sizes."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ibfast._bench import conv, sampling, solving, training
from ibfast._bench._race import Workload
from ibfast._util.grids import expand

_BOTH = ["float32", "float64"]
_SIGNALS: dict[str, list[Any]] = {
    "shape": [(256, 64), (256, 1009), (256, 1024), (256, 28, 28)],
    "dtype": _BOTH,
}
# Each workload with a grid of its arguments.
GROUPS: dict[str, dict[Callable[..., Workload], dict[str, list[Any]]]] = {
    "conv": {
        conv.forward: _SIGNALS,
        conv.backward: _SIGNALS,
        conv.causal: {"shape": [(1, 4_000_000)], "taps": [512]},
    },
    "train": {
        training.linear_step: {"shape": [(32, 64), (128, 784)]},
        training.deep_step: {"shape": [(2000, 784)]},
    },
    "sweep": {
        training.linear_runs: {"shape": [(32, 64)]},
        training.network_runs: {"shape": [(32, 2)], "dtype": _BOTH},
    },
    "solve": {
        solving.generated(solving.fourier_l1): {"shape": [(500, 256)]},
        solving.generated(solving.l2): {"shape": [(1000, 256)]},
        solving.generated(solving.l1): {"shape": [(500, 256)]},
    },
    "langevin": {
        sampling.step: {"shape": [(65_536,)], "dtype": _BOTH},
        sampling.chain: {"shape": [(10_000, 54)]},
    },
}


def chosen(groups: Iterable[str], **given: Any) -> list[Callable[[], Workload]]:
    """The groups' workloads that take all the arguments given. Each is built when it is called."""
    found: list[Callable[[], Workload]] = []
    for group in groups:
        for build, grid in GROUPS[group].items():
            if given.keys() <= inspect.signature(build, follow_wrapped=False).parameters.keys():
                points = expand(grid | {name: [value] for name, value in given.items()})
                found += [functools.partial(build, **point) for point in points]
    return found
