"""Keeps a module in float64, whatever dtypes its code names."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_CASTS = (Tensor.float, Tensor.half, Tensor.bfloat16)


class Float64(TorchFunctionMode):
    """Widens the arguments and the result of every call to PyTorch on this thread.

    That covers ``x.float()``, ``torch.zeros(n)`` and tensors that are plain attributes. In float32
    the sharpness and the flow, which take differences of gradients, would be noise.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__()
        self._known = set(map(id, parameters))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in _CASTS or (func is Tensor.type and torch.FloatTensor in args[1:]):
            func, args = Tensor.double, args[:1]
        named = {name: self._widened(value) for name, value in (kwargs or {}).items()}
        result = func(*map(self._widened, args), **named)
        return self._widened(result) if isinstance(result, Tensor) else result

    def _widened(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            trains = isinstance(value, torch.nn.Parameter) and value.requires_grad
            if trains and id(value) not in self._known:
                raise ValueError(
                    "the module uses a parameter that its copy's parameters() lack, as of a layer "
                    "in a plain list or a lambda; hold it in a submodule or an nn.ModuleList, and "
                    "call that from forward()"
                )
            return value.double() if value.dtype in _NARROW else value
        if type(value) in (list, tuple):
            return type(value)(map(self._widened, value))
        return torch.float64 if isinstance(value, torch.dtype) and value in _NARROW else value
