"""ibfast's kernels inside PyTorch. It needs the extra: ``pip install 'ibfast[torch]'``."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        "ibfast.torch needs PyTorch: pip install 'ibfast[torch]'", name="torch"
    )

from ibfast.torch._drop_in import conv1d, conv2d, conv3d
from ibfast.torch._functions import circular_conv, conv_layer, convolve
from ibfast.torch._model import Model
from ibfast.torch._modules import CircularConv1d, CircularConv2d, Conv1d, Conv2d, Conv3d
from ibfast.torch._sgld import SGLD

__all__ = [
    "SGLD",
    "CircularConv1d",
    "CircularConv2d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "Model",
    "circular_conv",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_layer",
    "convolve",
]
