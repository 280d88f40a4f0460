"""Stochastic gradient Langevin dynamics as a PyTorch optimiser."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from ibfast._util import checks
from ibfast.kernels import sgld_step

_FOREIGN = ("momentum", "dampening", "nesterov", "betas")  # options of PyTorch's optimisers


class SGLD(torch.optim.Optimizer):
    """Each step adds ``sqrt(2 * lr * temperature) * noise - lr * grad`` to a parameter.

    The noise depends only on `seed`, the parameter's position and its count of steps, so a
    `state_dict` resumes it. To sample a posterior, the loss must be the sum over all the data,
    or an estimate of that, plus the prior. A parameter in half precision has a float32 copy in the
    optimiser's state, since small steps would be rounded away.

    Parameters
    ----------
    params : iterable of tensors, or of groups
        A group may have its own value of each option.
    lr : float
        The step size. PyTorch's schedulers apply.
    temperature : float
    seed : int
    weight_decay : float
        Adds ``weight_decay * parameter`` to the gradient, which is a Gaussian prior of variance
        ``temperature / weight_decay``.
    maximize : bool
        Negates the gradient, as for a log-likelihood.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        *,
        temperature: float = 1.0,
        seed: int = 0,
        weight_decay: float = 0.0,
        maximize: bool = False,
    ) -> None:
        defaults = {"lr": lr, "temperature": temperature, "seed": seed}
        super().__init__(params, defaults | {"weight_decay": weight_decay, "maximize": maximize})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored group need not have every option."""
        super().__setstate__(state)
        for group in (self.defaults, *self.param_groups):
            group.setdefault("weight_decay", 0.0)
            group.setdefault("maximize", False)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As PyTorch's, which would round each float32 copy to its parameter's dtype."""
        super().load_state_dict(state_dict)
        for stored, group in zip(state_dict["param_groups"], self.param_groups, strict=True):
            for index, parameter in zip(stored["params"], group["params"], strict=True):
                if (master := state_dict["state"].get(index, {}).get("master")) is not None:
                    self.state[parameter]["master"] = master.to(parameter.device, copy=True)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        _settings(group := self.defaults | param_group)
        checks.one_of("maximize", group["maximize"], (True, False))
        if foreign := [name for name in _FOREIGN if param_group.get(name)]:
            warnings.warn(f"SGLD has no {foreign[0]}, and ignores the group's", stacklevel=2)
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, and return any closure's value."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self._step()
        return loss

    @torch._disable_dynamo  # it would trace the NumPy around the kernel
    def _step(self) -> None:
        chain = 0
        for group in self.param_groups:
            decay, settings = _settings(group)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    x, grad = parameter.detach(), parameter.grad.to_dense()
                    state = self.state[parameter]
                    step = state.get("step", 0)
                    grad = -grad if group["maximize"] else grad
                    master = _master(x, state)
                    _update(master, grad, decay, chain=chain, step=step, **settings)
                    if master is not x:
                        x.copy_(master)
                    state["step"] = step + 1
                chain += 1


def _settings(group: dict[str, Any]) -> tuple[float, dict[str, Any]]:
    """The weight decay, and the options of `sgld_step`."""
    rate = group["lr"].item() if isinstance(group["lr"], Tensor) else group["lr"]
    return checks.nonnegative("weight_decay", group["weight_decay"]), {
        "step_size": checks.nonnegative("lr", rate),
        "temperature": checks.nonnegative("temperature", group["temperature"]),
        "seed": checks.counter("seed", group["seed"], bits=64),
    }


def _master(x: Tensor, state: dict[str, Any]) -> Tensor:
    """The parameter in at least float32. Entries that the user has set since start afresh."""
    if x.dtype not in (torch.float16, torch.bfloat16):
        return x
    kept = state.get("master", x).to(x.device, torch.float32)
    master = state["master"] = torch.where(kept.to(x.dtype) == x, kept, x)
    return master


def _update(x: Tensor, grad: Tensor, decay: float, **settings: Any) -> None:
    """Other devices step on a copy on the CPU. PyTorch's generator has too few seeds to serve."""
    if x.is_complex():
        raise TypeError(f"a parameter has dtype {x.dtype}; expected real numbers")
    own, grad = x.cpu(), grad.to("cpu", x.dtype)
    grad = grad.add(own, alpha=decay) if decay else grad
    sgld_step(own.numpy(), grad.numpy(force=True), **settings)
    if own is x:
        # Otherwise autograd would not notice that a value which it saved has changed.
        torch.autograd.graph.increment_version(x)
    else:
        x.copy_(own)
