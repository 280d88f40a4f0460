"""Convexified convolutional networks (Zhang, Liang and Wainwright, 2017)."""

from ibfast.ccnn._classifier import CCNNClassifier
from ibfast.ccnn._classifier import restore_classifier as restore_classifier  # not public

__all__ = ["CCNNClassifier"]
