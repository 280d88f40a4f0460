"""Gradient flow: the stiff integrator, and the way to the limit."""

from ibfast._flow._flow import flow

__all__ = ["flow"]
