"""SGLD on minibatches finds both modes of Welling and Teh's two-parameter mixture."""

import matplotlib.pyplot as plt
import numpy as np

from ibfast import langevin as lv

random = np.random.default_rng(0)
# The means are 0 and 0 + 1. With their 100 points, the two modes merge in many samples.
data = random.integers(2, size=1000) + random.normal(0, np.sqrt(2), 1000)
posterior = lv.GaussianMixture(data, noise_scale=np.sqrt(2), prior_scale=[np.sqrt(10), 1])

# The data fix x[0] + x[1] / 2 closely, so the modes lie along a narrow ridge.
ridge = [[0.027, -0.05], [-0.05, 0.1]]
sampler = lv.SGLD(lv.PolynomialDecay(0.04, delay=100_000), batch_size=200, preconditioner=ridge)
chains = lv.sample(posterior, [0, 1], sampler, steps=300_000, burn_in=1000, thin=30, chains=4)
exact = lv.gibbs(posterior, lv.Box([-1, -2.5], [2, 2.5]))
upper = lv.Box([-np.inf, 0], np.inf)
shares, distance = upper.contains(chains.draws).mean(axis=1), exact.distance(chains)
print(f"mass of the upper mode: {exact.mass(upper):.3f}; in each chain:", *shares.round(3))
print(f"total variation distance: {distance:.3f}")

plt.plot(*chains.draws[0].T, ".", markersize=1, alpha=0.4)
levels = exact.density.max() * np.array([0.02, 0.2, 0.6])
plt.contour(*np.moveaxis(exact.grid, -1, 0), exact.density, levels, colors="black", linewidths=0.8)
plt.gca().set(
    xlabel="first mean",
    ylabel="second mean less the first",
    title="Draws of one chain, and the exact density",
)
plt.savefig("mixture_posterior.png")
