"""Which step sizes train a small tanh network? The boundary is a fractal (Sohl-Dickstein, 2024).

Each pixel is one run from the same weights on the same random data, with a step size of its own
for each of the two layers. For a quicker picture, give a multiple of 16 below 512 as its side.
"""

import itertools
import sys
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

side = int(sys.argv[1]) if sys.argv[1:] else 512
random = np.random.default_rng(0)
X, y = random.standard_normal((72, 8)), random.standard_normal(72)  # as many as the weights
net = ib.MLP(2, width=8, activation="tanh")
options = {"loss": "squared", "reduction": "mean", "init": "he", "dtype": "float32", "records": 0}
firsts, seconds = np.geomspace(0.3, 1000, side), np.linspace(0.5, 2, side)

start, growth, steps = time.perf_counter(), [], []
for rows in np.array_split(seconds, 16):  # in bands, so that few runs are held at once
    rates = [(first, second) for second, first in itertools.product(rows, firsts)]
    with warnings.catch_warnings(action="ignore", category=ib.ConvergenceWarning):
        runs = ib.train_many(net, X, y, {"rates": rates}, optimizer=ib.GD(1), steps=300, **options)
    growth += [run.log_loss - run.history["log_loss"][0] for run in runs]
    steps += [run.steps for run in runs]
print(f"{side**2:,} runs and {sum(steps):,} steps in {time.perf_counter() - start:.0f} s")

growth, steps = np.reshape([growth, steps], (2, side, side))
trains = growth < 0

# A smooth curve meets twice as many boxes when their size is halved. A fractal meets more.
boxes = [trains.reshape(side // k, k, side // k, k).mean(axis=(1, 3)) for k in (4, 16)]
small, large = (np.count_nonzero((share > 0) & (share < 1)) for share in boxes)
dimension = np.log(small / large) / np.log(4)
print(f"The boundary's box-counting dimension is {dimension:.2f}")

_, axes = plt.subplots(figsize=(8, 5), layout="constrained")
falls = axes.pcolormesh(firsts, seconds, np.where(trains, np.exp(growth), np.nan), cmap="Blues_r")
lasts = axes.pcolormesh(firsts, seconds, np.where(trains, np.nan, steps), cmap="Reds_r")
plt.colorbar(lasts, label="where it grows: steps until it overflows")
plt.colorbar(falls, label="where the loss falls: the share that is left")
axes.set(xscale="log", xlabel="step size of the first layer", ylabel="step size of the second")
plt.savefig("trainability_fractal.png", dpi=125)
