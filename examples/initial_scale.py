"""As the initial scale shrinks, a tied diagonal network moves from the least 2-norm to the 1-norm.

After Woodworth et al. (2020). Every flow is set beside their closed form.
"""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

X = np.random.default_rng(0).standard_normal((50, 200))
y = X[:, :5].sum(axis=1) / np.sqrt(5)
scales, net = np.geomspace(1e-6, 10, 15), ib.Diagonal(2, tied=True)
results = [ib.compare(net, X, y, loss="squared", init=scale) for scale in scales]

excess = {}
for p in (1, 2):
    least, norm = ib.interpolate(X, y, ib.Lp(p)).value, ib.Lp(p)
    excess[p] = np.array([norm(result.run.predictor) / least - 1 for result in results])
    closed = [norm(result.solution.predictor) / least - 1 for result in results]
    (curve,) = plt.semilogx(scales, closed, label=f"{p}-norm, closed form")
    plt.semilogx(scales, excess[p], "o", color=curve.get_color(), label=f"{p}-norm, flow")
    print(f"{p}-norm above its least: {excess[p][0]:.2g} at 1e-6, {excess[p][-1]:.2g} at 10")
distance = max(result.distance for result in results)
print(f"farthest from the closed form: {distance:.1e}")

plt.gca().set(xlabel="initial scale", ylabel="share above the least norm of any exact fit")
plt.legend()
plt.savefig("initial_scale.png")
