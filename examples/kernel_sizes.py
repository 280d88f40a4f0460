"""The cost at the limit of training, by kernel size and channels, beside the convex bound.

After Jagadeesan, Razenshteyn and Gunasekar (2022). Give the path of their 128 images; without one,
a few small images from the demo stand in.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

if len(sys.argv) > 1:
    X, y = ib.datasets.load(sys.argv[1])
    sizes, widths = [1, 3, 8, 16, 28], [1, 2, 4, 8]
else:
    X, y = (part[:24] for part in ib.datasets.demo())
    X, sizes, widths = X.reshape(-1, 7, 4, 7, 4).mean((2, 4)), [1, 3, 7], [1, 4]


def cost(run):
    """Of the weights, once they are scaled to a smallest margin of 1."""
    return sum(np.square(layer).sum() for layer in run.weights) / run.margin


def costs(size, channels, X, y):
    net = ib.Convolutional(2, kernel_size=size, channels=channels)
    limit, early = ib.flow(net, X, y), ib.train(net, X, y, log_loss=np.log(1e-6), steps=1e6)
    return {"limit": cost(limit), "converged": limit.converged, "at_loss_1e-6": cost(early)}


table = ib.sweep(costs, {"size": sizes, "channels": widths}, fixed={"X": X, "y": y})
bounds = {size: 2 * ib.max_margin(X, y, ib.KernelNorm(size)).value for size in sizes}
table["bound"] = table["size"].map(bounds)
print(table.drop(columns="_error").to_string(index=False))

plt.plot(sizes, bounds.values(), "k-", label="convex bound")
for channels, rows in table.groupby("channels"):
    (dots,) = plt.plot(rows["size"], rows["limit"], "o", label=f"limit, channels={channels}")
    plt.plot(rows["size"], rows["at_loss_1e-6"], "x", color=dots.get_color())
plt.gca().set(xlabel="kernel size", ylabel="cost (crosses: at a loss of 1e-6)")
plt.legend()
plt.savefig("kernel_sizes.png")
