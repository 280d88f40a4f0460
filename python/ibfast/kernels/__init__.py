"""Checked wrappers of the native kernels."""

from ibfast.kernels._convolve import (
    Mode,
    circular_conv,
    circular_conv_backward,
    circular_options,
    convolve,
    convolve_backward,
    linear_options,
)
from ibfast.kernels._layer import (
    LayerOptions,
    Padding,
    PerAxis,
    conv_layer,
    conv_layer_backward,
    layer_options,
)
from ibfast.kernels._sgld import sgld_step

__all__ = [
    "LayerOptions",
    "Mode",
    "Padding",
    "PerAxis",
    "circular_conv",
    "circular_conv_backward",
    "circular_options",
    "conv_layer",
    "conv_layer_backward",
    "convolve",
    "convolve_backward",
    "layer_options",
    "linear_options",
    "sgld_step",
]
