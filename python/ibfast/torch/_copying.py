"""A private copy of a user's module, and the refusal of modules that it would not match."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

_SAME = 1e-9  # relative; the two modes may take different kernels, which round differently
_EVAL = (
    "ibfast needs outputs that depend on the weights and X alone, so call module.eval() and "
    "wrap it again. That turns dropout off and fixes batch statistics"
)


def float64_copy(module: nn.Module) -> nn.Module:
    """The module on the CPU in float64, with each layer in the mode that it had."""
    _check_parameters(module)
    for name, layer in module.named_modules():
        drops = isinstance(layer, _DropoutNd) and layer.p > 0
        tracks = isinstance(layer, _BatchNorm) and layer.track_running_stats
        if layer.training and (drops or tracks):
            raise ValueError(
                f"the module's {type(layer).__name__} {name!r} is in training mode; {_EVAL}"
            )
    # Pruning and the older weight_norm leave a computed tensor, which deepcopy refuses.
    computed = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    with torch.inference_mode(False):
        copied = _uncompiled(copy.deepcopy(module, computed))
        for parameter in copied.parameters():
            if not parameter.is_leaf:  # as in the copy of a TorchScript module
                parameter.detach_().requires_grad_()
        return copied.cpu().double()


def _uncompiled(module: nn.Module) -> nn.Module:
    """Without the wrappers of `torch.compile`, which would compile again for float64."""
    module = getattr(module, "_orig_mod", module)
    for name, child in module.named_children():
        if (plain := _uncompiled(child)) is not child:
            setattr(module, name, plain)
    return module


def _check_parameters(module: nn.Module) -> None:
    owners: dict[int, str] = {}
    for name, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter) or parameter.is_complex() or parameter.is_meta:
            raise ValueError(f"the module's {name} is lazy or complex; expected real values")
        if parameter._backward_hooks:
            raise ValueError(
                f"the module's {name} has a gradient hook, which ibfast would not call; remove it, "
                "and change the gradient in an ib.Optimizer"
            )
        if parameter.numel() and (owner := owners.setdefault(parameter.data_ptr(), name)) != name:
            raise ValueError(
                f"the module's {owner} and {name} are two parameters in the same memory; to tie "
                "them, use one nn.Parameter in both places"
            )
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise ValueError(f"module is {module!r:.60}, which has no parameters to train")


def padding_rows(module: nn.Module) -> dict[str, int]:
    """The row of each embedding that PyTorch does not train, by the parameter's name.

    If another layer shares the table, that one trains the row. The embedding then loses its
    `padding_idx`, with which autograd would give only a part of the row's gradient.
    """
    uses = [id(parameter) for _, parameter in module.named_parameters(remove_duplicate=False)]
    rows = {}
    for name, layer in module.named_modules():
        if isinstance(layer, nn.Embedding) and layer.padding_idx is not None:
            if uses.count(id(layer.weight)) == 1:
                rows[f"{name}.weight".lstrip(".")] = layer.padding_idx
            else:
                layer.padding_idx = None
    return rows


def require_repeatable(module: nn.Module, outputs: Callable[[], Tensor]) -> None:
    """Refuse a module whose `outputs` vary from call to call, or with its training mode."""
    training = [layer for layer in module.modules() if layer.training]
    try:
        for layer in training:
            layer.training = False  # a module's own eval() may do more, such as merge weights
        wanted = outputs()
        if _differ(outputs(), wanted):
            raise ValueError(
                "the module's outputs change from call to call, even in evaluation mode; expected "
                "no noise and no state. Give any F.dropout the argument training=self.training, "
                "and call module.eval()"
            )
    finally:
        for layer in training:
            layer.training = True
    if training and _differ(outputs(), wanted):
        raise ValueError(f"the module is in training mode, which changes its outputs; {_EVAL}")


def _differ(found: Tensor, wanted: Tensor) -> bool:
    if found.shape != wanted.shape:
        return True
    largest = float(wanted.nan_to_num(0, 0, 0).abs().max())
    return not torch.allclose(found, wanted, _SAME, _SAME * largest, equal_nan=True)
