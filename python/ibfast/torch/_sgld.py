"""Stochastic gradient Langevin dynamics as a PyTorch optimiser."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from ibfast._util import checks
from ibfast.kernels import sgld_step
from ibfast.torch._tensors import array, is_native


class SGLD(torch.optim.Optimizer):
    """Each step adds ``sqrt(2 * lr * temperature) * noise - lr * grad`` to a parameter.

    The noise depends only on `seed`, the parameter's position and its count of steps, so a
    `state_dict` resumes it. To sample a posterior, the loss must be the sum over all the data,
    or an estimate of that, plus the prior.

    Parameters
    ----------
    params : iterable of tensors, or of groups
        A group may have its own `lr`, `temperature` and `seed`.
    lr : float
        The step size. PyTorch's schedulers apply.
    temperature : float
    seed : int
    """

    def __init__(
        self, params: ParamsT, lr: float, *, temperature: float = 1.0, seed: int = 0
    ) -> None:
        super().__init__(params, {"lr": lr, "temperature": temperature, "seed": seed})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        _settings(self.defaults | param_group)
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, and return any closure's value."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        members = [(one, group) for group in self.param_groups for one in group["params"]]
        for chain, (parameter, group) in enumerate(members):
            if parameter.grad is not None:
                state = self.state[parameter]
                _update(
                    parameter,
                    parameter.grad.to_dense(),
                    *_settings(group),
                    chain,
                    state.get("step", 0),
                )
                state["step"] = state.get("step", 0) + 1
        return loss


def _settings(group: dict[str, Any]) -> tuple[float, float, int]:
    rate = group["lr"].item() if isinstance(group["lr"], Tensor) else group["lr"]
    temperature = checks.nonnegative("temperature", group["temperature"])
    return (
        checks.nonnegative("lr", rate),
        temperature,
        checks.counter("seed", group["seed"], bits=64),
    )


def _update(
    x: Tensor, grad: Tensor, rate: float, temperature: float, seed: int, chain: int, step: int
) -> None:
    if is_native(x):
        sgld_step(
            array(x),
            array(grad),
            step_size=rate,
            temperature=temperature,
            seed=seed,
            step=step,
            chain=chain,
        )
        # Otherwise autograd would not notice that a value which it saved has changed.
        torch.autograd.graph.increment_version(x)
        return
    if x.is_complex():
        raise TypeError(f"a parameter has dtype {x.dtype}; expected real numbers")
    key = int(np.random.SeedSequence([chain, step, seed]).generate_state(1, np.uint64)[0])
    noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(key), device="cpu").to(
        x.device
    )
    with torch.no_grad():
        x.copy_(x + (math.sqrt(2 * rate * temperature) * noise - rate * grad))
