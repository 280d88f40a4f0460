"""When does descent recover a sparse signal? A phase diagram from 10,000 runs.

A diagonal network fits 40 equations in 100 unknowns. From a small start it finds the sparse
solution, and from a large one the shortest. The step size matters little, until descent loses
stability.
"""

import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

import ibfast as ib

random = np.random.default_rng(0)
X = random.standard_normal((40, 100)) / np.sqrt(40)
signal = np.r_[1, -1, 1, -1, np.zeros(96)]
scales, sizes = np.geomspace(1e-3, 3, 100), np.geomspace(0.01, 0.5, 100)
grid = {"init": scales, "optimizer": [ib.GD(size) for size in sizes]}

start = time.perf_counter()
with warnings.catch_warnings(action="ignore", category=ib.ConvergenceWarning):
    runs = ib.train_many(
        ib.Diagonal(2, tied=True), X, X @ signal, grid, loss="squared", log_loss=-12, records=0
    )
seconds = time.perf_counter() - start
print(f"{len(runs):,} runs and {sum(run.steps for run in runs):,} steps in {seconds:.1f} s")

errors = [
    np.nan if r.stop_reason == "diverged" else np.linalg.norm(r.predictor - signal) for r in runs
]
errors = np.reshape(errors, (100, 100)) / np.linalg.norm(signal)
plt.pcolormesh(scales, sizes, errors.T, norm=LogNorm(1e-3, 1))
plt.colorbar(label="relative error of the recovered signal")
plt.gca().set(xscale="log", yscale="log", xlabel="initial scale", ylabel="step size")
plt.title("Blank where descent diverges")
plt.savefig("phase_diagram.png")
