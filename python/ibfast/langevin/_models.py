"""Potentials that sum a loss over examples."""

from __future__ import annotations

import abc
import copy
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._problem.criterion import Criterion
from ibfast._problem.curvature import DIFFERENTIATED, loss_derivatives
from ibfast._problem.entries import examples_or_entries
from ibfast._problem.groups import Indices
from ibfast._problem.labels import class_targets, value_targets
from ibfast._problem.own_loss import Loss
from ibfast._problem.vectors import unit
from ibfast._util import checks, frames
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast.langevin._points import fitted, vector
from ibfast.langevin._potentials import Minibatch, Potential
from ibfast.networks import Form, LinearForm, Model, Weights, bind, layer_arrays
from ibfast.training import pose

_WORTH_COMPRESSING = 2  # examples per feature, from which a QR factorisation halves every pass
_BLOCK = 4096  # examples in one matrix product, so that no copy of the data is needed


class _OnData(Potential):
    """`weight` times the summed or mean loss, plus a Gaussian prior."""

    dim: int

    def __init__(
        self, count: int, dim: int, prior_scale: ArrayLike | None, reduction: str, weight: float = 1
    ) -> None:
        checks.require_memory("the potential", 8 * dim)
        self.dim, self._count = dim, count
        mean = checks.one_of("reduction", reduction, ("sum", "mean")) == "mean"
        self._weight, self._mean = weight / count if mean else weight, mean
        self._prior = np.zeros(dim)
        if prior_scale is not None:
            scales = fitted("prior_scale", vector("prior_scale", prior_scale), dim)
            if not scales.min() > 0:
                raise ValueError(
                    f"prior_scale is {prior_scale}; expected positive, or None for flat"
                )
            self._prior = scales**-2

    @abc.abstractmethod
    def _terms(self) -> core.Terms: ...

    @property
    def _takes_minibatches(self) -> bool:
        return True

    def _natural_beta(self) -> float | None:
        count = self._count
        return (count if self._mean else 1) / math.log(count) if count > 1 else None

    def _native(self, dim: int) -> core.Potential:
        return self._exact(self._terms())

    def _exact(self, terms: core.Terms) -> core.Potential:
        return core.data_potential(terms, self._weight, self._prior, 0, np.zeros(0))

    def _estimated(self, dim: int, minibatch: Minibatch) -> core.Potential:
        if minibatch.size > self._count:
            raise ValueError(
                f"batch_size is {minibatch.size}; expected at most the {self._count} examples"
            )
        if minibatch.size == self._count:
            return self._native(dim)
        centre = minibatch.centre
        centre = np.zeros(0) if centre is None else fitted("control_variate", centre, dim)
        return core.data_potential(self._terms(), self._weight, self._prior, minibatch.size, centre)

    def _loss_hvp(self, x: Floats, moves: Floats) -> Floats | None:
        """Exact products with the summed loss's Hessian, if it has them."""
        return None

    def _hvp(self, x: Floats, moves: Floats, step: float) -> Floats:
        if (products := self._loss_hvp(x, moves)) is None:
            return super()._hvp(x, moves, step)
        return self._weight * products + self._prior * moves

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._count} examples, dim={self.dim})"


class _OnRows(_OnData):
    """A loss of the inner products of x with fixed rows."""

    def __init__(self, X: ArrayLike, y: ArrayLike, loss: str, *options: Any) -> None:
        """The `options` are those of `_OnData`, from `prior_scale` on."""
        frames.require_same_rows(X, y=y)
        examples = checks.examples(X)
        super().__init__(len(examples), examples[0].size, *options)
        targets = (value_targets if loss == "squared" else class_targets)(y, len(examples), 1)
        self._criterion = Criterion(loss, targets)
        self._rows = Basis(examples.shape[1:]).signed_rows(examples, targets.signs)

    def _terms(self) -> core.Terms:
        model = core.linear_model(core.product_map(1, 0, self.dim), self._rows, 1)
        return core.model_terms(model, self._criterion.native())

    def _loss_hvp(self, x: Floats, moves: Floats) -> Floats | None:
        if self._criterion.loss not in DIFFERENTIATED:
            return None
        rows, products = self._rows[:, : self.dim], np.zeros_like(moves)
        with serial_blas():
            _, change_of = loss_derivatives(self._criterion, rows @ x[:, None], 0.0)
            curvatures = change_of(np.ones((len(rows), 1)))
            for first in range(0, len(rows), _BLOCK):
                block = slice(first, first + _BLOCK)
                products += (curvatures[block] * (rows[block] @ moves.T)).T @ rows[block]
        return products


