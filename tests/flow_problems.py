"""Seeded problems for the flow, over shapes, scales and ties. Their classes are all separable."""

import dataclasses

import numpy as np

import ibfast as ib

NETS = [
    *map(ib.FullyConnected, (1, 2, 3)),
    *(kind(depth) for kind in (ib.Diagonal, ib.Convolutional) for depth in (2, 2, 3)),
]
LOSSES = ["exponential", "logistic", "squared"]


def tied(random, count, size, margin):
    """Rows of which most lie at the same margin, on all sides of a teacher."""
    teacher = random.standard_normal(size)
    teacher /= np.linalg.norm(teacher)
    rows = random.standard_normal((count, size))
    rows -= np.outer(rows @ teacher, teacher)
    margins = margin + random.random(count) * (np.arange(count) >= round(0.62 * count))
    signs = np.where(np.arange(count) % 2, 1, -1)
    return signs[:, None] * (rows + np.outer(margins, teacher)), signs * margins


def table(kind, random):
    """Examples, and real targets whose signs a linear predictor gives."""
    count, size = int(random.integers(4, 61)), int(random.integers(2, 17))
    X, teacher = random.standard_normal((count, size)), random.standard_normal(size)
    decades = random.choice([2, 4, 6])
    if kind == "tied":
        return tied(random, count + 2 * size, size, 10.0 ** -random.integers(0, 6))
    if kind == "repeated":
        X = X[random.integers(count // 2, size=count)][:, random.integers(size, size=size + 1)]
        return X, X @ random.standard_normal(size + 1)
    if kind == "integers":
        X = np.column_stack([random.integers(0, 3, (count, size)), np.ones(count)])
        return X, X @ np.append(random.integers(-2, 3, size), 0.5)
    if kind == "correlated":
        X += 3 * random.standard_normal((count, 1)) + 10.0 ** random.integers(1, 4)
        scales = 10 ** random.uniform(-decades / 2, decades / 2, size)
        return X * scales, X @ (teacher - teacher.mean())
    if kind == "columns":
        return X * random.permutation(np.logspace(-decades, decades, size)), X @ teacher
    if kind == "outlier":
        X[:, 0] += random.choice([0, 10])
        return X * np.append(10.0 ** (decades + 2), np.ones(size - 1)), X @ teacher
    assert kind == "rows"
    X *= random.permutation(np.logspace(-decades, decades, count))[:, None]
    return X, X @ teacher


KINDS = ["tied", "repeated", "integers", "correlated", "columns", "outlier", "rows"]


@dataclasses.dataclass
class Case:
    kind: str
    net: ib.Network
    X: np.ndarray
    y: np.ndarray
    loss: str


def case(seed):
    random = np.random.default_rng([7, seed])
    kind = KINDS[seed % len(KINDS)]
    net, loss = NETS[random.integers(len(NETS))], LOSSES[random.integers(len(LOSSES))]
    X, values = table(kind, random)
    noise = 0.1 * np.abs(values) * random.standard_normal(len(X))
    return Case(kind, net, X, values + noise if loss == "squared" else np.sign(values), loss)
