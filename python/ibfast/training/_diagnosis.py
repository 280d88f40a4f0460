"""Why training could not start, diverged, or fell short."""

import math
import sys
from typing import NamedTuple

import numpy as np

from ibfast._optimizers import Rule
from ibfast._problem.own_loss import Loss
from ibfast._util.checks import Floats
from ibfast._util.errors import ConvergenceWarning, DivergenceError, warn_unconverged
from ibfast.networks import Layered, NonLinear
from ibfast.training._job import Job
from ibfast.training._options import Options
from ibfast.training._problem import Problem
from ibfast.training._run import Run

_OVERFLOWING = math.log(sys.float_info.max)  # as a log loss
_HOPELESS = -100  # as a margin: the exponential loss is then too steep for any useful step


class Outcome(NamedTuple):
    run: Run
    job: Job
    options: Options

    def result(self) -> Run:
        """The run as `train` gives it, with its error or warning."""
        if isinstance(trouble := self.trouble(), ConvergenceWarning):
            warn_unconverged(str(trouble))
        elif trouble:
            raise trouble
        return self.run

    def trouble(self) -> Exception | None:
        """Finding it may take a pass over the data."""
        run, problem = self.run, self.job.problem
        if run.converged:
            return None
        if run.stop_reason != "diverged":
            return ConvergenceWarning(
                f"the log loss is {run.log_loss:.6g} after {run.steps} steps, above the requested "
                f"{self.options.log_loss:g}; {_advice(run)}"
            )
        assert run._resume is not None
        if not math.isfinite(run.log_loss) and run.steps == getattr(self.options.init, "steps", 0):
            cause = _cause_of_bad_loss(problem, run._resume["weights"])
            return ValueError(f"at the starting weights, {cause}")
        return DivergenceError(
            f"training diverged at step {run.steps + 1}, from a log loss of {run.log_loss:.4g}; "
            f"{_cause_of_divergence(problem, self.options.optimizer, run, run._resume['weights'])}",
            run.steps + 1,
            run,
        )


def _cause_of_divergence(problem: Problem, rule: Rule, run: Run, weights: Floats) -> str:
    """The run stands at the last point whose loss was finite."""
    gradient = problem.objective(1).measure(weights, with_gradient=True)[1]
    sound, started = np.isfinite(gradient).all(), run.steps > 0
    if not sound and not started:
        return f"at the starting weights, {_cause_of_bad_gradient(problem)}"
    if run.log_loss > _OVERFLOWING and not started:
        return "the starting outputs are so wrong that the loss overflows; lower init, or scale X"
    shorter = "lower step_size, or let ib.GD() choose it"
    if rule.recipe.kind == "own":
        shorter = f"check {rule.title}.update() for NaN, or shorten its steps"
    if sound:
        return shorter
    cause = _cause_of_bad_gradient(problem)
    return cause if rule.step_size is None else f"there, {cause}; or else {shorter}"


def _advice(run: Run) -> str:
    if run.stop_reason == "callback":
        return "the callback stopped it"
    if run.classes is not None and run.margin < _HOPELESS:
        return "outputs this far on the wrong side allow only tiny steps, so lower init or scale X"
    if run.stop_reason != "steps":
        return "no step can lower it further"
    if run.classes is None:
        return "raise steps, unless no weights fit the targets that well"
    return "raise steps" if run.margin > 0 else "raise steps, unless the classes overlap"


def _cause_of_bad_loss(problem: Problem, weights: Floats) -> str:
    outputs = problem.form.native(problem.inputs).apply(weights, np.arange(len(problem.inputs)))
    if isinstance(loss := problem.criterion.loss, Loss) and np.isfinite(outputs).all():
        return f"{type(loss).__name__}.value() gives NaN or infinity for some example"
    if np.isnan(outputs).any() and not isinstance(problem.net, Layered | NonLinear):
        return f"{type(problem.net).__name__} gives outputs that are NaN, by a fault or by overflow"
    return "the outputs or their loss overflow; lower init, or scale X"


def _cause_of_bad_gradient(problem: Problem) -> str:
    built_in = isinstance(problem.net, Layered | NonLinear), isinstance(problem.criterion.loss, str)
    parts = zip((problem.net, problem.criterion.loss), built_in, strict=True)
    if not (names := [type(part).__name__ for part, ours in parts if not ours]):
        return "the gradient overflows although the loss is finite; scale X, or balance the layers"
    return f"the gradient from {' or '.join(names)} is NaN or infinite, although the loss is finite"
