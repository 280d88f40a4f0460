"""Registers a bilinear kernel and its gradients as two PyTorch operators.

`torch.library.register_autograd` gives an operator no forward mode, and `torch.func.grad` refuses
it. An `autograd.Function` with a `jvp` stops `torch.compile`, and loses second derivatives under
nested `jvp`. So these operators do as PyTorch's own do: a kernel on the dispatcher's Autograd key
differentiates one level of transform, in either mode, and passes the call on. That takes a few of
PyTorch's private names.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey as _Key
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

LIBRARY = torch.library.Library("ibfast", "DEF")
_PLAIN = functools.reduce(
    torch._C.DispatchKeySet.add,
    [_Key.AutogradCPU, _Key.AutocastCPU, _Key.ADInplaceOrView, _Key.BackendSelect],
    torch._C.DispatchKeySet(_Key.CPU),
)

is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active


def register(
    name: str,
    options: str,
    kernels: tuple[Callable[..., Tensor], Callable[..., tuple[Tensor, Tensor]]],
    shape: Callable[..., tuple[int, ...]],
) -> tuple[Any, Any]:
    """Return callers of ``ibfast::name(x, w, ...)`` and ``name_backward(x, w, grad, ...)``.

    Exported programs store the names and the schema of `options`, so neither may change, except
    by new last options that have defaults.
    """

    class Convolution(_Node):
        @staticmethod
        def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
            if grad is None:
                return None, None, None
            return None, *backward(*ctx.saved_tensors, grad, *ctx.options)

        @staticmethod
        def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
            with forward_ad._set_fwd_grad_enabled(True):  # for the transforms outside this one
                return product_rule(_primals(ctx), tangents, ctx.options)

    class Gradients(_Node):
        """``sum(grad * forward(x, w))`` is linear in all three, so the same two kernels serve."""

        @staticmethod
        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            x, w, grad = ctx.saved_tensors
            of_grad = product_rule((x, w), grads, ctx.options)
            return None, *backward(*_filled(grads, (x, w)), grad, *ctx.options), of_grad

        @staticmethod
        def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor, Tensor]:
            with forward_ad._set_fwd_grad_enabled(True):
                x, w, grad = primals = _primals(ctx)
                of_x, of_w, of_grad = _filled(tangents, primals)
                first = backward(of_x, of_w, grad, *ctx.options)
                second = backward(x, w, of_grad, *ctx.options)
                return first[0] + second[0], first[1] + second[1]

    def product_rule(operands: Sequence[Tensor], changes: Sequence[Any], options: Any) -> Any:
        pairs = (changes[0], operands[1]), (operands[0], changes[1])
        terms = [forward(a, b, *options) for a, b in pairs if a is not None and b is not None]
        return sum(terms[1:], terms[0]) if terms else None

    forward = _define(
        f"{name}(Tensor x, Tensor w, {options}) -> Tensor",
        kernels[0],
        lambda x, w, *options: x.new_empty(shape(x.shape, w.shape, *options)),
        Convolution,
    )
    backward = _define(
        f"{name}_backward(Tensor x, Tensor w, Tensor grad, {options}) -> (Tensor, Tensor)",
        kernels[1],
        lambda x, w, *_: (x.new_empty(x.shape), w.new_empty(w.shape)),
        Gradients,
    )
    return forward, backward


def _define(
    schema: str, kernel: Callable[..., Any], fake: Callable[..., Any], node: Any
) -> Callable[..., Any]:
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(torch.ops.ibfast, name).default
    count = sum(isinstance(one.type, torch.TensorType) for one in operator._schema.arguments)

    def autograd(keys: Any, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)
        with enable_single_level_autograd_function():
            return node.apply((result, arguments[count:]), *arguments[:count])

    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling() or not _is_plain(tensors := arguments[:count]):
            return operator(*arguments)
        # The dispatcher would do just this, and double the time of a small call.
        result = kernel(*arguments)
        if torch.is_grad_enabled() or forward_ad._current_level >= 0:
            return node.apply((result, arguments[count:]), *tensors)
        return result

    LIBRARY.impl(operator, kernel, "CPU")
    LIBRARY.impl(operator, autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake, lib=LIBRARY)
    return call


def _is_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether these are dense CPU tensors that nothing traces, wraps or transforms."""
    keys = torch._C._dispatch_tls_local_include_set()
    for tensor in tensors:
        keys = keys | torch._C._dispatch_keys(tensor)
    others = (keys - _PLAIN).highestPriorityTypeId()
    return others == _Key.Undefined and not torch.overrides.has_torch_function(tensors)


class _Node(_SingleLevelFunction):
    """It is handed its result, since outer transforms cannot see what `forward` computes."""

    @staticmethod
    def forward(ctx: Any, made: tuple[Any, Sequence[Any]], *tensors: Tensor) -> Any:
        result, ctx.options = made
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        return result


def _primals(ctx: Any) -> list[Tensor]:
    return [forward_ad.unpack_dual(one, level=0).primal for one in ctx.saved_tensors]


def _filled(given: Sequence[Tensor | None], like: Sequence[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(b) if a is None else a for a, b in zip(given, like, strict=True)]
