"""Whether chains have mixed, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

Public functions take draws of shape (chain, draw, dim), and give numbers for each coordinate, a few
coordinates at a time. Diagnostics are NaN where the draws are too few, not finite, or all the same.
Private functions take (dim, chain, draw).
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ibfast._util import checks
from ibfast._util.checks import Floats

MIXED = 1.05  # an r_hat above this is trouble by any account; the paper asks for 1.01
ENOUGH = 400  # effective draws; with fewer, the paper finds r_hat and ess themselves unreliable
FEWEST_DRAWS = 4  # so that each half of a chain has a variance
_TAILS = 0.05, 0.95
_CHUNK = 2**14  # numbers that are judged together, in the CPU's cache
COPIES = 12  # of them, which ranks and transforms take


def mixing(draws: Floats) -> Floats:
    """In three rows: r_hat, and the effective sample sizes of the bulk and of the tails."""
    return _judged(_mixing, draws, rows=3)


def r_hat(draws: Floats) -> Floats:
    return _judged(lambda x: _r_hat(_halves(x), _normal_scores(_halves(x))), draws).ravel()


def error_of_mean(draws: Floats) -> Floats:
    return _judged(lambda x: x.std(axis=(1, 2), ddof=1) / _ess(_halves(x)) ** 0.5, draws).ravel()


def moments(draws: Floats) -> Floats:
    """In two rows: the mean and the standard deviation."""
    results = np.full((2, draws.shape[2]), np.nan)
    for first, part in _chunks(draws, copies=2, fewest=1):
        results[0, first : first + len(part)] = part.mean(axis=(1, 2))
        if part[0].size > 1:
            results[1, first : first + len(part)] = part.std(axis=(1, 2), ddof=1)
    return results


def quantiles(draws: Floats, shares: list[float]) -> Floats:
    results = np.full((len(shares), draws.shape[2]), np.nan)
    for first, part in _chunks(draws, copies=2, fewest=1):
        results[:, first : first + len(part)] = np.quantile(part, shares, axis=(1, 2))
    return results


def _chunks(draws: Floats, *, copies: int, fewest: int) -> Iterator[tuple[int, Floats]]:
    """Runs of coordinates, each with the number of its first; or none, if draws are too few."""
    chains, count, dim = draws.shape
    if count >= fewest:
        checks.require_memory(f"judging {chains * count} draws (see thin)", copies * chains * count)
        width = max(_CHUNK // (chains * count), 1)
        for first in range(0, dim, width):
            yield first, np.ascontiguousarray(np.moveaxis(draws[..., first : first + width], 2, 0))


def _judged(measure: Callable[[Floats], Floats], draws: Floats, rows: int = 1) -> Floats:
    results = np.full((rows, draws.shape[2]), np.nan)
    for first, part in _chunks(draws, copies=COPIES, fewest=FEWEST_DRAWS):
        spreads = np.ptp(_halves(part), axis=(1, 2))
        if len(varied := np.flatnonzero((spreads > 0) & (spreads < np.inf))):
            with np.errstate(divide="ignore", invalid="ignore"):  # where a chain stands still
                results[:, first + varied] = measure(part[varied])
    return results


def _mixing(draws: Floats) -> Floats:
    halves = _halves(draws)
    scores, ordered = _normal_scores(halves), _sorted(draws)
    tails = (halves <= ordered[..., [int(share * (ordered.shape[2] - 1))]] for share in _TAILS)
    tail_ess = np.fmin(*(_ess(tail.astype(np.float64)) for tail in tails))
    return np.array([_r_hat(halves, scores), _ess(scores), tail_ess])


def _r_hat(halves: Floats, scores: Floats) -> Floats:
    """The larger of the scale reductions of the ranks, and of the ranks of the deviations."""
    middle = halves[0].size // 2
    medians = _sorted(halves)[..., middle - 1 : middle + 1].mean(axis=2, keepdims=True)
    folded = _normal_scores(np.abs(halves - medians))
    squares = [overall / within for within, overall in map(_variances, (scores, folded))]
    return np.asarray(np.sqrt(np.fmax(*squares)))


def _sorted(draws: Floats) -> Floats:
    """As one chain. NumPy sorts several times as fast as it selects quantiles."""
    return np.sort(draws.reshape(len(draws), 1, -1))


def _halves(draws: Floats) -> Floats:
    """Each half counts as a chain, so that one that drifts disagrees with itself."""
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Floats) -> Floats:
    """The normal quantiles of the ranks. Equal draws share their mean rank."""
    from scipy import special  # scipy.stats has ranks, but takes most of a second to import

    rows = draws.reshape(len(draws), -1)
    size = rows.shape[1]
    order = (rows.argsort(axis=1) + np.arange(0, rows.size, size)[:, None]).ravel()
    ordered = rows.ravel()[order]
    fresh = np.append(True, ordered[1:] != ordered[:-1])
    fresh[::size] = True
    firsts = np.flatnonzero(fresh)
    ties = np.diff(firsts, append=rows.size)
    ranks, scores = firsts % size + (ties + 1) / 2, np.empty(rows.size)
    scores[order] = np.repeat(special.ndtri((ranks - 3 / 8) / (size + 1 / 4)), ties)
    return scores.reshape(draws.shape)


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    """Within chains, and an estimate of the target's that also counts their differences."""
    within, count = draws.var(axis=2, ddof=1).mean(axis=1), draws.shape[2]
    return within, within * (count - 1) / count + draws.mean(axis=2).var(axis=1, ddof=1)


def _ess(draws: Floats) -> Floats:
    """Sums the autocorrelations in pairs, while those are positive and falling (Geyer, 1992)."""
    from scipy import fft

    (dim, chains, count), (within, overall) = draws.shape, _variances(draws)
    padded = fft.next_fast_len(2 * count, real=True)
    spectra = fft.rfft(draws - draws.mean(axis=2, keepdims=True), padded)
    covariances = fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=1), padded) / count
    lags = 2 * max((count - 1) // 2, 1)
    correlations = 1 - (within[:, None] - covariances[:, :lags]) / overall[:, None]
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    summed = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    each, last = np.arange(dim), summed.sum(axis=1)
    rest = correlations[each, 2 * last]
    rest = np.where(pairs[each, last] >= 0, rest, np.maximum(rest, 0))
    time = 2 * np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=summed) - 1 + rest
    return np.asarray(chains * count / np.maximum(time, 1 / math.log10(chains * count)))
