"""The images that ship with the package."""

from __future__ import annotations

from importlib import resources

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats, one_of


def demo(split: str = "train") -> tuple[Floats, NDArray[np.int64]]:
    """Return images of trousers (-1) and dresses (+1), and their labels.

    They are the first of those two classes in Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT
    licence). Pixels are divided by 255, and the mean training image is subtracted.

    Parameters
    ----------
    split : {"train", "test"}
        The 128 training images, or 400 test images.

    Examples
    --------
    >>> X, y = ib.datasets.demo()
    >>> X.shape, y.shape
    ((128, 28, 28), (128,))
    """
    one_of("split", split, ("train", "test"))
    with resources.files("ibfast.datasets").joinpath("fashion.npz").open("rb") as file:
        data = dict(np.load(file))
    X = (data[f"x_{split}"] - data["x_train"].mean(axis=0)) / 255
    return X, np.where(data[f"y_{split}"] == 3, 1, -1)
