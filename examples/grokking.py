"""Why does a network learn modular addition long after it has fitted its examples?

Plain descent from a large start first memorises. The test error falls only as the margin nears its
limit, and settling shows that limit: each neuron holds one frequency. On all pairs, the least sum
of the neurons' cubed norms has a closed form (Morwani et al., 2024).
"""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib
from ibfast.layers import Activation, Dense, Embedding

P = 17
X, y = ib.datasets.make_modular(P)
seen = np.random.default_rng(0).permutation(P**2) < 0.7 * P**2
net = ib.Sequential(Embedding(P, 8 * P), Activation("square"), Dense(P))
run = ib.train(net, X[seen], y[seen], init=1.0, steps=10_000, test=(X[~seen], y[~seen]))
settled = ib.settle(net, X[seen], y[seen], init=run, tol=1e-4)
history = run.history
fitted = history["step"][np.argmax(history["error"] == 0)]
grokked = history["step"][np.argmax(history["test_error"] < 0.05)]
print(f"No training error from step {fitted}, and a test error below 5% from step {grokked}")


def purity(weights):
    """The share of the first table's energy that lies at each neuron's strongest frequency."""
    energy = np.abs(np.fft.rfft(weights[0][0], axis=0)) ** 2
    return energy.max(axis=0).sum() / energy.sum()


penalty = ib.NeuronNorm(3)
whole = ib.settle(net, X, y, init=settled, penalty=penalty)
least, exact = penalty(net, whole.weights), np.sqrt(27 / 2 * P) * (P - 1)
purities = [purity(one.weights) for one in (run, settled, whole)]
print(
    "Energy at one frequency: trained {:.1%}, settled {:.1%}, on all pairs {:.1%}".format(*purities)
)
print(f"The least penalty on all pairs is {least:.6f}, and the closed form {exact:.6f}")

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
axes[0].semilogx(history["step"][1:], history["error"][1:], label="training")
axes[0].semilogx(history["step"][1:], history["test_error"][1:], label="test")
axes[0].set(xlabel="step", ylabel="error")
axes[0].legend()
ib.plot.neuron_spectra(run, ax=axes[1]).set_title(f"After {run.steps:,} steps")
ib.plot.neuron_spectra(settled, ax=axes[2]).set_title("Settled")
plt.savefig("grokking.png")
