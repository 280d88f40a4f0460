"""The widest margin of a linearised network: a support vector machine on its kernel."""

from __future__ import annotations

import contextlib

import numpy as np
import scipy  # whose submodules load on first use
from numpy.typing import ArrayLike
from scipy import linalg

from ibfast._problem.labels import class_targets
from ibfast._problem.leads import Leads
from ibfast._problem.linearised import Linearised
from ibfast._util.checks import Floats
from ibfast._util.errors import NotSeparableError, warn_unconverged
from ibfast.solvers._penalties.power import Lp
from ibfast.solvers._problem import MarginProblem
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import EPS
from ibfast.solvers._verdict import solving
from ibfast.solvers._widest import judged_solution

_REFINEMENTS = 4  # the kernel squares the gradients' condition number, and each wins digits back
_RESOLUTION = 1e-7  # of the gradients' length, below which the kernel cannot tell them apart


def widest_margin(
    model: Linearised, X: ArrayLike, y: ArrayLike, tol: float, threads: int | None
) -> Solution:
    """The kernel only proposes. Both bounds come from the network's own products on `X`."""
    jacobian = model._jacobian(X, checked=True)
    targets = class_targets(y, len(jacobian.inputs), jacobian.form.outputs)
    layout = Leads(targets)
    leads, by_example = layout.matrix(), layout.by_example
    kernel = jacobian.kernel(jacobian).reshape(leads.shape[1], -1)
    rows = _factor(leads @ (leads @ kernel).T)

    def combined(multipliers: Floats) -> Floats:
        return np.asarray(jacobian.transposed_times(leads.T @ multipliers))

    def margins(weights: Floats) -> Floats:
        return np.asarray(leads @ jacobian.times(weights).ravel())

    dual = np.zeros(len(rows))
    with solving(), contextlib.suppress(NotSeparableError):
        problem = MarginProblem(rows, np.ones(len(rows)), Lp(2), threads)
        found = judged_solution(problem, tol / 10, None).solution
        dual = found.dual * found.value
    weights, support = combined(dual), np.flatnonzero(dual)
    inverse = np.linalg.pinv(rows[support])
    for _ in range(_REFINEMENTS):
        change = np.zeros(len(rows))
        change[support] = inverse.T @ (inverse @ (1 - margins(weights)[support]))
        weights, dual = weights + combined(change), dual + change
    if (least := margins(weights).min()) > 0:
        weights /= least
    else:
        lengths = np.linalg.norm(rows, axis=1)
        system = np.vstack([rows.T / (lengths.max() or 1), np.ones(len(rows))])
        proof = scipy.optimize.nnls(system, np.eye(len(system))[-1], maxiter=30 * len(rows))[0]
        if np.linalg.norm(combined(proof)) <= _RESOLUTION * (proof @ lengths):
            raise NotSeparableError(
                f"{model!r} does not separate the classes, to the precision of its kernel; widen "
                "the network, give it biases, or train with weight decay",
                by_example(proof / proof.sum()),
            )
    dual = np.maximum(dual, 0)
    total, pull = dual.sum(), combined(dual)
    scale = total / (pull @ pull) if pull.any() else 0
    value = float(weights @ weights / 2)
    bound = min(float(scale * total / 2), value) if least > 0 else float(scale * total / 2)
    if not (converged := bool(least > 0 and value - bound <= tol * value)):
        missed = (
            f"a gap of {1 - bound / value:.1e}" if least > 0 else "weights that do not separate"
        )
        warn_unconverged(f"the kernel's rounding errors leave {missed}, where tol is {tol:g}")
    arrays = jacobian.form.unpack(weights)
    solution = Solution(None, value, bound, by_example(scale * dual), converged, weights=arrays)
    return solution._for(X, targets.classes, _tangent=model)


def _factor(gram: Floats) -> Floats:
    """Rows whose inner products these are, to rounding."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), 0))
    scales = np.where(lengths > 0, lengths, 1)
    unit, noise = gram / np.outer(scales, scales), len(gram) * EPS
    triangle, order, rank, _ = linalg.lapack.dpstrf(unit, noise, lower=True)
    rows = np.tril(triangle[:, : max(rank, 1)])
    # What remains of a row that earlier ones explain is rounding, and must not separate it.
    rows[np.square(rows[:, ::-1]).cumsum(axis=1)[:, ::-1] < noise] = 0
    return np.asarray(rows[np.argsort(order)] * scales[:, None])
