"""Convexified convolutional networks (Zhang, Liang and Wainwright, 2017)."""

from ibfast.ccnn._classifier import CCNNClassifier

__all__ = ["CCNNClassifier"]
