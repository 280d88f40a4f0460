"""What runs of the same kind share: a posed problem, and the way to train on it."""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from ibfast._native import core
from ibfast.networks import BUILT_IN, LinearForm
from ibfast.training._history import require_predictor
from ibfast.training._options import Options
from ibfast.training._problem import Problem, pose
from ibfast.training._run import Run

COPIES = 12  # of the weights, that a run holds at most
_MOST_IN_LANES = 2**18  # examples. Each costs a place for every lane in the list of a batch
_WIDEST = 8  # lanes in a vector of doubles


class Job(NamedTuple):
    options: Options  # of the run that it was posed for
    problem: Problem
    test: Problem | None
    in_lanes: bool = False

    @classmethod
    def of(cls, options: Options) -> "Job":
        rule = options.optimizer
        if rule.step_size is None and options.label_noise:
            raise ValueError(
                f"label_noise is {options.label_noise}, which needs a step_size, as in ib.GD(0.01)"
            )
        require_predictor(options.keep, options.net)
        problem = pose(
            *(options.net, options.X, options.y, options.loss, options.init, options.seed, COPIES),
            # A transform and its inverse would change a frozen array by rounding.
            plainly=options.frozen or not rule.in_any_basis,
            adaptive=rule.in_changing_basis and not options.frozen,
            sample_weight=options.sample_weight,
            label_noise=options.label_noise,
            mean=options.reduction == "mean",
            dtype=options.dtype,
        )
        if options.rates and len(options.rates) != len(shapes := problem.form.shapes):
            raise ValueError(
                f"rates has {len(options.rates)} factors; expected {len(shapes)}, one for each "
                f"array of weights, whose shapes are {shapes}"
            )
        return cls(options, problem, None if options.test is None else problem.tested(options.test))

    @property
    def calls_back(self) -> bool:
        """Whether it runs a user's code, which need not be safe to call from several threads."""
        options = self.options
        built_in = type(options.net) in BUILT_IN.values() and isinstance(options.loss, str)
        return not built_in or options.optimizer.name is None or options.callback is not None

    def for_many(self, own_data: bool) -> "Job":
        """In lanes, if that is faster. It depends on this run alone, as the run's bits must."""
        options, problem, rule = self.options, self.problem, self.options.optimizer
        if rule.name is None or not isinstance(options.loss, str):
            return self
        if isinstance(problem.form, LinearForm) and (own_data or rule.batch_size):
            return self  # its runs gain only by reading the same rows
        suits = len(problem.inputs) <= _MOST_IN_LANES and problem.form.suits_lanes(problem.inputs)
        takes = suits and core.optimizer(rule.name, rule.settings, [(1,)], _WIDEST) is not None
        return self._replace(in_lanes=takes)

    def for_another_thread(self) -> "Job":
        """A linear network's native map holds scratch."""
        if not self.problem.form.linear:
            return self
        form = self.problem.another_form()
        problem, test = (one and dataclasses.replace(one, form=form) for one in self[1:3])
        return self._replace(problem=problem, test=test)  # type: ignore[arg-type]


def kind_of(options: Options, net: Hashable) -> tuple[Hashable, Hashable]:
    """Runs that agree in both share a job: in all but their data, and in those."""
    init, rates = options.init, options.rates
    start: Hashable = None
    if isinstance(init, Run):
        start = (
            id(type(init.net)),
            *(tuple(one or ()) for one in (init.feature_names, init._target_names)),
        )
    loss = options.loss if isinstance(options.loss, str) else id(options.loss)
    way = (
        *(net, loss, options.reduction, options.optimizer.family, options.dtype, options.keep),
        *(options.label_noise, options.callback is None, rates and (len(rates), 0 in rates), start),
    )
    return way, (id(options.X), id(options.y), id(options.sample_weight), id(options.test))
