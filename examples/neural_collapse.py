"""Do the examples of a class collapse to one point in the last hidden layer, and with what depth?

The measure is the variance within the classes over that between their means (after Papyan, Han and
Donoho, 2020). Each network trains on 40 small digits of four classes, and is then settled.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import ibfast as ib

CLASSES = 4
X, y = (part[:40] for part in load_digits(n_class=CLASSES, return_X_y=True))
X = X / 16


def spread(values):
    means = np.array([values[y == k].mean(axis=0) for k in range(CLASSES)])[y]
    return np.square(values - means).sum() / np.square(means - values.mean(axis=0)).sum()


def by_layer(weights):
    layers = [X]
    for matrix in weights[:-1]:
        layers.append(np.maximum(layers[-1] @ matrix, 0))
    return [spread(values) for values in layers]


trained, settled = {}, {}
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for depth in (2, 3, 4, 5):
    net = ib.MLP(depth, width=24, outputs=CLASSES)
    run = ib.train(net, X, y, steps=5000)
    limit = ib.settle(net, X, y, init=run)
    trained[depth], settled[depth] = by_layer(run.weights), by_layer(limit.weights)
    print(f"depth {depth}: trained {trained[depth][-1]:.2g}, settled {settled[depth][-1]:.2g}")
    (line,) = ax.semilogy(settled[depth], "o-", label=f"depth {depth}, settled")
    ax.semilogy(trained[depth], ":", color=line.get_color())
ax.plot([], ":", color="grey", label="after 5,000 steps")
ax.set(xlabel="hidden layer", ylabel="variance within classes / between", xticks=range(5))
ax.legend()
plt.savefig("neural_collapse.png")
