"""How does a convexified CNN's excess risk fall with n, and what does parameter sharing save?

Labels come from a known two-layer CNN with one smooth filter, so the least possible loss is known.
Without sharing, the same features get a bound on their 2-norm in place of the nuclear norm. Each
method is given its best strength of regularisation at each n.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

import ibfast as ib

random, width = np.random.default_rng(0), 2
counts, radii = 250 * 2 ** np.arange(7), np.geomspace(2, 8, 5)
layer = {"patch_size": width, "stride": width, "pool_size": 1, "gamma": 1, "n_features": 64}


def draw(count, readout):
    """Signals, and the teacher's chance of the label True."""
    patches = random.uniform(-1, 1, (count, len(readout), width))
    return patches.reshape(count, -1), special.expit(np.sin(patches @ [2, -1.5]) @ readout)


def excess(chances, scores):
    """The expected loss of these scores, less the teacher's own."""
    own = special.entr(chances) + special.entr(1 - chances)
    return np.mean(np.logaddexp(0, scores) - chances * scores - own)


slopes, factors = {}, {}
_, panels = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, positions in zip(panels, (4, 16), strict=True):
    readout = random.choice([-3, 3], positions) / np.sqrt(positions)
    (X, chances), (fresh, truth) = draw(counts[-1], readout), draw(4000, readout)
    y, shared, unshared, spreads = random.random(len(X)) < chances, [], [], []
    for n in counts:
        models = [
            ib.ccnn.CCNNClassifier(radius=radius, tol=0.003, random_state=0, **layer).fit(
                X[:n], y[:n]
            )
            for radius in radii
        ]
        risks = [excess(truth, model.decision_function(fresh)) for model in models]
        shared.append(min(risks))
        Z, new = (models[0].kernel_features(part) for part in (X[:n], fresh))
        ridge, risks_alone = LogisticRegression(fit_intercept=False, warm_start=True), []
        for strength in np.geomspace(0.08, 2.5, 6):
            ridge.set_params(C=strength).fit(Z.reshape(n, -1), y[:n])
            risks_alone.append(excess(truth, ridge.decision_function(new.reshape(len(new), -1))))
        unshared.append(min(risks_alone))
        sums = np.tensordot(random.choice([-1, 1], (20, n)) / n, Z, 1)
        spreads.append(np.linalg.matrix_norm(sums, ord=2).mean())

    # Twice the Rademacher complexity of the ball that is best at the largest n. Two classes' scores
    # differ by up to the root of 2 times the radius.
    bound = 2 * np.sqrt(2) * radii[np.argmin(risks)] * np.array(spreads)
    slopes[positions] = np.polyfit(np.log(counts), np.log(shared), 1)[0]
    # Where both reach a risk, how many more examples does it take without sharing?
    needed = np.interp(-np.log(shared), -np.log(unshared), np.log(counts), right=np.nan)
    factors[positions] = np.nanmedian(np.exp(needed) / counts)
    print(
        f"{positions} positions: the excess risk goes as n to the power {slopes[positions]:.2f}, "
        f"and is {min(bound / shared):.0f} times or more below the bound. "
        f"Without sharing it takes {factors[positions]:.1f} times the examples"
    )
    ax.loglog(counts, bound, "k--", label="the bound, as 1/√n")
    ax.loglog(counts, unshared, "o-", label="without sharing")
    ax.loglog(counts, shared, "o-", label="convexified CNN")
    ax.set(xlabel="examples, n", title=f"{positions} positions")
panels[0].set_ylabel("excess risk")
panels[0].legend()
plt.savefig("excess_risk.png")
