"""A PyTorch module as a model that ibfast trains."""

from __future__ import annotations

import copy
import threading
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from ibfast import networks
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks import Weights

# PyTorch swaps a module's parameters for the length of a functional call.
_SWAPPING = threading.RLock()


class Model(networks.Model):
    """Any module whose outputs are (N,) or (N, K), with gradients from autograd.

    The weights are ``module.parameters()``, in order. The module is not changed: a copy runs on the
    CPU in float64, in evaluation mode. `init` draws every weight anew, as for the built-in
    networks; to start from the module's own, pass ``init=model.weights`` to `train`.

    Parameters
    ----------
    module : torch.nn.Module
        A parameter that needs no gradient keeps its value in `init`, and its gradient is zero.
    degree : float, optional
        Of homogeneity: the number of layers, for ReLUs without biases.

    Examples
    --------
    >>> import torch
    >>> layers = torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
    >>> model = ib.torch.Model(torch.nn.Sequential(*layers))
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> ib.train(model, X, y, init=1.0, steps=100).score(X, y)
    1.0
    """

    _exact_gradient = True

    def __init__(self, module: torch.nn.Module, *, degree: float | None = None) -> None:
        checks.instance("module", module, torch.nn.Module, "a torch.nn.Module")
        self.degree = None if degree is None else checks.positive("degree", degree)
        self._module = copy.deepcopy(module).cpu().double().eval()
        self._parameters = dict(self._module.named_parameters())
        for name, parameter in self._parameters.items():
            if torch.nn.parameter.is_lazy(parameter) or parameter.is_complex():
                raise ValueError(f"the module's {name} is lazy or complex; expected real values")
        if not any(parameter.requires_grad for parameter in self._parameters.values()):
            raise ValueError(f"module is {module!r:.60}, which has no parameters to train")

    @property
    def weights(self) -> Weights:
        """A copy of the parameters that the module had."""
        return [parameter.detach().numpy().copy() for parameter in self._parameters.values()]

    def init(self, shape: Shape | int, *, scale: float = 0.1, seed: int = 0) -> Weights:
        scale = checks.positive("scale", scale)
        random = np.random.default_rng(checks.integer("seed", seed, least=0))
        return [
            random.normal(0, scale, layer.shape) if parameter.requires_grad else layer
            for layer, parameter in zip(self.weights, self._parameters.values(), strict=True)
        ]

    def forward(self, weights: Sequence[ArrayLike], X: ArrayLike) -> Floats:
        with torch.no_grad():
            return np.asarray(self._outputs(self._tensors(weights), X).numpy(), np.float64)

    def gradient(
        self, weights: Sequence[ArrayLike], X: ArrayLike, grad_outputs: ArrayLike
    ) -> Weights:
        with torch.inference_mode(False), torch.enable_grad():
            tensors = self._tensors(weights)
            outputs, slopes = self._outputs(tensors, X), _tensor("grad_outputs", grad_outputs)
            if slopes.shape != outputs.shape:
                raise ValueError(
                    f"grad_outputs has shape {tuple(slopes.shape)}; expected {tuple(outputs.shape)}"
                )
            if outputs.requires_grad:
                outputs.backward(slopes)
        return [
            np.zeros(tensor.shape) if tensor.grad is None else tensor.grad.to_dense().numpy()
            for tensor in tensors
        ]

    def _tensors(self, weights: Sequence[ArrayLike]) -> list[torch.Tensor]:
        tensors, own = [_tensor("weights", layer) for layer in weights], self._parameters.values()
        found, wanted = ([tuple(layer.shape) for layer in one] for one in (tensors, own))
        if found != wanted:
            raise ValueError(f"weights has layers of shapes {found}; expected {wanted}")
        return [
            new.requires_grad_(old.requires_grad) for new, old in zip(tensors, own, strict=True)
        ]

    def _outputs(self, tensors: list[torch.Tensor], X: ArrayLike) -> torch.Tensor:
        named = dict(zip(self._parameters, tensors, strict=True))
        with _SWAPPING:
            outputs = torch.func.functional_call(self._module, named, (_tensor("X", X),))
        checks.instance("the module's output", outputs, torch.Tensor, "a single tensor")
        return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs

    def __repr__(self) -> str:
        degree = "" if self.degree is None else f", degree={self.degree:g}"
        return f"Model({type(self._module).__name__}(...){degree})"


def _tensor(name: str, values: ArrayLike) -> torch.Tensor:
    """A copy, since a module may work in place."""
    return torch.from_numpy(np.array(checks.real_array(name, values), np.float64, order="C"))
