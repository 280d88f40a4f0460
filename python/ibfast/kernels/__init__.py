"""Checked wrappers of the native kernels."""

from ibfast.kernels._conv import (
    checked_options,
    circular_conv,
    circular_conv_backward,
    conv_layer,
    conv_layer_backward,
)
from ibfast.kernels._sgld import sgld_step

__all__ = [
    "checked_options",
    "circular_conv",
    "circular_conv_backward",
    "conv_layer",
    "conv_layer_backward",
    "sgld_step",
]
