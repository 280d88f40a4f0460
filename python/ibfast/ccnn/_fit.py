"""Greedy training: each layer is solved, and its filters' responses feed the next."""

import contextlib
import math
from collections.abc import Iterable, Iterator

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._util import checks
from ibfast._util.errors import warn_unconverged
from ibfast._util.limits import available_memory
from ibfast._util.progress import Progress
from ibfast.ccnn._design import Design, storage_type
from ibfast.ccnn._features import Images, exciting_patches, fit_features
from ibfast.ccnn._layer import Layer
from ibfast.ccnn._plan import Plan
from ibfast.ccnn._softmax import Softmax
from ibfast.ccnn._solver import leading_filters, solve
from ibfast.ccnn._store import Store, require_room

_CHUNK = 2**24  # feature values handled at a time
_WORKING = 32 * _CHUNK  # bytes, for the copies of a chunk that exist at once
_RADII = 0.6, 3.0  # the defaults of the first and later layers, over the root of the count


def in_chunks(images: Images, plans: list[Plan]) -> Iterator[Images]:
    """Their size depends on the model alone, so that a memory limit changes no sum's order."""
    widest = max(
        max(plan.positions * plan.pitch, 4 * math.prod(plan.image) * plan.channels)
        for plan in plans
    )
    step = max(_CHUNK // widest, 1)
    step -= step % 64 if step > 64 else 0
    return (images[first : first + step] for first in range(0, len(images), step))


def fit_layers(
    plans: list[Plan],
    images: Images,
    labels: Indices,
    *,
    budget: float,
    threads: int,
    random: np.random.Generator,
    progress: bool | None,
) -> list[Layer]:
    count, classes = len(images), int(labels.max()) + 1
    # What does not fit goes to disk. A quarter is left for the solver and the caller.
    budget = min(budget, max(0.75 * available_memory() - _WORKING, 0))
    # Two layers' inputs exist side by side for a moment, and each may take a quarter.
    sizes = [4.0 * count * plan.positions * plan.n_filters for plan in plans[:-1]]
    share = min(max(sizes, default=0), budget / 4)
    for plan in plans:
        _require_room(plan, count, classes, budget - 2 * max(sizes, default=0))
    layers = []
    inputs: Iterable[Images] = list(in_chunks(images, plans))
    with contextlib.ExitStack() as stores:
        for depth, plan in enumerate(plans, start=1):
            last, title = depth == len(plans), f"layer {depth}"
            with Store(budget - share * ((depth > 1) + (not last))) as store:
                with Progress(progress, f"{title}, features", count, "example") as bar:
                    features = fit_features(plan, inputs, count, random)
                    design = Design(features, inputs, count, store, threads, bar)
                radius = plan.radius or _RADII[depth > 1] * math.sqrt(count)
                loss = Softmax(design, labels, classes)
                layers.append(_fit_layer(loss, radius, next(iter(inputs)), title, progress))
                stores.close()
                if not last:
                    inputs = following = stores.enter_context(Store(share))
                    for chunk in design.responses(layers[-1].filters):
                        following.append(
                            chunk.astype(np.float32).reshape(len(chunk), *plan.pooled, -1)
                        )
    return layers


def _require_room(plan: Plan, count: int, classes: int, budget: float) -> None:
    width = plan.positions * plan.pitch
    squares = 4 * plan.patch_values**2 + 2 * plan.patch_values * plan.pitch
    checks.require_memory("a layer's coefficients", 12 * classes * width + squares)
    require_room(count * width * np.dtype(storage_type(count * width)).itemsize, budget)


def _fit_layer(
    loss: Softmax, radius: float, sample: Images, title: str, progress: bool | None
) -> Layer:
    design = loss.design
    plan = design.features.plan
    with Progress(progress, title, None, "pass") as bar:
        found, passes = solve(loss, radius, plan.tol, plan.max_iter, bar)
    converged = found.gap <= plan.tol * found.loss
    if not converged:
        advice = "raise max_iter" if passes >= plan.max_iter else "rounding errors prevent less"
        warn_unconverged(
            f"after {passes} passes, {title} has a duality gap of {found.gap:.3g}, above "
            f"tol={plan.tol:g} times its objective of {found.loss:.3g}; {advice}"
        )
    filters = leading_filters(found, plan.n_filters)
    by_class = loss.contrasts.T @ found.coefficients.reshape(len(loss.contrasts), -1)
    return Layer(
        objective=found.loss,
        duality_gap=found.gap,
        coef=by_class.reshape(-1, plan.n_features).T,
        singular_values=np.asarray(np.linalg.svdvals(found.coefficients), np.float64),
        filters=filters,
        radius=radius,
        n_iter=passes,
        converged=converged,
        _map=design.features,
        _mean=design.mean,
        _scale=design.scale,
        _patterns=exciting_patches(design.features, filters, sample),
    )
