"""A network linearised at fixed weights: its lazy regime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ibfast._native import core
from ibfast._problem.linearised import Linearised
from ibfast._util import checks, frames
from ibfast._util.checks import Floats, Shape
from ibfast._util.threads import resolve_threads
from ibfast.networks._binding import bind, checked_model
from ibfast.networks._form import Form, layer_arrays
from ibfast.networks._interface import Model, Weights
from ibfast.networks._jacobian import Jacobian


class Tangent(Model, Linearised):
    """The linear model on a network's gradients: ``f(x; v) = <v, grad net(x; weights)>``.

    A very wide network, or one with a large start, trains much like this model, whose own weights
    `v` stand for the change in the network's. They start at zero. On classes, descent tends to the
    support vector machine of `kernel`, which ``ib.max_margin(X, y, tangent)`` finds directly.

    Parameters
    ----------
    net : Model
        Any network, your own included.
    weights : list of ndarray
        Such as ``net.init(shape)``, or a run's. They are copied.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> net = ib.MLP(2)
    >>> lazy = ib.Tangent(net, net.init(2))
    >>> lazy.forward(ib.max_margin(X, y, lazy).weights, X).round(6)
    array([ 1., -1., -1.,  1.])
    """

    degree = 1

    def __init__(self, net: Model, weights: Sequence[ArrayLike]) -> None:
        self.net = checked_model(net)
        self.weights = [np.array(one, np.float64) for one in layer_arrays("weights", weights)]

    def __repr__(self) -> str:
        return f"Tangent({self.net!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tangent) or len(self.weights) != len(other.weights):
            return False
        # A user's model may not define equality.
        comparable = type(self.net).__eq__ is not object.__eq__
        same = self.net == other.net if comparable else type(self.net) is type(other.net)
        return same and all(map(np.array_equal, self.weights, other.weights))

    def __hash__(self) -> int:
        return hash(type(self.net))

    def init(self, shape: Shape | int, *, scale: Any = 0.1, seed: int = 0) -> Weights:
        """Return zeros, whatever the scale: a random part that no example reaches would stay."""
        return [np.zeros_like(array) for array in self.weights]

    def forward(self, weights: Sequence[ArrayLike], X: ArrayLike) -> Floats:
        """Return the outputs, of shape (N,) or (N, outputs), for the examples in `X`."""
        jacobian = self._jacobian(X)
        move = jacobian.form.pack("weights", layer_arrays("weights", weights))
        return jacobian.times(move).reshape(-1, *jacobian.form.stacked)

    def gradient(
        self, weights: Sequence[ArrayLike], X: ArrayLike, grad_outputs: ArrayLike
    ) -> Weights:
        """Return the gradient of ``sum(grad_outputs * forward(weights, X))`` for each array."""
        return self.net.gradient(self.weights, X, grad_outputs)

    def kernel(self, X: ArrayLike, X2: ArrayLike | None = None) -> Floats:
        """Return the neural tangent kernel: the inner products of the examples' gradients.

        Parameters
        ----------
        X : array_like, shape (N, ...)
        X2 : array_like, shape (N2, ...), optional
            By default `X`.

        Returns
        -------
        ndarray, shape (N, N2), or (N, K, N2, K) for K outputs

        Examples
        --------
        >>> net = ib.FullyConnected(1)
        >>> ib.Tangent(net, net.init(2)).kernel([[1, 0], [1, 2]])
        array([[1., 1.],
               [1., 5.]])
        """
        first = self._jacobian(X, checked=True)
        if X2 is not None:
            X2 = checks.examples(
                frames.by_name("X2", X2, frames.column_names(X)), shape=np.shape(X)[1:]
            )
        kernel = first.kernel(first if X2 is None else self._jacobian(X2))
        return kernel if first.form.stacked else kernel[:, 0, :, 0]

    def _jacobian(self, X: ArrayLike, *, checked: bool = False) -> Jacobian:
        examples = checks.examples(X)
        form = bind(self.net, examples, self.weights, plainly=True, checked=checked)
        flat = form.pack("the tangent's weights", self.weights)
        return Jacobian(form, flat, form.inputs(examples), resolve_threads(None))

    def _own_form(self, examples: NDArray[Any], checked: bool) -> Form | None:
        if (type(self).forward, type(self).gradient) != (Tangent.forward, Tangent.gradient):
            return None
        form = bind(self.net, examples, self.weights, plainly=True, checked=checked)
        return _TangentForm(form, form.pack("the tangent's weights", self.weights))

    def _stored(self) -> dict[str, Any]:
        from ibfast.networks._saved import stored_model  # which restores this class too

        return stored_model(self)

    def _as_matrices(self, shapes: list[Shape]) -> list[Shape]:
        return self.net._as_matrices(shapes)


class _TangentForm(Form):
    def __init__(self, form: Form, weights: Floats) -> None:
        super().__init__(form.shapes, form.outputs, 1)
        self._form, self._weights = form, weights

    def inputs(
        self, examples: NDArray[Any], signs: Floats | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        return self._form.inputs(examples)

    def native(self, inputs: Floats) -> core.Model:
        jacobian = Jacobian(self._form, self._weights, inputs, 1)
        return core.callback_model(
            self.size,
            len(inputs),
            self.outputs,
            lambda move, chosen: jacobian.of(chosen).times(move),
            lambda _, chosen, slopes: jacobian.of(chosen).transposed_times(slopes),
        )
