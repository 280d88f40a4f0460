"""Does it matter whether a network's features move? After Chizat and Bach (2020).

Nine clusters in the plane have the labels of a chequerboard. Two ReLU layers from a small start
tend to a few neurons. Their tangent model, which a wide network from a large start follows, tends
to a kernel machine. Further coordinates of pure noise then set the two apart.
"""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

random = np.random.default_rng(0)


def clusters(count, dim):
    cells, angles = random.integers(0, 3, (count, 2)), random.uniform(0, 2 * np.pi, count)
    around = np.sqrt(random.random(count)) * np.array([np.cos(angles), np.sin(angles)]) / 4
    noise = random.uniform(-1, 1, (count, dim - 2))
    return np.hstack([cells - 1 + around.T, noise]), np.where(cells.sum(axis=1) % 2, 1, -1)


def limits(X, y):
    wide = ib.MLP(2, width=2000, bias=True)
    return {
        "rich": ib.train(ib.MLP(2, width=100, bias=True), X, y, init=0.01, steps=20_000),
        "lazy": ib.max_margin(X, y, ib.Tangent(wide, wide.init(X.shape[1]))),
    }


figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
X, y = clusters(90, 2)
for name, limit in limits(X, y).items():
    ib.plot.boundary(limit, X, y, label=name, ax=axes[0])

dims, errors = [2, 5, 10, 15], {"rich": [], "lazy": []}
for dim in dims:
    X_test, y_test = clusters(4000, dim)
    for name, limit in limits(*clusters(256, dim)).items():
        errors[name].append(100 * np.mean(limit.predict(X_test) != y_test))
for name, values in errors.items():
    print(f"{name}: test errors of {np.round(values, 1)}% in {dims} dimensions")
    axes[1].plot(dims, values, "o-", label=name)
axes[1].set(xlabel="dimensions", ylabel="test error, %", xticks=dims, title="256 examples")
axes[1].legend()
plt.savefig("lazy_and_rich.png")
