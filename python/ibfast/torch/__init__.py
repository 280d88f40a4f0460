"""ibfast's kernels inside PyTorch. It needs the extra: ``pip install 'ibfast[torch]'``."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        "ibfast.torch needs PyTorch: pip install 'ibfast[torch]'", name="torch"
    )

from ibfast.torch._functions import circular_conv, conv_layer
from ibfast.torch._model import Model
from ibfast.torch._modules import CircularConv1d, CircularConv2d
from ibfast.torch._sgld import SGLD

__all__ = ["SGLD", "CircularConv1d", "CircularConv2d", "Model", "circular_conv", "conv_layer"]