class LogisticRegression(_OnRows):
    """The sum of ``log(1 + exp(-y[n] * X[n] @ x))``, plus a prior.

    Parameters
    ----------
    X : array_like, shape (N, dim)
        Images are flattened. There is no intercept; a column of ones adds one.
    y : array_like, shape (N,)
        Labels of two classes. The larger is +1.
    prior_scale : float or array_like of shape (dim,), optional
        The deviation of a centred Gaussian prior. By default the prior is flat.
    reduction : {"sum", "mean"}
        The sum gives the posterior. The mean leaves the prior as it is.

    Examples
    --------
    >>> print(lv.LogisticRegression([[1], [-2]], [1, 0]).value([0]).round(4))  # 2 log 2
    1.3863
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        prior_scale: ArrayLike | None = None,
        reduction: str = "sum",
    ) -> None:
        super().__init__(X, y, "logistic", prior_scale, reduction)


class LinearRegression(_OnRows):
    """The sum of ``(X[n] @ x - y[n])**2 / (2 * noise_scale**2)``, plus a prior.

    Parameters
    ----------
    y : array_like, shape (N,)
        Real targets.
    noise_scale : float
        The known deviation of the noise.
    X, prior_scale, reduction
        As for `LogisticRegression`.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        noise_scale: float,
        prior_scale: ArrayLike | None = None,
        reduction: str = "sum",
    ) -> None:
        weight = checks.positive("noise_scale", noise_scale) ** -2
        super().__init__(X, y, "squared", prior_scale, reduction, weight)


class ZeroOneLoss(_OnRows):
    """The share of examples that ``x + noise`` misclassifies, averaged over Gaussian noise.

    That average has a closed form, so neither values nor gradients need any noise to be drawn.
    The loss ignores the length of x and the smoothing does not: use ``domain=Shell(0.5, 1)``.

    Parameters
    ----------
    smoothing : float
        The deviation of the noise.
    reduction : {"mean", "sum"}
    X, y
        As for `LogisticRegression`.

    Examples
    --------
    >>> loss = lv.ZeroOneLoss([[1, 0], [2, 1], [5, 0]], [1, 1, -1], smoothing=0.01)
    >>> print(loss.value([1, 0]).round(4))
    0.3333
    """

    def __init__(
        self, X: ArrayLike, y: ArrayLike, *, smoothing: float, reduction: str = "mean"
    ) -> None:
        smoothing = checks.positive("smoothing", smoothing)
        super().__init__(X, y, "zero-one", None, reduction)
        rows = self._rows[:, : self.dim]
        rows[:] = unit(rows) / smoothing


class GaussianMixture(_OnData):
    """The posterior of the means of equally likely Gaussians on a line (Welling and Teh, 2011).

    The means are ``x[0]``, ``x[0] + x[1]``, ``x[0] + x[2]`` and so on. Constants are left out.

    Parameters
    ----------
    data : array_like, shape (N,)
    components : int
        The number of Gaussians, which is the dimension.
    noise_scale : float
        The deviation of each.
    prior_scale, reduction
        As for `LogisticRegression`.
    """

    def __init__(
        self,
        data: ArrayLike,
        *,
        components: int = 2,
        noise_scale: float = 1.0,
        prior_scale: ArrayLike | None = None,
        reduction: str = "sum",
    ) -> None:
        values = checks.finite_array("data", data)
        if values.ndim == 0 or values.size == 0 or values.size != len(values):
            raise ValueError(f"data has shape {values.shape}; expected (N,), not empty")
        dim = checks.integer("components", components, least=1)
        super().__init__(len(values), dim, prior_scale, reduction)
        self._scale = checks.positive("noise_scale", noise_scale)
        self._points = values.ravel() / self._scale

    def _terms(self) -> core.Terms:
        return core.mixture_terms(self._points, self.dim, self._scale)


class ICA(_OnData):
    """The posterior of a matrix W that unmixes the data into independent logistic sources.

    x is W, row after row. The loss of an example is ``2 sum(log(2 cosh(W @ X[n] / 2)))`` less
    ``log |det W|``, so start from an invertible matrix.

    Parameters
    ----------
    X : array_like, shape (N, sources)
        Centred observations.
    prior_scale, reduction
        As for `LogisticRegression`.
    """

    def __init__(
        self, X: ArrayLike, *, prior_scale: ArrayLike | None = None, reduction: str = "sum"
    ) -> None:
        examples = checks.examples(X)
        checks.require_memory("the unmixing matrix", 16 * examples[0].size ** 2)
        super().__init__(len(examples), examples[0].size ** 2, prior_scale, reduction)
        self._rows = Basis(examples.shape[1:]).signed_rows(examples, np.ones(len(examples)))

    def _terms(self) -> core.Terms:
        return core.unmixing_terms(self._rows, math.isqrt(self.dim))


