"""On a W-shaped function, hitting a good solution takes far fewer steps than mixing."""

import matplotlib.pyplot as plt
import numpy as np

from ibfast import langevin as lv

w, domain, good = lv.Polynomial([1, 0, -2, 0, 1]), lv.Box(-2, 2), lv.Sublevel(0.05)
temperatures = [0.5, 0.3, 0.2, 0.15]
hitting, mixing = [], []
for temperature in temperatures:
    sampler = lv.SGLD(0.01, temperature=temperature)
    times = lv.hitting_times(w, [1.8], sampler, good, max_steps=10_000, chains=1000, domain=domain)
    hitting.append(times.steps.mean())
    mixing.append(lv.mixing_time(w, [1.8], sampler, domain))
    print(f"temperature {temperature}: hits in {hitting[-1]:.0f} steps, mixes in {mixing[-1]:.0f}")

plt.semilogy(1 / np.array(temperatures), mixing, "o-", label="mixing")
plt.semilogy(1 / np.array(temperatures), hitting, "o-", label="hitting f ≤ 0.05")
plt.gca().set(xlabel="1 / temperature", ylabel="steps")
plt.legend()
plt.savefig("hitting_and_mixing.png")
