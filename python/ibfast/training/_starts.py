"""Where each run of a batch starts: at random weights, at given ones, or where a run ended."""

from typing import Any

import numpy as np

from ibfast._util.checks import Floats
from ibfast.networks import BUILT_IN, deviations
from ibfast.training._job import Job
from ibfast.training._options import Options
from ibfast.training._problem import starting_layers
from ibfast.training._run import Run

# As `DescentState` in cpp/descent/descent.hpp.
STATE = np.dtype([("step", "u8"), ("pivot", "u8"), ("time", "f8"), ("exponent", "f8")])


def is_drawn(options: Options) -> bool:
    """Whether its weights are normal numbers times known deviations, and so need no check."""
    return isinstance(options.init, float | str) and type(options.net) in BUILT_IN.values()


class Starts:
    """Arrays and lists with one item for each run."""

    def __init__(self, job: Job, options: list[Options]) -> None:
        self._job, count = job, len(options)
        self.weights = np.empty((count, job.problem.form.size))
        self.states = np.zeros(count, STATE)
        self.seeds = [one.seed % 2**64 for one in options]
        self.scales: list[float | None] = [None] * count  # from which the weights were first drawn
        self.memories: dict[int, Any] = {}  # of the optimiser, where a run hands one on
        self.earlier: dict[int, Run] = {}  # the runs that are continued

        net, shape = job.problem.net, job.problem.shape
        fan_ins = net._random_fan_ins(shape) if type(net) in BUILT_IN.values() else None
        drawn = []
        for i, one in enumerate(options):
            if one is job.options:
                self.weights[i], self.scales[i] = job.problem.start, job.problem.scale
            elif fan_ins and isinstance(one.init, float | str):
                drawn.append(i)
            else:
                layers, self.scales[i] = starting_layers(net, shape, one.loss, one.init, one.seed)
                self.weights[i] = job.problem.form.pack("init", layers)
            if isinstance(one.init, Run) and one.init._resume is not None:
                self._continue(i, one.init, one.init._resume, one.optimizer.recipe.memory)
        if fan_ins and drawn:
            self._draw(drawn, options, fan_ins)

    def _draw(self, places: list[int], options: list[Options], fan_ins: list[int]) -> None:
        """The bits of the network's `init`, at a fraction of its cost for each run."""
        form = self._job.problem.form
        rows = np.empty((len(places), form.size))
        of_seed: dict[int, Floats] = {}
        for i, row in zip(places, rows, strict=True):
            if (known := of_seed.setdefault(seed := options[i].seed, row)) is row:
                np.random.default_rng(seed).standard_normal(out=row)
            else:
                row[:] = known
            if isinstance(init := options[i].init, float):
                self.scales[i] = init
        sizes = [end - start for start, end in form.spans]
        scales = np.array([self.scales[i] or 0.0 for i in places])[:, None]
        rows *= (
            scales
            if scales.all()
            else np.where(scales, scales, np.repeat(deviations(fan_ins, "he"), sizes))
        )
        self.weights[places] = form.encode(rows)

    def _continue(self, i: int, run: Run, resume: dict[str, Any], memory: str | None) -> None:
        self.earlier[i], self.states[i], self.seeds[i] = run, tuple(resume["state"]), resume["seed"]
        if resume["weights"].shape != self.weights[i].shape:
            return
        if memory and run._optimizer and run._optimizer.memory == memory:
            self.memories[i] = resume["memory"]
        # The loop's own weights spare a transform's rounding, unless the run's were edited.
        pairs = zip(self._job.problem.form.unpack(resume["weights"]), run.weights, strict=True)
        if all(
            np.array_equal(ours.astype(np.asarray(theirs).dtype), theirs) for ours, theirs in pairs
        ):
            self.weights[i] = resume["weights"]
