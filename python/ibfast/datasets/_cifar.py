"""CIFAR's binary batches: records of labels and pixels, with no header."""

import numpy as np

from ibfast.datasets._request import Examples, Request

_PIXELS = 3 * 32 * 32
# The labels that precede each image, and how many classes each has: CIFAR-10, then CIFAR-100.
_LABELS = ({"label": 10}, {"coarse": 20, "fine": 100})


def read_cifar(data: bytes, request: Request) -> Examples | None:
    """None if these are not CIFAR's records. Channels come last."""
    for labels in _LABELS:
        names, size = list(labels), len(labels) + _PIXELS
        if not data or len(data) % size:
            continue
        records = np.frombuffer(data, np.uint8).reshape(-1, size)
        if (records[:, : len(names)] < list(labels.values())).all():
            if (name := request.label or names[-1]) not in names:
                raise ValueError(f"label is {name!r}; expected {' or '.join(map(repr, names))}")
            images = records[:, len(names) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            return Examples(images.copy(), records[:, names.index(str(name))].astype(np.int64))
    return None
