"""Seeded problems for the flow, over shapes, scales, ties and overlaps, and for two ReLU layers."""

import dataclasses

import numpy as np

import ibfast as ib

NETS = [
    *map(ib.FullyConnected, (1, 2, 3)),
    *(kind(depth) for kind in (ib.Diagonal, ib.Convolutional) for depth in (2, 2, 3)),
]
LOSSES = ["exponential", "logistic", "squared"]
OUTSIDE = [  # of the theory of margins
    {"loss": "hinge", "optimizer": ib.GD(0.003)},
    {"loss": "logistic", "optimizer": ib.GD(0.003, weight_decay=0.01)},
    {"loss": "logistic", "optimizer": ib.GD(0.003), "label_noise": 0.01},
    {"optimizer": ib.Adam(0.01)},
]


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


def overlapping(random, outputs):
    """Small integers. Some rows recur under every label, and the others have a teacher's."""
    size = int(random.integers(2, 6))
    X = random.integers(-3, 4, (int(random.integers(3, 9)), size)).astype(float)
    teacher = random.standard_normal((size, max(outputs, 2)))
    twins = X[: random.integers(0, size + 2)]
    if len(twins):  # the teacher must be undecided on them
        teacher -= np.linalg.pinv(twins[: size - 1]) @ twins[: size - 1] @ teacher
    kinds = np.arange(teacher.shape[1])
    labels = np.r_[(X @ teacher).argmax(axis=1), kinds.repeat(len(twins)), kinds]
    extra = random.integers(-3, 4, (len(kinds), size)) * (random.random() < 0.3)
    X = np.vstack([X, *[twins] * len(kinds), extra])
    return X, labels if outputs > 1 else 2 * labels - 1


@dataclasses.dataclass
class LongCase(Case):
    time: float
    scales: np.ndarray  # by which the columns of X are to be multiplied


def long_case(seed):
    random = np.random.default_rng([11, seed])
    kind = ["even", "rotated", "uneven"][seed % 3]
    loss, nets = LOSSES[random.integers(3)], [*NETS, ib.Diagonal(4), ib.Diagonal(2, tied=True)]
    nets += [ib.FullyConnected(depth, outputs=3) for depth in (1, 2, 3)] * (loss != "squared")
    net = nets[random.integers(len(nets))]
    if isinstance(net, ib.FullyConnected):
        net = dataclasses.replace(net, width=3)
    X, y = overlapping(random, getattr(net, "outputs", 1))
    if loss == "squared":  # with a dependent column, and targets that it cannot fit
        X, y = np.c_[X, X[:, 0] - X[:, 1]], y + random.standard_normal(len(y))
    if kind == "rotated":
        X = X @ np.linalg.qr(random.standard_normal((X.shape[1],) * 2))[0]
    scales = 10 ** (random.uniform(-3, 3, X.shape[1]) * (kind == "uneven"))
    exponents = [60, 150, 300] if kind == "uneven" else [6, 14, 18, 30, 100, 300]
    return LongCase(kind, net, X / 3, y, loss, 10.0 ** random.choice(exponents), scales)


def relu_case(seed):
    """A network, data and options for `compare`, and whether the theory covers those."""
    random = np.random.default_rng([13, seed])
    count, size = int(random.integers(4, 15)), int(random.choice([1, 2, 2, 3, 3]))
    X = random.standard_normal((count, size))
    y = np.sign(np.sin(2 * X[:, 0]) - X[:, -1] if seed % 2 else random.standard_normal(count))
    y[:2] = 1, -1
    X = [X, X + 3, X * 10 ** random.uniform(-1, 1, size), X * 0.1][random.integers(4)]
    options = {"loss": LOSSES[random.integers(2)], "steps": 10_000, "seed": seed}
    options["init"] = float(random.choice([0.1, 0.5, 1]))
    if random.random() < 0.3:
        options["sample_weight"] = np.r_[1, 1, random.integers(0, 3, count - 2)]
    covered = seed % 5 != 4
    net = ib.MLP(2, bias=size == 1 or random.random() < 0.7, width=int(random.choice([20, 100])))
    return net, X, y, options | ({} if covered else OUTSIDE[random.integers(4)]), covered
