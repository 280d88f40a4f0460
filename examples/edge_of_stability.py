"""The edge of stability: the sharpness rises until it reaches 2 / step size, and stays there."""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

random = np.random.default_rng(0)
X = random.standard_normal((20, 3))
y = np.sin(3 * X[:, 0]) * X[:, 1]
net = ib.MLP(3, width=8, activation="leaky_relu", bias=True)

ratios = {}
figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
for size in (0.01, 0.02, 0.04):
    options = {"steps": 3000, "records": range(0, 3000, 50), "keep": "sharpness", "init": 0.3}
    history = ib.train(net, X, y, loss="squared", optimizer=ib.GD(size), **options).history
    ratios[size] = np.median(history["sharpness"][-20:]) * size / 2
    print(f"step size {size}: the sharpness ends at {ratios[size]:.2f} times 2 / step size")
    top.semilogy(history["step"], np.exp(history["log_loss"]), label=f"step size {size}")
    (line,) = bottom.plot(history["step"], history["sharpness"])
    bottom.axhline(2 / size, color=line.get_color(), linestyle=":")
top.set_ylabel("loss")
top.legend()
bottom.set(xlabel="step", ylabel="sharpness")
plt.savefig("edge_of_stability.png")
