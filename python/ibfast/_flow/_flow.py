"""Gradient flow: to a time, to a loss, or to the limit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibfast._flow._job import Integration
from ibfast._flow._kinks import has_kink
from ibfast._flow._limit import to_limit
from ibfast._flow._model import Smooth, through_outputs, through_predictor
from ibfast._flow._observer import Observer
from ibfast._flow._rest import to_fit, to_stationary
from ibfast._flow._system import require_room
from ibfast._flow._target import to_target
from ibfast._problem.coupled import LOSSES, loss_of
from ibfast._problem.entries import EntryRows, examples_or_entries
from ibfast._problem.labels import Targets, value_targets
from ibfast._problem.rows import Rows, rows_of
from ibfast._util import checks, frames
from ibfast._util.blas import serial_blas
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import LinearForm, Model, StackForm, checked_model
from ibfast.training import Init, Problem, Run, checked_keep, pose, require_predictor

_COPIES = 24  # of the weights: the past points of the integrator, and a Newton step


def flow(
    net: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "exponential",
    weight_decay: float = 0.0,
    time: float | None = None,
    log_loss: float | None = None,
    tol: float = 1e-6,
    init: Init = 0.1,
    seed: int = 0,
    records: int | Sequence[float] = 200,
    keep: Iterable[str] = (),
    test: tuple[ArrayLike, ArrayLike] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Integrate gradient flow, dw/dt = -grad L, to a time, to a loss, or to its limit.

    Given neither `time` nor `log_loss`, it runs until the examples' own weights certify the
    direction, and returns weights scaled to a smallest margin of 1. Under the squared loss, it
    runs until the predictor is within `tol` of a best fit. With decay, it runs until it is at rest.

    On classes that overlap, a linear network runs until its loss is within `tol` of the infimum.
    If some examples can be separated, it goes on until their direction is certified. Its weights
    are then left large, so that the other examples keep the outputs of their best fit.

    Parameters
    ----------
    net : Model
        One that is not linear must be smooth. Without a `degree`, it needs a `time`, a `log_loss`,
        a `weight_decay` or the squared loss.
    loss : {"exponential", "logistic", "squared"}
    weight_decay : float
        Add half of it times the weights' sum of squares to L. The run's `log_loss` leaves that out.
    X, y, seed, keep, test, threads, progress
        As for `train`.
    time : float, optional
        Stop after this much time.
    log_loss : float, optional
        Stop once the log of the loss is this low.
    tol : float
        At a finite time, about the relative error of the weights. At the limit, the most that the
        residuals of `weight_stationarity` and of `stationarity` for ``net.penalty`` may be. With
        decay, the most that the duality gap may be, or that residual where the cost is not convex.
        All are checked on `X` and `y`, from the weights returned. Missing it sets
        ``converged=False``, with a warning that names the cause.
    init : float, list of arrays, or Run
        The scale of random weights, or the weights themselves, or a run to take them from. The
        clock starts at zero.
    records : int or list of float
        About how many points the history has, or their times. It then also has the start and the
        end, and no time after the end.

    Returns
    -------
    Run

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(16, 32)
    >>> run = ib.flow(ib.Diagonal(depth=2), X, y)
    >>> run.stop_reason, ib.stationarity(X, y, run.predictor, ib.Lp(1)).residual < 1e-6
    ('limit', True)
    """
    time = None if time is None else checks.nonnegative("time", time)
    level = None if log_loss is None else checks.finite("log_loss", log_loss)
    tol, moments = checks.tolerance(tol), _checked_records(records)
    kept, threads = checked_keep(keep), resolve_threads(threads)
    require_predictor(kept, checked_model(net))
    loss = checks.one_of("loss", loss, LOSSES)
    decay = checks.nonnegative("weight_decay", weight_decay)
    with Progress(progress, "flow", None) as bar:
        problem = pose(net, X, y, loss, init, seed, copies=_COPIES, adaptive=True)
        held_out, targets = None if test is None else problem.tested(test), problem.targets
        examples = examples_or_entries(frames.by_name("X", X, problem.feature_names))
        if loss == "squared" and targets.classes is not None:
            values = targets.as_values().reshape(-1, *problem.form.stacked)
            targets = value_targets(values, len(values), targets.outputs)
        if isinstance(problem.form, LinearForm):
            rows = _rows(problem, problem.form, examples, targets, "sharpness" in kept, threads)
            model = through_predictor(problem.form, rows, targets)
        else:
            model = _non_linear(problem, targets, threads)
        observer = Observer(
            problem, model, loss_of(loss, targets), moments, kept, held_out, threads, bar, decay
        )
        job = Integration(problem, model, examples, targets, observer, tol, threads, decay)
        # A step that is too long may overflow. It is then refused, like any other that fails.
        with serial_blas(), np.errstate(all="ignore"):
            return _follow(job, time, level)


def _rows(
    problem: Problem, form: LinearForm, examples: Any, targets: Targets, copy: bool, threads: int
) -> Rows:
    """Unless they are a `copy`, they rescale the problem's inputs."""
    if problem.on_entries:
        checks.one_of("the loss of a flow on entries", problem.criterion.loss, ["squared"])
        return EntryRows(problem.inputs.astype(np.int64), form.basis.size)
    inputs = form.inputs(examples, targets.signs) if copy else problem.inputs
    rows = rows_of(inputs, form.basis, targets, threads)
    if targets.values is not None and not form.matrix_free:
        require_room(min(rows.examples.shape) * targets.outputs, rows.size)
    return rows


def _non_linear(problem: Problem, targets: Targets, threads: int) -> Smooth:
    form = problem.form
    derivatives = form.derivatives(problem.inputs, threads)
    model = through_outputs(derivatives, form.size, form.degree or 1, targets)
    if form.kinked if isinstance(form, StackForm) else has_kink(model, problem.start):
        raise ValueError(
            f"net is {problem.net!r}, which has kinks, where gradient flow is not defined; "
            "ib.compare takes it by steps"
        )
    return model


def _checked_records(records: Any) -> int | list[float]:
    if isinstance(records, list | tuple | range) or np.ndim(records) == 1:
        checks.require_memory("records", 100 * len(records))
        return [checks.nonnegative("a time in records", time) for time in records]
    return checks.integer("records", records, least=0)


def _follow(job: Integration, time: float | None, level: float | None) -> Run:
    if time is not None or level is not None:
        return to_target(job, time, level)
    if job.decay:
        return to_stationary(job)
    if job.fits:
        return to_fit(job)
    if job.problem.form.degree is None:
        raise ValueError(
            "net.degree is None, so it has no limit direction; give time, log_loss or weight_decay"
        )
    return to_limit(job)
