"""With several outputs, two layers find the least nuclear norm, and one layer does not."""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

random = np.random.default_rng(0)
X = random.standard_normal((60, 30))
y = np.digitize(np.arctan2(X[:, 0], X[:, 1]), np.linspace(-np.pi, np.pi, 7)[1:-1])  # six sectors
nuclear = ib.max_margin(X, y, ib.Schatten(1))

gaps = {}
_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3), layout="constrained")
for depth in (1, 2):
    run = ib.flow(ib.FullyConnected(depth, outputs=6), X, y, loss="logistic")
    values = np.linalg.svdvals(run.predictor)
    gaps[depth] = 1 - nuclear.value / values.sum()
    print(f"depth {depth}: {gaps[depth]:.2g} short of the nuclear-norm margin")
    errors = run.history["direction"] - nuclear.predictor / np.linalg.norm(nuclear.predictor)
    left.semilogy(
        run.history["log_norm"], np.linalg.norm(errors, axis=(1, 2)), label=f"depth {depth}"
    )
    right.plot(range(1, 7), values, "o-", label=f"depth {depth}")

right.plot(
    range(1, 7), np.linalg.svdvals(nuclear.predictor), "k+", ms=14, label="least nuclear norm"
)
left.set(xlabel="log norm of the weights", ylabel="distance to the least nuclear norm")
right.set(xlabel="order", ylabel="singular value")
right.legend()
plt.savefig("several_outputs.png")
