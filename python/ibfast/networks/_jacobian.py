"""The gradients of a model's outputs at fixed weights, as products and as their kernel."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.networks._form import Form
from ibfast.networks._stack import StackForm

_BLOCK = 2**24  # entries of the Jacobian that are held at once: 128 MB
_WEIGHTED = ("dense", "bias", "conv", "embedding")  # the native layers that have an array each


class Jacobian:
    """It has a row for each output of each example, and a column for each flat weight."""

    def __init__(self, form: Form, weights: Floats, inputs: Floats, threads: int) -> None:
        self.form, self.weights, self.inputs, self._threads = form, weights, inputs, threads
        self._derivatives = form.derivatives(inputs, threads)
        self._shape = len(inputs), form.outputs

    def times(self, move: Floats) -> Floats:
        """(N, outputs). A user's model has no exact jvp, and differences would cross its kinks."""
        if self._derivatives.exact:
            return self._derivatives.jvp(self.weights, move)
        blocks = self._whole or self._blocks(np.arange(self.form.size))
        return np.concatenate([rows @ move for _, rows in blocks]).reshape(self._shape)

    def transposed_times(self, slopes: Floats) -> Floats:
        return self._derivatives.vjp(self.weights, slopes.reshape(self._shape))

    def of(self, chosen: Any) -> Jacobian:
        """That of some of the examples."""
        every = np.arange(len(self.inputs))
        if np.array_equal(every[chosen], every):
            return self
        return Jacobian(self.form, self.weights, self.inputs[chosen], self._threads)

    def kernel(self, other: Jacobian) -> Floats:
        """Its product with the other's transpose, of shape (N, outputs, N2, outputs)."""
        (count, outputs), (count2, _) = self._shape, other._shape
        checks.require_memory("the kernel", 3 * count * count2 * outputs**2)
        kernel = np.zeros((count * outputs, count2 * outputs))
        by_example = kernel.reshape(count, outputs, count2, outputs)
        left = np.ones(self.form.size, bool)
        # A dense layer's gradient is the outer product of its input and its outputs' gradient.
        own = self._dense_layers()
        pairs = (
            ((one, one) for one in own)
            if other is self
            else zip(own, other._dense_layers(), strict=True)
        )
        for (span, seen, back), (_, seen2, back2) in pairs:
            by_example += (back @ back2.T).reshape(by_example.shape) * (seen @ seen2.T)[
                :, None, :, None
            ]
            left[span] = False
        columns = np.flatnonzero(left)
        for span, rows in self._blocks(columns):
            same = other is self and len(rows) == len(kernel)
            for span2, rows2 in [(span, rows)] if same else other._blocks(columns):
                kernel[span, span2] += rows @ rows2.T
        return by_example

    @functools.cached_property
    def _whole(self) -> list[tuple[slice, Floats]]:
        """The one block, if there is only one."""
        fits = self.form.size * np.prod(self._shape) <= _BLOCK
        return list(self._blocks(np.arange(self.form.size))) if fits else []

    def _blocks(self, columns: NDArray[np.intp]) -> Iterator[tuple[slice, Floats]]:
        """These columns of some rows at a time, with the rows' places."""
        if not len(columns):
            return
        count, outputs = self._shape
        model, unit = self.form.native(self.inputs), np.eye(outputs)[:, None]
        rows = (model.apply(self.weights, np.array([n]), one) for n in range(count) for one in unit)
        for first in range(0, count * outputs, step := max(_BLOCK // len(columns), 1)):
            block = np.empty((min(step, count * outputs - first), len(columns)))
            for place, row in zip(block, rows, strict=False):
                row.take(columns, out=place)
            yield slice(first, first + step), block

    def _dense_layers(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Each one's weights, its inputs (N, D), and the gradient (N * outputs, width) after it."""
        if not isinstance(self.form, StackForm):
            return
        layers, (count, outputs) = self.form._stack.natives, self._shape
        every = np.arange(count)
        places = [i for i, (kind, _) in enumerate(layers) if kind in _WEIGHTED]
        spans = dict(zip(places, self.form.spans, strict=True))
        for i, (start, end) in spans.items():
            if layers[i][0] != "dense" or (i and not start):  # a model needs some weights
                continue
            seen = self.inputs
            if i:
                before = core.sequential_model(layers[:i], seen, False)
                seen = before.apply(self.weights[:start], every, None, self._threads)
            values = seen @ self.weights[start:end].reshape(seen.shape[1], -1)
            # In a table with a row for each example, each row has that example's gradient.
            table = [("embedding", values.shape), *layers[i + 1 :]]
            after = core.sequential_model(table, every[:, None].astype(float), False)
            weights = np.concatenate([values.ravel(), self.weights[end:]])
            back = [
                after.apply(weights, every, np.tile(unit, (count, 1)), self._threads)[: values.size]
                for unit in np.eye(outputs)
            ]
            if i + 1 in spans and layers[i + 1][0] == "bias":
                seen, end = np.column_stack([seen, np.ones(count)]), spans[i + 1][1]
            stacked = np.stack([one.reshape(values.shape) for one in back], axis=1)
            yield slice(start, end), seen, stacked.reshape(count * outputs, -1)
