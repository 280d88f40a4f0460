"""Checked wrappers of the native kernels."""

from ibfast.kernels._conv import circular_conv, circular_conv_backward

__all__ = ["circular_conv", "circular_conv_backward"]
