"""Training by steps. The loop itself is native."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from numpy.typing import ArrayLike

from ibfast._optimizers import GD, Optimizer
from ibfast._problem.own_loss import Loss
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import Model, checked_model
from ibfast.training._options import checked_options
from ibfast.training._probes import Probes
from ibfast.training._problem import Init
from ibfast.training._run import Run
from ibfast.training._session import Session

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
        Signals or images. For an intercept, give the network ``intercept=True``. The run keeps the
        names of a DataFrame's columns, and matches those of later ones to them.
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
    keep : iterable of {"weights", "predictor", "gradient", "sharpness", "direction"}
        What else to record; see `Run`. Directions are recorded unasked if they fit in 1 GB.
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
    options = checked_options(
        checked_model(net),
        loss=loss,
        optimizer=optimizer,
        steps=steps,
        log_loss=log_loss,
        init=init,
        seed=seed,
        records=records,
        keep=keep,
        test=test,
        callback=callback,
        sample_weight=sample_weight,
        label_noise=label_noise,
    )
    threads, bar = resolve_threads(threads), Progress(progress, "train", options.steps)
    problem = options.pose(net, X, y)
    session = Session(problem, options, Probes(problem, test, options.kept, threads), threads)
    with bar:
        while leg := session.leg:
            session.after(session.descent.advance(*leg))
            bar.update(session.steps_taken, log_loss=session.descent.log_loss)
    return session.outcome().result()
