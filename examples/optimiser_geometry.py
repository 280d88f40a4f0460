"""Coordinate, gradient and sign descent each approach the widest margin in their own norm."""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

X, y = ib.datasets.make_separable(32, 64)
norms = {"coordinate descent": 1, "gradient descent": 2, "sign descent": np.inf}
widest = {p: 1 / ib.max_margin(X, y, ib.Lp(p)).value for p in norms.values()}

gaps = {}
_, panels = plt.subplots(1, 3, figsize=(10, 3.3), sharey=True, layout="constrained")
for name, own in norms.items():
    rule = ib.Steepest(own, lambda step, own=own: (1 + step) ** -0.5 * 64 ** (1 / own - 1))
    history = ib.train(ib.FullyConnected(1), X, y, optimizer=rule, steps=300_000).history
    margins = (y * (history["direction"] @ X.T)).min(axis=1)
    for panel, p in zip(panels, widest, strict=True):
        path = 1 - margins / np.linalg.norm(history["direction"], p, axis=1) / widest[p]
        gaps[own, p] = path[-1]
        panel.loglog(history["step"][1:], path[1:], label=name)
        panel.set(xlabel="step", title=f"{p:g}-norm")
    print(f"{name}, short of each margin:", *(f"{p:g}: {gaps[own, p]:.2g} " for p in widest))

panels[0].set_ylabel("share short of the widest margin")
panels[0].legend()
plt.savefig("optimiser_geometry.png")
