"""Training by steps. The loop itself is native."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from numpy.typing import ArrayLike, DTypeLike

from ibfast._optimizers import GD, Optimizer
from ibfast._problem.own_loss import Loss
from ibfast._util import checks
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import Model
from ibfast.training._batch import Batch
from ibfast.training._job import Job
from ibfast.training._options import CHECKS, Options
from ibfast.training._problem import Init
from ibfast.training._records import HistorySize, has_directions, history_advice
from ibfast.training._run import Run

_AUTOMATIC = GD()


def train(
    net: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = "exponential",
    reduction: str = "sum",
    optimizer: Optimizer = _AUTOMATIC,
    rates: Sequence[float] | None = None,
    steps: int = 10_000,
    log_loss: float | None = None,
    init: Init = 0.1,
    seed: int = 0,
    dtype: DTypeLike = "float64",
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
        class each. For the squared loss, real targets: (N, outputs) if there are several. It also
        takes labels, as one-hot targets or, for strings on one output, as +1 and -1.
    loss : {"exponential", "logistic", "hinge", "squared"} or Loss
        Summed over the examples. With several outputs, "logistic" is the softmax loss, and
        "exponential" and "hinge" sum over each class that an example must beat. "squared" is half
        the square.
    reduction : {"sum", "mean"}
        The mean divides the loss by the number of examples, or by their total weight. A step size
        and a weight decay then mean what they do in PyTorch.
    optimizer : Optimizer
        `GD`, `Steepest`, `Adam` or your own. The default chooses its own steps.
    rates : list of float, optional
        A factor on the whole update of each array of weights, decay included. 0 freezes it.
    steps : int
        The most steps to take in this call.
    log_loss : float, optional
        Stop once the log of the loss is this low. Missing it sets ``converged=False`` and warns.
        With minibatches it is checked once an epoch.
    init : float, "he", list of arrays, or Run
        The scale of random weights; or ``sqrt(2 / fan-in)`` for each array, with biases at zero; or
        the weights themselves; or a run to continue. Given the same data, loss and optimiser,
        continuing gives the same bits as one longer call.
    seed : int
        For the random weights, minibatches and label noise. A continued run keeps its own.
    dtype : {"float64", "float32"}
        In float32 the data, the weights and the layers' products have single precision. The loss,
        the sums over examples and the optimiser's memory stay in float64.
    records : int or list of int
        About how many log-spaced points the history gains, or their step numbers. The first and
        last steps of this call are always recorded.
    keep : iterable of {"weights", "predictor", "gradient", "sharpness", "direction"}
        What else to record; see `Run`. Directions are recorded unasked if they fit in 1 GB.
    test : (X, y), optional
        Record `test_loss`, reduced over these examples in the same way, and for classes
        `test_error`, the share that is misclassified.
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
    given = locals()
    options = Options(*(check(given[name]) for name, check in CHECKS.items()))
    threads, bar = resolve_threads(threads), Progress(progress, "train", options.steps)
    job = Job.of(options)
    size = HistorySize.of(job.problem.form.size, job.problem.form.predictor_size, options)
    directions = has_directions(options, size.directions)
    needed = size.others + directions * size.directions
    checks.require_memory("the history", needed, history_advice(options))
    batch = Batch([job], [options], threads, directions)
    first = batch.first_step
    with bar:
        descent = batch.descent
        outcomes = batch.run(lambda: bar.update(descent.step - first, log_loss=descent.log_loss))
    return outcomes[0].result()
