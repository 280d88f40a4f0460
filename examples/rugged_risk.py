"""On a rugged empirical risk SGLD finds the population's minimum, and SGD sticks.

The risk is the zero-one loss of a halfspace under Massart noise, and the truth is the first axis.
With many examples and more smoothing the risk is no longer rugged, and SGD does as well.
"""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib
from ibfast import langevin as lv

_, panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
errors = {}
for ax, dim, count, smoothing in zip(panels, (2, 10), (300, 5000), (0.003, 0.02), strict=True):
    X, y = ib.datasets.make_massart(count, dim, noise=0.4)
    risk = lv.ZeroOneLoss(X, y, smoothing=smoothing)
    starts = np.random.default_rng(0).normal(size=(16, dim))
    starts *= 0.75 / np.linalg.norm(starts, axis=1, keepdims=True)
    options = {"steps": 60_000, "domain": lv.Shell(0.5, 1), "check_every": 100}
    found = {
        name: lv.minimize(
            risk, starts, lv.SGLD(smoothing / 10, temperature=heat, batch_size=128), **options
        ).x
        for name, heat in (("SGD", 0), ("SGLD", 0.03 / dim**1.5))
    }
    convex = lv.LogisticRegression(X, y, reduction="mean")
    found["logistic"] = lv.minimize(convex, starts[0], lv.SGLD(2, temperature=0), steps=2000).x
    for name, x in found.items():
        errors[dim, name] = np.degrees(np.arccos(x[:, 0] / np.linalg.norm(x, axis=1)))
        ax.plot([name] * len(x), errors[dim, name], "o", alpha=0.5)
        print(f"{dim} dimensions, {name}: median {np.median(errors[dim, name]):.1f} degrees off")
    ax.set(title=f"{count} examples in {dim} dimensions", ylabel="degrees from the truth")
plt.savefig("rugged_risk.png")
