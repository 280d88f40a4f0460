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
from ibfast.ccnn._defaults import needs_intercept
from ibfast.ccnn._design import Block, Design, storage_type
from ibfast.ccnn._features import Images, exciting_patches, fit_features
from ibfast.ccnn._layer import Layer, filtered, responses
from ibfast.ccnn._objective import LayerLoss
from ibfast.ccnn._plan import Plan
from ibfast.ccnn._solver import leading_filters, solve
from ibfast.ccnn._store import Store, require_room

_CHUNK = 2**24  # feature values handled at a time
_WORKING = 32 * _CHUNK  # bytes, for the copies of a chunk that exist at once
_MANY = 10_000  # examples, from which a batch costs more than a stochastic step's own arithmetic


class Chunks:
    """Their size depends on the model alone, so that a memory limit changes no sum's order.

    Where examples have two views, each image is followed by its mirror image.
    """

    def __init__(self, images: Images, plans: list[Plan], order: Indices | None = None) -> None:
        self._images, self._views, self._order = images, plans[0].views, order
        widest = max(
            max(plan.positions * plan.pitch, 4 * plan.views * math.prod(plan.image) * plan.channels)
            for plan in plans
        )
        step = max(_CHUNK // widest, 1)
        self._step = step - step % 64 if step > 64 else step

    def __iter__(self) -> Iterator[Images]:
        for first in range(0, len(self._images), self._step):
            rows = slice(first, first + self._step)
            chunk = self._images[rows if self._order is None else self._order[rows]]
            if self._views > 1:
                chunk = np.stack([chunk, chunk[:, :, ::-1]], axis=1).reshape(-1, *chunk.shape[1:])
            yield chunk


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
    sizes = [
        4.0 * count * plan.views * plan.plain.positions * plan.n_filters for plan in plans[:-1]
    ]
    share = min(max(sizes, default=0), budget / 4)
    for plan in plans:
        _require_room(
            plans if plan.skip else [plan], count, classes, budget - 2 * max(sizes, default=0)
        )
    layers: list[Layer] = []
    # A proof takes most of its passes either way, so only a quick fit gains much from a warm start.
    warm = plans[-1].quick and count >= _MANY
    # Its batches must be alike, and files are often sorted by class.
    order = np.random.default_rng(0).permutation(count) if warm else np.arange(count)
    inputs: Iterable[Images] = Chunks(images, plans, order)
    blocks: list[Block] = []
    held = 0.0  # bytes of earlier layers' features that the last one is to see
    with contextlib.ExitStack() as stores, contextlib.ExitStack() as kept:
        for depth, plan in enumerate(plans, start=1):
            last, title = depth == len(plans), f"layer {depth}"
            room = budget - held - share * ((depth > 1) + (not last))
            store = kept.enter_context(Store(room))
            with Progress(progress, f"{title}, features", count, "example") as bar:
                source = inputs if layers else Chunks(images, plans)  # the order picks no template
                features = fit_features(plan, source, count * plan.views, random)
                intercept = (
                    last and plan.kernel != "linear" and needs_intercept(labels, plan.n_features)
                )
                blocks.append(Block(features, inputs, count, store, threads, bar, intercept))
            loss = LayerLoss(Design(blocks if plan.skip else blocks[-1:]), labels[order], classes)
            # The noise of stochastic steps would spoil the filters that a later layer takes.
            layers.append(_fit_layer(loss, warm and last, next(iter(inputs)), title, progress))
            if not last:
                earlier = stores.pop_all()
                following = stores.enter_context(Store(share))
                with earlier:
                    for chunk in _responses(layers[-1], blocks[-1], inputs):
                        following.append(
                            chunk.astype(np.float32).reshape(len(chunk), *plan.pooled, -1)
                        )
                inputs = following
            if plans[-1].skip:
                held += room - store.room
            else:
                kept.close()
    return layers


def _responses(layer: Layer, block: Block, inputs: Iterable[Images]) -> Iterator[Images]:
    plan = block.features.plan
    if plan == plan.plain:  # then the stored features are the very ones to filter
        return (filtered(layer, layer.filters, *chunk, block.threads) for chunk in block.chunks())
    return (responses(layer, images, block.threads, block.stored) for images in inputs)


def _require_room(seen: list[Plan], count: int, classes: int, budget: float) -> None:
    """For a layer that scores the features of these."""
    widths = [plan.positions * plan.pitch for plan in seen]
    squares = max(4 * plan.patch_values**2 + 2 * plan.patch_values * plan.pitch for plan in seen)
    checks.require_memory("a layer's coefficients", 12 * classes * sum(widths) + squares)
    sizes = (count * width * np.dtype(storage_type(count * width)).itemsize for width in widths)
    require_room(sum(sizes), budget)


def _fit_layer(
    loss: LayerLoss, warm: bool, sample: Images, title: str, progress: bool | None
) -> Layer:
    block = loss.design.blocks[-1]
    plan = block.features.plan
    with Progress(progress, title, None, "pass") as bar:
        found, radius, passes = solve(loss, plan, warm, bar)
    converged = found.gap <= plan.tol * found.loss
    if not converged and (not plan.quick or passes >= plan.max_iter):
        advice = "raise max_iter" if passes >= plan.max_iter else "it has stalled, so raise tol"
        warn_unconverged(
            f"after {passes} passes, {title} has a duality gap of {found.gap:.3g}, above "
            f"tol={plan.tol:g} times its objective of {found.loss:.3g}; {advice}"
        )
    filters = leading_filters(found, plan.n_filters)
    by_class = loss.contrasts.T @ found.coefficients.reshape(len(loss.contrasts), -1)
    return Layer(
        objective=found.loss,
        duality_gap=found.gap,
        coef=by_class.reshape(-1, loss.design.width).T,
        singular_values=np.asarray(np.linalg.svdvals(found.coefficients), np.float64),
        filters=filters,
        radius=radius,
        n_iter=passes,
        converged=converged,
        _map=block.features,
        _mean=block.mean,
        _scale=block.scale,
        _patterns=exciting_patches(block.features, filters[-plan.n_features :], sample),
    )
