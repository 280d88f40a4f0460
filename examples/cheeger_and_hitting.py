"""The hitting time grows as the restricted Cheeger constant falls, and that constant is stable."""

import matplotlib.pyplot as plt
import numpy as np

from ibfast import langevin as lv

well, domain, target = lv.Polynomial([1, 0, -2, 0, 1]), lv.Box(-2, 2), lv.Box(0.9, np.inf)
constants, times, bounds = [], [], []
for temperature in [0.6, 0.4, 0.3, 0.22, 0.17]:
    sampler = lv.SGLD(0.005, temperature=temperature)
    found = lv.hitting_times(well, [-1], sampler, target, max_steps=1e7, chains=400, domain=domain)
    cheeger = lv.cheeger_constant(well, ~target, domain, temperature=temperature)
    constants.append(cheeger.value)
    bounds.append(cheeger.escape_time)
    times.append(0.005 * found.steps.mean())
exponent = np.polyfit(np.log(constants), np.log(times), 1)[0]
print(f"the mean time goes as the constant to the power {exponent:.2f}")
print("escape_time is above it by factors of", *np.round(np.divide(bounds, times), 1))

# Ripples of height nu change the gradient beyond recognition, but the constant by little.
heights, factors = np.array([0.01, 0.03, 0.1, 0.3]), []
for nu in heights:
    rippled = lv.Custom(lambda x, nu=nu: well.value(x) + nu * np.sin(300 * x[:, 0]))
    factors.append(
        lv.cheeger_constant(rippled, ~target, domain, temperature=0.3).value / constants[2]
    )
print("ripples change the constant by factors of", *np.round(factors, 2))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.loglog(constants, times, "o-", label="measured mean hitting time")
left.loglog(constants, bounds, "--", label="escape_time, the bound")
left.set(xlabel="Cheeger constant", ylabel="time")
left.legend()
right.fill_between(heights, np.exp(-2 * heights / 0.3), np.exp(2 * heights / 0.3), alpha=0.2)
right.loglog(heights, factors, "o-")
right.set(xlabel="height of the ripples", ylabel="factor, and the band that theory allows")
plt.savefig("cheeger_and_hitting.png")
