"""On classes that overlap, descent passes near the regularisation path, and ends where it does."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import ibfast as ib

# Wisconsin Diagnostic Breast Cancer (Wolberg, Street and Mangasarian): means over cell nuclei.
tumours = load_breast_cancer()
columns = [0, 1, 4, 6, 7, 8]
X, y = scale(tumours.data[:, columns]), tumours.target

excess, ends = {}, {}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, net in zip(axes, (ib.FullyConnected(1), ib.Diagonal(2, tied=True)), strict=True):
    times, penalty = np.geomspace(1e-4, 10, 120), net.penalty(len(columns))
    result = ib.compare(net, X, y, loss="logistic", init=1e-6, records=times, keep="predictor")
    history = result.run.history
    radii = [penalty(beta) for beta in history["predictor"]]
    path = ib.regularization_path(X, y, penalty, radii, loss="logistic")

    excess[penalty] = (np.exp(history["log_loss"]) / [one.loss for one in path]).max() - 1
    ends[penalty] = abs(history["predictor"][-1] - result.solution.offset).max()
    print(
        f"{net}: at the same {penalty}, its loss is at most {excess[penalty]:.1%} above the path's"
    )
    lines = ax.plot(radii, history["predictor"])
    ax.set_prop_cycle(None)
    ax.plot(radii, [one.predictor for one in path], "--")
    ax.set(xlabel=f"{penalty} of the predictor", title=f"{net}")

print(result)
axes[0].set_ylabel("coefficient: descent solid, path dashed")
figure.legend(lines, tumours.feature_names[columns], loc="outside right center")
plt.savefig("descent_and_path.png")
