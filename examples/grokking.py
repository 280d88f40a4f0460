"""Why does a network learn modular addition long after it has fitted its examples?

Descent first memorises. Weight decay then slowly trades that for a cheaper network, and settling
shows where this ends: each neuron holds one frequency. On all pairs, the least sum of the neurons'
cubed norms at margins of 1 has a closed form (Morwani et al., 2024).
"""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib
from ibfast.layers import Activation, Dense, Embedding

P, LOSS, DECAY = 17, "squared", 0.01
X, y = ib.datasets.make_modular(P)
seen = np.random.default_rng(0).permutation(P**2) < 0.75 * P**2
data, test = (X[seen], y[seen]), (X[~seen], y[~seen])
net = ib.Sequential(Embedding(P, 4 * P), Activation("square"), Dense(P))
rule = ib.GD(weight_decay=DECAY)
run = ib.train(net, *data, loss=LOSS, optimizer=rule, init=0.3, steps=3000, test=test)
settled = ib.settle(net, *data, loss=LOSS, weight_decay=DECAY, init=run, tol=1e-3)
history = run.history
fitted, grokked = (history["step"][np.argmax(history[key] == 0)] for key in ("error", "test_error"))
print(f"No training error from step {fitted}, and no test error from step {grokked}")


def purity(weights):
    """The share of the first table's energy that lies at each neuron's strongest frequency."""
    energy = np.abs(np.fft.rfft(weights[0][0], axis=0)) ** 2
    return energy.max(axis=0).sum() / energy.sum()


purities = purity(run.weights), purity(settled.weights)
print("Energy at one frequency: trained {:.1%}, settled {:.1%}".format(*purities))

wide, penalty = ib.Sequential(Embedding(7, 112), Activation("square"), Dense(7)), ib.NeuronNorm(3)
least = penalty(wide, ib.settle(wide, *ib.datasets.make_modular(7), penalty=penalty).weights)
exact = np.sqrt(27 / 2 * 7) * (7 - 1)
print(f"Modulo 7, the least penalty is {least:.5f}, and the closed form {exact:.5f}")

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
axes[0].semilogx(history["step"][1:], history["error"][1:], label="training")
axes[0].semilogx(history["step"][1:], history["test_error"][1:], label="test")
axes[0].set(xlabel="step", ylabel="error")
axes[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
ib.plot.neuron_spectra(run, ax=axes[1]).set_title(f"After {run.steps:,} steps")
ib.plot.neuron_spectra(settled, ax=axes[2]).set_title("Settled")
plt.savefig("grokking.png")