class NetworkLoss(_OnData):
    """A model's training loss. x holds its layers, flattened and laid end to end.

    Parameters
    ----------
    net : ibfast.Model
    X, y, loss
        As for `ibfast.train`.
    prior_scale, reduction
        As for `LogisticRegression`.
    fixed : dict, optional
        Arrays to hold fixed, by their place among the weights, as in ``{0: run.weights[0]}``. x
        then holds only the others, so a learning coefficient is that of those layers alone.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(10, 6)
    >>> net = ib.Convolutional(2)
    >>> loss = lv.NetworkLoss(net, X, y, prior_scale=1)
    >>> chains = lv.sample(loss, loss.flatten(net.init(6)), lv.SGLD(0.01), steps=100)
    >>> net.predictor(loss.weights(chains.last[0])).shape
    (6,)
    """

    def __init__(
        self,
        net: Model,
        X: ArrayLike,
        y: ArrayLike,
        *,
        loss: str | Loss = "exponential",
        prior_scale: ArrayLike | None = None,
        reduction: str = "sum",
        fixed: Mapping[int, ArrayLike] | None = None,
    ) -> None:
        problem, examples = pose(net, X, y, loss, 0.1, 0, 8, plainly=True), examples_or_entries(X)
        self._net, self._layers = net, problem.form.unpack(problem.start)
        self._free = self._hold({} if fixed is None else fixed)
        super().__init__(len(examples), len(self._free), prior_scale, reduction)
        # The potential outlives this call, so it keeps no view of the caller's data.
        self._sample, self._criterion = copy.deepcopy(examples[:2]), problem.criterion
        self._inputs = problem.inputs if problem.form.linear else problem.inputs.copy()

    def flatten(self, weights: Weights) -> Floats:
        """Return the point x that holds these layers, which include any fixed ones."""
        return self._form().pack("weights", layer_arrays("weights", weights))[self._free]

    def weights(self, x: ArrayLike) -> Weights:
        """Return the layers that one point x holds, with any fixed ones in their places."""
        flat = (form := self._form()).pack("weights", self._layers)
        flat[self._free] = fitted("x", vector("x", x), self.dim)
        return form.unpack(flat)

    def _loss_hvp(self, x: Floats, moves: Floats) -> Floats | None:
        form = self._form()
        inputs, criterion, _ = self._compressed or (self._inputs, self._criterion, 0)
        times = form.derivatives(inputs).loss_hvp(criterion, form.pack("x", self.weights(x)))
        if times is None:
            return None
        whole, products = np.zeros(form.size), np.empty_like(moves)
        for move, product in zip(moves, products, strict=True):
            whole[self._free] = move
            product[:] = times(whole)[self._free]
        return products

    def _hold(self, fixed: Mapping[int, ArrayLike]) -> Indices:
        """Put those arrays among the layers, and return the places of all other weights."""
        free = [np.ones(layer.size, bool) for layer in self._layers]
        for place, given in checks.instance("fixed", fixed, Mapping, "a dict of arrays").items():  # type: ignore[type-abstract]
            index = checks.one_of("a key of fixed", place, range(-len(free), len(free)))
            array, shape = checks.finite_array(f"fixed[{place}]", given), self._layers[index].shape
            if array.shape != shape:
                raise ValueError(f"fixed[{place}] has shape {array.shape}; expected {shape}")
            self._layers[index], free[index][:] = array.copy(), False
        if not len(places := np.flatnonzero(np.concatenate(free))):
            raise ValueError("fixed holds every array; expected some to be free")
        return places

    def _model(self, inputs: Floats) -> core.Model:
        model = (form := self._form()).native(inputs)
        if self.dim == form.size:
            return model
        return core.held_model(model, form.pack("weights", self._layers), self._free)

    def _form(self) -> Form:
        return bind(self._net, self._sample, self._layers, plainly=True, checked=False)

    def _terms(self) -> core.Terms:
        return core.model_terms(self._model(self._inputs), self._criterion.native())

    def _native(self, dim: int) -> core.Potential:
        if self._compressed is None:
            return super()._native(dim)
        rows, criterion, rest = self._compressed
        fit = self._exact(core.model_terms(self._model(rows), criterion.native()))
        return core.weighted_sum([fit], [1.0], self._weight * rest)

    @functools.cached_property
    def _compressed(self) -> tuple[Floats, Criterion, float] | None:
        """For a linear network's squared loss: one row per feature, their targets, and a constant.

        With X = QR, |X b - y|**2 is |R b - Q'y|**2 plus what no b can fit.
        """
        form, values = self._form(), self._criterion.targets.values
        if not (isinstance(form, LinearForm) and self._criterion.loss == "squared"):
            return None
        rows = self._inputs
        size = form.basis.size // form.outputs
        if values is None or rows.ndim == 1 or len(rows) < _WORTH_COMPRESSING * size:
            return None
        with serial_blas():
            triangle = np.asarray(np.linalg.qr(np.column_stack([rows[:, :size], values]), "r"))
        criterion = Criterion("squared", value_targets(triangle[:size, size:], size, form.outputs))
        few = Basis((size,)).signed_rows(triangle[:size, :size], np.ones(size))
        return few, criterion, float(np.sum(triangle[size:, size:] ** 2) / 2)
