"""A linear network learns its target one rank at a time. How does the learning coefficient move?

On the way the weights are at or near saddles of the training loss, where the coefficient has no
meaning. So each checkpoint is measured under the loss of fitting the network's own outputs, of
which it is an exact minimum: that gives the complexity of the function learnt so far.
"""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib
from ibfast import langevin as lv

size, strengths = 4, [8, 2, 0.5, 0]
X, Y, net = np.eye(size), np.diag(strengths), ib.FullyConnected(2, outputs=size)
weights, losses, ranks, found = net.init(size, scale=1e-6), [], [], []
steps = np.diff(np.geomspace(50, 5000, 8).astype(int), prepend=0)
for count in steps:
    weights = ib.train(
        net, X, Y, loss="squared", optimizer=ib.GD(0.01), init=weights, steps=count
    ).weights
    outputs = net.forward(weights, X)
    own = lv.NetworkLoss(net, X, outputs, loss="squared")
    found.append(lv.learning_coefficient(own, own.flatten(weights), beta=1e3, tolerance=0.02))
    losses.append(np.sum((outputs - Y) ** 2) / 2)
    ranks.append(np.linalg.matrix_rank(outputs, 0.1))

# Aoyagi's values for two square layers, as beta grows.
rest = size - np.array(ranks)
theory = (size**2 - rest**2 // 4) / 2
for step, rank, estimate, limit in zip(steps.cumsum(), ranks, found, theory, strict=True):
    print(
        f"step {step:5}: rank {rank}, {estimate.value:.2f} +- {estimate.error:.2f}, limit {limit}"
    )

_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(6, 5), layout="constrained")
top.loglog(steps.cumsum(), np.maximum(losses, 1e-3), "o-")
top.set(ylabel="training loss, down to 0.001")
bottom.errorbar(
    steps.cumsum(), [e.value for e in found], [e.error for e in found], fmt="o", label="estimate"
)
bottom.plot(steps.cumsum(), theory, drawstyle="steps-mid", label="theory for that rank")
bottom.set(xlabel="step", ylabel="learning coefficient")
bottom.legend()
plt.savefig("stagewise_learning.png")
