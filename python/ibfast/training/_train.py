"""Training by steps. The loop itself is native."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._optimizers import GD, Optimizer, stepper_of
from ibfast._problem.own_loss import Loss
from ibfast._util import checks
from ibfast._util.errors import DivergenceError, warn_unconverged
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import Model, checked_model
from ibfast.training._diagnosis import advice, cause_of_divergence, require_finite_start
from ibfast.training._history import checked_keep, checked_records
from ibfast.training._probes import Probes
from ibfast.training._problem import Init, pose
from ibfast.training._run import Run
from ibfast.training._session import Session

_MOST_STEPS = 2**53
_AUTOMATIC = GD()


def train(
    net: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = "exponential",
    optimizer: Optimizer = _AUTOMATIC,
    steps: int = 10_000,
    log_loss: float | None = None,
    init: Init = 0.1,
    seed: int = 0,
    records: int | Sequence[int] = 200,
    keep: Iterable[str] = (),
    test: tuple[ArrayLike, ArrayLike] | None = None,
    callback: Callable[[Run], object] | None = None,
    sample_weight: ArrayLike | None = None,
    label_noise: float = 0.0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Train a model by steps.

    Parameters
    ----------
    net : Model
        A built-in network, or your own.
    X : array_like, shape (N, D) or (N, H, W)
        Signals or images. For an intercept, give the network ``intercept=True``.
    y : array_like, shape (N,)
        Labels: numbers, booleans or strings. The larger of two is +1, and several outputs take a
        class each. For the squared loss, real targets: (N, outputs) if there are several.
    loss : {"exponential", "logistic", "hinge", "squared"} or Loss
        Summed over the examples. With several outputs, "logistic" is the softmax loss, and
        "exponential" and "hinge" sum over each class that an example must beat. "squared" is half
        the square.
    optimizer : Optimizer
        `GD`, `Steepest`, `Adam` or your own. The default chooses its own steps.
    steps : int
        The most steps to take in this call.
    log_loss : float, optional
        Stop once the log of the loss is this low. Missing it sets ``converged=False`` and warns.
        With minibatches it is checked once an epoch.
    init : float, list of arrays, or Run
        The scale of random weights, or the weights themselves, or a run to continue. Given the same
        data, loss and optimiser, continuing gives the same bits as one longer call.
    seed : int
        For the random weights, minibatches and label noise. A continued run keeps its own.
    records : int or list of int
        About how many log-spaced points the history gains, or their step numbers. The first and
        last steps of this call are always recorded.
    keep : iterable of {"weights", "predictor", "gradient", "sharpness"}
        What else to record; see `Run`.
    test : (X, y), optional
        Record `test_loss`, summed over these examples, and for classes `test_error`, the share
        that is misclassified.
    callback : callable, optional
        It gets the run so far at each record, and stops it by returning True.
    sample_weight : array_like, shape (N,), optional
        Multiplies each example's loss. An example of weight 0 is left out, also of the margin.
    label_noise : float
        Drawn anew at each step: the deviation of normal noise that is added to real targets, or the
        chance that a label is replaced by another. It needs a step size. What the run reports is
        measured without it.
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
    stepper = stepper_of(optimizer)
    steps = min(checks.integer("steps", steps, least=0), _MOST_STEPS)
    level = -math.inf if log_loss is None else checks.finite("log_loss", log_loss)
    planned, kept = checked_records(records), checked_keep(keep, checked_model(net))
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is {callback!r:.40}; expected a function of the run so far")
    if stepper.step_size is None and checks.nonnegative("label_noise", label_noise):
        raise ValueError(
            f"label_noise is {label_noise}, which needs a step_size, as in ib.GD(0.01)"
        )
    threads, bar = resolve_threads(threads), Progress(progress, "train", steps)
    problem = pose(
        *(net, X, y, loss, init, seed),
        copies=14,
        plainly=not stepper.in_any_basis,
        sample_weight=sample_weight,
        label_noise=label_noise,
    )
    probes = Probes(problem, test, kept, threads)
    session = Session(
        problem,
        stepper,
        init if isinstance(init, Run) and init._resume is not None else None,
        seed=seed,
        steps=steps,
        records=planned,
        kept=kept,
        probes=probes,
        threads=threads,
    )
    require_finite_start(problem, session.descent)
    with bar:
        pauses = session.record_steps if probes or callback else session.record_steps[-1:]
        reason, unseen = _descend(session, pauses, level, callback, bar)

    reached = log_loss is None or reason == "log_loss"
    run = session.run(reason, converged=reached and reason != "diverged")
    if reason == "diverged":
        raise DivergenceError(
            f"training diverged at step {run.steps + 1}, from a log loss of {run.log_loss:.4g}; "
            f"{cause_of_divergence(problem, stepper, session.descent)}",
            run.steps + 1,
            run,
        )
    if callback and unseen:
        callback(run)
    if not run.converged:
        warn_unconverged(
            f"the log loss is {run.log_loss:.6g} after {run.steps} steps, above the requested "
            f"{level:g}; {advice(run)}"
        )
    return run


def _descend(
    session: Session,
    pauses: list[int],
    level: float,
    callback: Callable[[Run], object] | None,
    bar: Progress,
) -> tuple[str, bool]:
    """The reason for stopping, and whether the callback has yet to see the last record."""
    for step in pauses:
        reason, new = session.advance(step, level, bar), session.record()
        if not reason and step == pauses[-1]:
            reason = "log_loss" if session.descent.log_loss <= level else "steps"
        if reason:
            return reason, new
        if callback:
            # Whatever else a function may happen to return, such as a plot, stops nothing.
            answer = callback(session.run("running", converged=False))
            if isinstance(answer, bool | np.bool_) and answer:
                break
    return "callback", False
