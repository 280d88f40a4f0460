"""Deeper convolutional networks end with fewer frequencies: a sweep of depth and seed."""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib


def limit(depth, seed, X, y):
    run = ib.flow(ib.Convolutional(depth), X, y, seed=seed)
    moduli = np.abs(np.fft.fft2(run.direction))
    return {"frequencies": (moduli > 0.01 * moduli.max()).sum(), "converged": run.converged}


X, y = ib.datasets.demo()
grid = {"depth": [1, 2, 3, 4], "seed": [0, 1, 2]}
table = ib.sweep(limit, grid, fixed={"X": X, "y": y}, out="depth_sweep")  # a rerun resumes
medians = table.groupby("depth")["frequencies"].median()
print(medians)

plt.semilogy(table["depth"], table["frequencies"], "o", alpha=0.5, label="each seed")
plt.semilogy(medians, "k-", label="median")
plt.gca().set(xlabel="depth", ylabel="frequencies above 1% of the largest", xticks=grid["depth"])
plt.legend()
plt.savefig("depth_sweep.png")
