"""Does depth help to complete a matrix? With few entries, it beats the least nuclear norm."""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

random = np.random.default_rng(0)
truth = random.standard_normal((20, 2)) @ random.standard_normal((2, 20)) / 2**0.5
everything, values = ib.entries(truth)
order, counts = random.permutation(400), [120, 160, 200, 280]

errors = {"least nuclear norm": [], "depth 2": [], "depth 3": [], "depth 4": []}
for count in counts:
    X, y = everything[order[:count]], values[order[:count]]
    fits = [ib.interpolate(X, y, ib.Schatten(1, of="example"), tol=1e-5)]
    for depth in (2, 3, 4):
        # Every depth starts from a product of the same size.
        options = {"init": 1e-4 ** (1 / depth) / 20**0.5, "tol": 1e-3, "keep": "predictor"}
        fits.append(ib.flow(ib.MatrixFactorization(depth), X, y, loss="squared", **options))
    for found, fit in zip(errors.values(), fits, strict=True):
        found.append(np.linalg.norm(fit.predictor - truth) / np.linalg.norm(truth))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
for name, found in errors.items():
    print(f"{name:20}", *(f"{error:.1e}" for error in found))
    left.semilogy(counts, found, "o-", label=name)
left.set(xlabel="known entries, of 400", ylabel="relative error")
left.legend()
ib.plot.singular_values(fits[2], count=4, ax=right).set_title("Depth 3 learns one rank at a time")
plt.savefig("completion_depth.png")
