"""Gradient flow: the stiff integrator, and the way to the limit."""

from ibfast._flow._flow import flow
from ibfast._flow._rest import decay_certificate

__all__ = ["decay_certificate", "flow"]
