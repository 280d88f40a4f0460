"""A PyTorch module as a model that ibfast trains."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from ibfast import networks
from ibfast._problem.differences import sample_of
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks import Weights
from ibfast.torch._copying import float64_copy, padding_rows, require_repeatable
from ibfast.torch._precision import Float64

_TRIALS = 4  # of the training mode, since light dropout may spare a few examples by chance
_UNTRACKED = "None of the inputs have requires_grad"  # the warning of a reentrant checkpoint


class _Inputs(NamedTuple):
    """How the module takes X."""

    integers: bool
    tracked: bool  # a reentrant checkpoint gives gradients only if one of its inputs needs one


class Model(networks.Model):
    """Any module whose outputs are (N,) or (N, K), with gradients from autograd.

    The weights are those of ``module.parameters()`` that need a gradient, in order. Frozen ones and
    buffers are constants. The module is not changed: a copy runs on the CPU in float64. `init`
    draws every weight anew, as for the built-in networks; to start from the module's own, pass
    ``init=model.weights`` to `train`.

    Parameters
    ----------
    module : torch.nn.Module
        It gets X in float64 or, if it takes only integers, in int64. If training mode changes its
        outputs, as with dropout or batch norm, it is refused: call ``module.eval()`` first.
    degree : float, optional
        Of homogeneity: the number of layers that train, for ReLUs without biases.

    Examples
    --------
    >>> import torch
    >>> layers = torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
    >>> model = ib.torch.Model(torch.nn.Sequential(*layers))
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> ib.train(model, X, y, init=1.0, steps=100).score(X, y)
    1.0
    """

    def __init__(self, module: torch.nn.Module, *, degree: float | None = None) -> None:
        checks.instance("module", module, torch.nn.Module, "a torch.nn.Module")
        self.degree = None if degree is None else checks.positive("degree", degree)
        self._module = float64_copy(module)
        self._parameters = dict(self._module.named_parameters())
        self._trained = [name for name, one in self._parameters.items() if one.requires_grad]
        self._padding = padding_rows(self._module)
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        """Without what use changes, so that a sweep knows a used model for the same."""
        return {name: one for name, one in vars(self).items() if name not in ("_lock", "_inputs")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.RLock()  # held while the module has a caller's weights
        self._inputs: _Inputs | None = None

    @property
    def weights(self) -> Weights:
        """A copy of the values that the module's trainable parameters had."""
        with self._lock:
            return [self._parameters[name].detach().numpy().copy() for name in self._trained]

    def init(self, shape: Shape | int, *, scale: float = 0.1, seed: int = 0) -> Weights:
        scale = checks.positive("scale", scale)
        random = np.random.default_rng(checks.integer("seed", seed, least=0))
        drawn = [random.normal(0, scale, self._parameters[name].shape) for name in self._trained]
        return [tensor.numpy() for tensor in self._tensors(drawn).values()]

    def forward(self, weights: Sequence[ArrayLike], X: ArrayLike) -> Floats:
        with self._running(weights, X, gradient=False) as outputs:
            return np.array(outputs.detach().numpy(), np.float64)

    def gradient(
        self, weights: Sequence[ArrayLike], X: ArrayLike, grad_outputs: ArrayLike
    ) -> Weights:
        if len(weights) == len(self._parameters) > len(self._trained):
            raise ValueError(
                "weights has a layer for every parameter; expected only those that need a "
                "gradient, as in model.weights, since frozen ones are constants"
            )
        with self._running(weights, X, gradient=True) as outputs:
            slopes = _tensor("grad_outputs", grad_outputs)
            if slopes.shape != outputs.shape:
                raise ValueError(
                    f"grad_outputs has shape {tuple(slopes.shape)}; expected {tuple(outputs.shape)}"
                )
            if outputs.requires_grad:
                # A checkpoint runs the module again here. `outputs.backward` would itself pass
                # through Float64, which is off for as long as it handles a call.
                torch.autograd.Variable._execution_engine.run_backward(
                    (outputs,),
                    (slopes,),
                    False,
                    False,
                    allow_unreachable=True,
                    accumulate_grad=True,
                )
            return [
                np.zeros(one.shape) if one.grad is None else one.grad.to_dense().numpy()
                for one in map(self._parameters.__getitem__, self._trained)
            ]

    def _explain_gradient(self, layer: int) -> str:
        return (
            f". That is the module's {self._trained[layer]}. Autograd misses what passes through "
            "detach(), no_grad(), NumPy or a surrogate gradient: remove that, or freeze the "
            "parameter. Give any checkpoint use_reentrant=False"
        )

    @contextlib.contextmanager
    def _running(
        self, weights: Sequence[ArrayLike], X: ArrayLike, *, gradient: bool
    ) -> Iterator[torch.Tensor]:
        """Yield the outputs. Until the block ends, the module holds these weights."""
        with self._lock, torch.inference_mode(False):
            tensors, examples = self._tensors(weights), _tensor("X", X)
            try:
                inputs = self._inputs or self._probe(examples)
                with self._holding(tensors, inputs, gradient):
                    yield self._outputs(examples, inputs)
            except (RuntimeError, IndexError) as error:
                raise ValueError(
                    f"the module fails on X of shape {tuple(examples.shape)}: {error}"
                ) from error

    @contextlib.contextmanager
    def _holding(
        self, tensors: dict[str, torch.Tensor], inputs: _Inputs, gradient: bool
    ) -> Iterator[None]:
        own = {name: parameter.data for name, parameter in self._parameters.items()}
        try:
            for name, parameter in self._parameters.items():
                parameter.data = tensors.get(name, own[name])
                if inputs.tracked and parameter.is_floating_point():
                    parameter.requires_grad = True
            wide = Float64(self._parameters.values())
            with torch.set_grad_enabled(gradient or inputs.tracked), wide:
                yield
        finally:
            for name, parameter in self._parameters.items():
                parameter.data, parameter.grad = own[name], None
                parameter.requires_grad = name in self._trained

    def _probe(self, examples: torch.Tensor) -> _Inputs:
        """Find how the module takes X, and check it at its own weights and at random ones."""
        sample = examples[sample_of(len(examples))]

        def tried(integers: bool) -> _Inputs:
            inputs = _Inputs(integers, tracked=False)
            with warnings.catch_warnings(record=True) as caught, self._holding({}, inputs, False):
                warnings.simplefilter("always")
                self._outputs(sample, inputs)
            return _Inputs(integers, any(_UNTRACKED in str(one.message) for one in caught))

        try:
            inputs = tried(integers=False)
        except (RuntimeError, IndexError, TypeError, AssertionError):
            if examples.frac().any():
                raise
            inputs = tried(integers=True)
        if not len(sample):
            return inputs
        for seed in range(_TRIALS):
            with self._holding(
                self._tensors(self.init((), seed=seed)) if seed else {}, inputs, False
            ):
                require_repeatable(self._module, lambda: self._outputs(sample, inputs).detach())
        self._inputs = inputs
        return inputs

    def _tensors(self, weights: Sequence[ArrayLike]) -> dict[str, torch.Tensor]:
        # Runs stored in format 2 have a layer for each frozen parameter too.
        names = list(self._parameters) if len(weights) == len(self._parameters) else self._trained
        layers = [_tensor("weights", layer) for layer in weights]
        found = [tuple(layer.shape) for layer in layers]
        if found != (wanted := [tuple(self._parameters[name].shape) for name in names]):
            raise ValueError(f"weights has layers of shapes {found}; expected {wanted}")
        tensors = dict(zip(names, layers, strict=True))
        for name, row in self._padding.items():
            if name in tensors:
                tensors[name][row] = self._parameters[name].detach()[row]
        return tensors

    def _outputs(self, examples: torch.Tensor, inputs: _Inputs) -> torch.Tensor:
        if inputs.integers and examples.frac().any():
            raise ValueError("X has fractions; expected whole numbers, which the module takes")
        given = examples.long() if inputs.integers else examples.requires_grad_(inputs.tracked)
        outputs: torch.Tensor = self._module(given.clone())  # it may work in place
        checks.instance("the module's output", outputs, torch.Tensor, "a single tensor")
        return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs

    def __repr__(self) -> str:
        degree = "" if self.degree is None else f", degree={self.degree:g}"
        return f"Model({type(self._module).__name__}(...){degree})"


def _tensor(name: str, values: ArrayLike) -> torch.Tensor:
    return torch.from_numpy(np.array(checks.real_array(name, values), np.float64, order="C"))
