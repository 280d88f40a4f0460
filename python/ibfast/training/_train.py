"""Training by steps. The loop itself is native."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._optimizers import GD, Optimizer
from ibfast._problem.criterion import Criterion
from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.errors import DivergenceError, warn_unconverged
from ibfast._util.progress import Progress
from ibfast._util.schedules import Schedule, scheduled, stretches
from ibfast._util.threads import resolve_threads
from ibfast.networks import LinearForm, Network
from ibfast.training._history import History, checked_keep, history_of, joined, log_spaced
from ibfast.training._problem import Init, Problem, pose
from ibfast.training._run import Run

_SCALARS = 5  # at the start of a record
_MOST_STEPS = 2**53
_AUTOMATIC = GD()


def train(
    net: Network,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "exponential",
    optimizer: Optimizer = _AUTOMATIC,
    steps: int = 10_000,
    log_loss: float | None = None,
    init: Init = 0.1,
    seed: int = 0,
    records: int = 200,
    keep: Iterable[str] = (),
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Train a linear network by steps.

    Parameters
    ----------
    net : Network
    X : array_like, shape (N, D) or (N, H, W)
        Signals or images.
    y : array_like, shape (N,)
        Labels: numbers, booleans or strings. The larger of two is +1, and several outputs take a
        class each. For the squared loss, real targets: (N, outputs) if there are several.
    loss : {"exponential", "logistic", "squared"}
        Summed over the examples. With several outputs, "logistic" is the softmax loss, and
        "exponential" sums over each class that an example must beat. "squared" is half the square.
    optimizer : GD, Steepest or Adam
        The default chooses its own steps.
    steps : int
        The most steps to take in this call.
    log_loss : float, optional
        Stop once the log of the loss is this low. Missing it sets ``converged=False`` and warns.
        With minibatches it is checked once an epoch.
    init : float, list of arrays, or Run
        The scale of random weights, or the weights themselves, or a run to continue. Given the same
        data, loss and optimiser, continuing gives the same bits as one longer call.
    seed : int
        For the random weights and the minibatches. A continued run keeps its own.
    records : int
        About how many log-spaced points the history gains.
    keep : iterable of {"weights", "gradient"}
        What else to record.
    threads : int, optional
        The most threads to use. The result does not depend on it.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook, after a second.

    Returns
    -------
    Run

    Raises
    ------
    DivergenceError
        If the loss stops being finite. Its `partial` is the run up to the step before.

    Examples
    --------
    >>> X, y = ib.datasets.demo()
    >>> run = ib.train(ib.Convolutional(depth=3), X, y, log_loss=-100)
    >>> run.stop_reason, bool((run.predict(X) == y).all())
    ('log_loss', True)
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer is {optimizer!r:.60}; expected one such as ib.GD(0.1)")
    steps = min(checks.integer("steps", steps, least=0), _MOST_STEPS)
    level = -math.inf if log_loss is None else checks.finite("log_loss", log_loss)
    records = min(checks.integer("records", records, least=0), steps + 1)
    kept, threads = checked_keep(keep), resolve_threads(threads)
    bar = Progress(progress, "train", steps)
    problem = pose(net, X, y, loss, init, seed, copies=14, plainly=not optimizer._in_any_basis)
    model = problem.model

    earlier = init if isinstance(init, Run) and init._resume is not None else None
    start = _starting_point(problem, optimizer, earlier, seed)
    first, targets = start["state"][0], problem.targets
    width = _SCALARS + 2 * model.basis.size + ("weights" in kept) * model.size
    checks.require_memory(f"a history of {records} records", 3 * records * width)
    record_steps = log_spaced(first, first + steps, records)
    table = np.empty((len(record_steps) + 1, width))
    objective = core.Objective(
        model.native(problem.rows),
        Criterion(loss, targets).native(),
        min(optimizer.batch_size or 0, len(problem.rows)),
        start["seed"],
        threads,
        optimizer._entrywise,
    )
    rule = core.Optimizer(*optimizer._native[:2], model.shapes, start["memory"])
    descent = core.Descent(objective, rule, table, record_steps, start["weights"], start["state"])
    if not math.isfinite(descent.log_loss):
        raise ValueError("the starting weights give outputs that overflow; lower init, or scale X")
    with bar:
        reason = _descend(descent, optimizer.step_size or 0.0, first + steps, level, bar)

    table = table[: descent.finish_records()]
    history = _history(model, table, kept)
    if reason == "steps" and descent.log_loss <= level:
        reason = "log_loss"
    # The step that diverged has left its mark on the memory.
    memory = np.zeros(0) if reason == "diverged" else rule.memory
    resume = start | {"state": descent.state, "weights": descent.weights, "memory": memory}
    run = problem.run(
        descent.weights,
        margin=float(table[-1, 3]),
        log_loss=descent.log_loss,
        steps=descent.state[0],
        stop_reason=reason,
        converged=reason != "diverged" and (log_loss is None or reason == "log_loss"),
        history=joined(earlier.history, history) if earlier else history,
        _resume=resume | {"rule": optimizer._title},
        _optimizer=optimizer._recipe,
    )
    if reason == "diverged":
        raise DivergenceError(
            f"training diverged at step {run.steps + 1}, from a log loss of {run.log_loss:.4g}; "
            "lower step_size, or let ib.GD() choose it",
            run.steps + 1,
            run,
        )
    if not run.converged:
        warn_unconverged(
            f"the log loss is {run.log_loss:.6g} after {run.steps} steps, above the requested "
            f"{level:g}; {_advice(run)}"
        )
    return run


def _advice(run: Run) -> str:
    if run.classes is not None and run.margin < -100:
        return "outputs this far on the wrong side allow only tiny steps, so lower init or scale X"
    if run.stop_reason != "steps":
        return "no step can lower it further"
    if run.classes is None:
        return "raise steps, unless no predictor fits the targets that well"
    return "raise steps" if run.margin > 0 else "raise steps, unless the classes overlap"


def _starting_point(
    problem: Problem, optimizer: Optimizer, earlier: Run | None, seed: int
) -> dict[str, Any]:
    start = {"weights": problem.start, "memory": np.zeros(0), "state": (0, 0, 0.0, 0.0)}
    if earlier is None or (resume := earlier._resume) is None:
        return start | {"seed": int(seed) % 2**64}
    start |= {"state": resume["state"], "seed": resume["seed"]}
    held = earlier._optimizer and earlier._optimizer.memory
    if held and held == optimizer._recipe.memory and resume["weights"].shape == problem.start.shape:
        start["memory"] = resume["memory"]
    # The loop's own weights spare a transform's rounding, but the user may have edited the run's.
    if resume["weights"].shape == problem.start.shape:
        pairs = zip(problem.model.unpack(resume["weights"]), earlier.weights, strict=True)
        if all(np.array_equal(ours, theirs) for ours, theirs in pairs):
            start["weights"] = resume["weights"]
    return start


def _descend(
    descent: "core.Descent", step_size: Schedule, last: int, level: float, bar: Progress
) -> str:
    """Advance until the last step or a stop, and return the reason."""
    first = step = descent.state[0]
    for start, end in stretches(first, last, step_size):
        sizes = scheduled("step_size", step_size, start, end)
        while step < end:
            rest = sizes[step - start :] if len(sizes) > 1 else sizes
            reason = descent.advance(end - step, rest, level)
            step = descent.state[0]
            bar.update(step - first, log_loss=descent.log_loss)
            if reason:
                return reason
    return "steps"


def _history(model: LinearForm, table: Floats, kept: set[str]) -> History:
    size = model.basis.size
    scalars, predictors, gradients, weights = np.split(
        table, [_SCALARS, _SCALARS + size, _SCALARS + 2 * size], axis=1
    )
    step, log_time, log_loss, margin, norm = scalars.T.copy()
    with np.errstate(divide="ignore"):
        log_norm = np.log(norm)
        log_ratio = np.log(np.abs(margin)) - model.degree * np.where(norm > 0, log_norm, 0)
    history = {
        "step": step.astype(np.int64),
        "log_time": log_time,
        "log_loss": log_loss,
        "log_norm": log_norm,
        "normalized_margin": np.sign(margin) * np.exp(log_ratio),
    }
    return history_of(
        model,
        history,
        unit(predictors),
        gradients if "gradient" in kept else None,
        weights if "weights" in kept else None,
    )
