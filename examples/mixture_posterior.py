"""SGLD on minibatches finds both modes of Welling and Teh's two-parameter mixture."""

import matplotlib.pyplot as plt
import numpy as np

from ibfast import langevin as lv

random = np.random.default_rng(0)
data = random.integers(2, size=100) + random.normal(0, np.sqrt(2), 100)  # means 0 and 0 + 1
posterior = lv.GaussianMixture(data, noise_scale=np.sqrt(2), prior_scale=[np.sqrt(10), 1])

sampler = lv.SGLD(lv.PolynomialDecay(0.002, delay=20_000), batch_size=10)
chains = lv.sample(posterior, [0, 1], sampler, steps=400_000, burn_in=10_000, thin=50, chains=4)
exact = lv.gibbs(posterior, lv.Box([-3, -4], [4, 4]))
upper = lv.Box([-np.inf, 0], np.inf)
shares, distance = upper.contains(chains.draws).mean(axis=1), exact.distance(chains)
print(f"mass of the upper mode: {exact.mass(upper):.3f}; in each chain:", *shares.round(3))
print(f"total variation distance: {distance:.3f}")

plt.plot(*chains.draws[0].T, ".", markersize=1)
plt.contour(*np.moveaxis(exact.grid, -1, 0), exact.density, colors="black", linewidths=0.6)
plt.gca().set(xlabel="first mean", ylabel="second mean less the first")
plt.savefig("mixture_posterior.png")
