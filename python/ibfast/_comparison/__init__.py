"""A run beside the limit that the theory predicts, and the verdict."""

from ibfast._comparison._compare import Comparison, compare, distances, restore_comparison

__all__ = ["Comparison", "compare", "distances", "restore_comparison"]
