"""With a small step, noise scaled as its root escapes a well. Noise scaled as the step does not."""

import matplotlib.pyplot as plt
import numpy as np

from ibfast import langevin as lv

well = lv.Polynomial([1, 0, -2, 0, 1])  # (x**2 - 1)**2
step_sizes = [0.03, 0.01, 0.003, 0.001]


def escaped(step_size, temperature):
    """The share of chains that reach the other well within the same span of time."""
    sampler, steps = lv.SGLD(step_size, temperature=temperature), round(200 / step_size)
    times = lv.hitting_times(well, [-1], sampler, lv.Box(1, np.inf), max_steps=steps, chains=256)
    return np.isfinite(times.steps).mean()


# The noise is sqrt(2 * step * temperature), so a temperature in proportion to the step makes the
# noise so too. Both kinds are equal at the largest step.
root = [escaped(step, 0.3) for step in step_sizes]
linear = [escaped(step, 0.3 * step / step_sizes[0]) for step in step_sizes]
print("escaped, with noise as the root of the step:", *np.round(root, 2))
print("escaped, with noise as the step:", *np.round(linear, 2))

plt.semilogx(step_sizes, root, "o-", label="noise ∝ √step")
plt.semilogx(step_sizes, linear, "o-", label="noise ∝ step")
plt.gca().set(xlabel="step size", ylabel="share of chains that escaped")
plt.legend(loc="center left")
plt.savefig("noise_scaling.png")
