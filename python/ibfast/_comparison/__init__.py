"""A run beside the limit that the theory predicts, and the verdict."""

from ibfast._comparison._compare import compare
from ibfast._comparison._result import Comparison, distances, restore_comparison

__all__ = ["Comparison", "compare", "distances", "restore_comparison"]
