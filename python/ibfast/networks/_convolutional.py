"""Linear convolutional networks."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._base.basis import Basis, fourier_basis
from ibfast._base.checks import Shape, one_example
from ibfast._native import core
from ibfast.networks._layered import Layered
from ibfast.networks._model import Model, ProductModel
from ibfast.networks._network import Weights
from ibfast.solvers import FourierLp
from ibfast.solvers._penalty import Penalty


@dataclasses.dataclass(frozen=True)
class Convolutional(Layered):
    """Full-width circular convolutions, then an inner product with the last layer.

    The predictor's spectrum is the product of the layers' spectra, and gradient descent finds one
    with few frequencies. Examples are signals or images.

    Parameters
    ----------
    depth : int
        The number of layers, each of the shape of one example.

    Examples
    --------
    >>> net = ib.Convolutional(2)
    >>> first, last = weights = net.init(8)
    >>> x = np.arange(8.0)
    >>> np.allclose(net.forward(weights, [x]), ib.circular_conv(x, first) @ last)
    True
    """

    _flattens = False

    def penalty(self, shape: Shape | int) -> Penalty | None:
        return FourierLp(2 / self.depth)

    def cost(self, beta: ArrayLike) -> float:
        return self.depth * float((np.abs(self._spectrum(beta)) ** (2 / self.depth)).sum())

    def factor(self, beta: ArrayLike) -> Weights:
        spectrum = self._spectrum(beta)
        root = np.abs(spectrum) ** (1 / self.depth)
        spectra = [root * np.exp(1j * np.angle(spectrum))] + [root] * (self.depth - 1)
        return [np.fft.ifftn(layer, norm="ortho").real.copy() for layer in spectra]

    def _spectrum(self, beta: ArrayLike) -> NDArray[np.complex128]:
        """The DFT with its rounding noise set to zero, since a root would magnify that."""
        values = one_example("beta", beta)
        spectrum = np.fft.fftn(values, norm="ortho")
        moduli = np.abs(spectrum)
        return np.where(moduli > 4 * np.finfo(float).eps * moduli.max(), spectrum, 0)

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        return [shape] * self.depth

    def _predictor_shape(self, weights: Weights) -> Shape:
        return weights[0].shape

    def _model(self, shape: Shape) -> Model:
        return ProductModel(fourier_basis(shape), self.depth)

    def _plain_model(self, shape: Shape) -> Model:
        extent = (1, *shape)[-2:]
        map = core.convolutional_map(extent, extent, [1] * self.depth, True)
        return Model(map, Basis(shape), self._layer_shapes(shape), self.depth)
