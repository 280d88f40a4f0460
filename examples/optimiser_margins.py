"""Which margin do Muon, Adam and descent reach on real classes? Each the one in its own norm.

Give a data file, such as mnist.npz; by default the data are scikit-learn's 8 x 8 digits.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import ibfast as ib

X, y = ib.datasets.load(sys.argv[1]) if len(sys.argv) > 1 else load_digits(return_X_y=True)
X, y = X[:100].reshape(100, -1) / np.abs(X).max(), y[:100]
net = ib.FullyConnected(1, outputs=len(np.unique(y)))
norms = {"spectral": ib.Schatten(np.inf), "largest entry": ib.Lp(np.inf), "Frobenius": ib.Lp(2)}
widest = {name: 1 / ib.max_margin(X, y, norm).value for name, norm in norms.items()}


def falling(first):
    return lambda step: first / (step + 1) ** 0.5


rules = {
    "Muon": ib.Muon(falling(0.5), momentum=0.5),
    "Adam": ib.Adam(falling(0.2), betas=(0.9, 0.99), eps=0),
    "descent": ib.Steepest(2, falling(1.0)),
}
shares = {}
for place, (name, rule) in enumerate(rules.items()):
    run = ib.train(net, X, y, loss="logistic", optimizer=rule, steps=20_000, init=1e-3)
    shares[name] = [run.margin / norms[key](run.predictor) / widest[key] for key in norms]
    print(
        f"{name:8}",
        *(f"{key} {share:.3f}" for key, share in zip(norms, shares[name], strict=True)),
        sep="  ",
    )
    plt.bar(np.arange(3) + (place - 1) / 4, shares[name], 0.25, label=name)

plt.xticks(range(3), list(norms))
plt.gca().set(ylabel="share of the widest margin in that norm", ylim=(0, 1.15))
plt.legend(ncols=3, loc="upper center")
plt.savefig("optimiser_margins.png")
