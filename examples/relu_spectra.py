"""How much of a convolution's sparsity in frequency survives a ReLU, channels and max pooling?

Each network trains to the same loss. Its filters' spectra add up in squares, and the count is of
the frequencies that hold 99% of that energy. Give a file of signals, such as gunpoint.npz; by
default the signals are the middle rows of some of the demo's images.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

X, y = ib.datasets.load(sys.argv[1]) if len(sys.argv) > 1 else ib.datasets.demo()
X = X if X.ndim == 2 else X[:24, 14]
y = y[: len(X)]
networks = {
    "linear": ib.ConvNet(channels=1, activation="identity"),
    "linear, 8 channels": ib.ConvNet(activation="identity"),
    "ReLU": ib.ConvNet(channels=1),
    "ReLU, 8 channels": ib.ConvNet(),
    "ReLU, 8 channels, max pooling": ib.ConvNet(pool="max", pool_size=4),
}

counts = {}
figure, axes = plt.subplots(len(networks), sharex=True, figsize=(6, 7), layout="constrained")
for ax, (name, net) in zip(axes, networks.items(), strict=True):
    runs = ib.train_many(net, X, y, {"seed": range(3)}, init=0.01, log_loss=-100, steps=10**5)
    filters = np.reshape([run.weights[0] for run in runs], (3, -1, X.shape[1]))
    energy = np.sort((np.abs(np.fft.rfft(filters)) ** 2).sum(axis=1))[:, ::-1].cumsum(axis=1)
    counts[name] = 1 + (energy < 0.99 * energy[:, -1:]).sum(axis=1)
    print(f"{name:30} {counts[name]} of {energy.shape[1]} frequencies")
    ib.plot.spectrum(runs[0], ax=ax).set_title(
        f"{name}: {counts[name][0]} frequencies", fontsize=10
    )
    ax.label_outer()
plt.savefig("relu_spectra.png")
