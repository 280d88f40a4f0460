"""Whether chains have mixed, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

Each function takes one coordinate's draws, (chain, draw). It gives NaN where they cannot be judged:
if they are too few, not finite, or all the same.
"""

import math

import numpy as np

from ibfast._util.checks import Floats

MIXED = 1.05  # an r_hat above this is trouble by any account; the paper asks for 1.01
_FEWEST_DRAWS = 4  # so that each half of a chain has a variance


def r_hat(draws: Floats) -> float:
    """The larger of the scale reductions of the ranks, and of the ranks of the deviations."""
    if not _judgeable(draws):
        return math.nan
    halves = _halves(draws)
    reductions = []
    for values in (halves, np.abs(halves - np.median(halves))):
        within, overall = _variances(_normal_scores(values))
        reductions.append(math.sqrt(overall / within) if within else math.inf if overall else 1)
    return max(reductions)


def bulk_ess(draws: Floats) -> float:
    return _ess(_normal_scores(_halves(draws))) if _judgeable(draws) else math.nan


def error_of_mean(draws: Floats) -> float:
    if not _judgeable(draws):
        return math.nan
    return float(draws.std(ddof=1)) / math.sqrt(_ess(_halves(draws)))


def _judgeable(draws: Floats) -> bool:
    return draws.shape[1] >= _FEWEST_DRAWS and bool(0 < np.ptp(_halves(draws)) < np.inf)


def _halves(draws: Floats) -> Floats:
    """A chain that drifts disagrees with itself."""
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Floats) -> Floats:
    from scipy import special, stats

    ranks = stats.rankdata(draws).reshape(draws.shape)
    return np.asarray(special.ndtri((ranks - 3 / 8) / (draws.size + 1 / 4)))


def _variances(draws: Floats) -> tuple[float, float]:
    """Within chains, and an estimate of the target's that also counts their differences."""
    within, count = float(draws.var(axis=1, ddof=1).mean()), draws.shape[1]
    return within, within * (count - 1) / count + float(draws.mean(axis=1).var(ddof=1))


def _ess(draws: Floats) -> float:
    """Sums the autocorrelations in pairs, while those are positive and falling (Geyer, 1992)."""
    from scipy import fft

    count, (within, overall) = draws.shape[1], _variances(draws)
    padded = fft.next_fast_len(2 * count, real=True)
    power = np.abs(fft.rfft(draws - draws.mean(axis=1, keepdims=True), padded)) ** 2
    correlations = 1 - (within - fft.irfft(power.mean(axis=0), padded)[:count] / count) / overall
    correlations[0] = 1
    pairs = correlations[: 2 * max((count - 1) // 2, 1)].reshape(-1, 2).sum(axis=1)
    last = int(np.append(pairs[:-1] <= 0, True).argmax())
    tail = correlations[2 * last] if pairs[last] >= 0 else max(correlations[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + tail
    return float(draws.size / max(time, 1 / math.log10(draws.size)))
