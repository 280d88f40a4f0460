"""Random problems with classes that overlap or with weight decay, and checks of what is claimed.

Nothing here calls the library's own checker. Sums over the data are in rational arithmetic.
"""

import functools
import math
import warnings

import cvxpy as cp
import numpy as np
from campaign import SLACK, dual_norm, exact, multipliers, norm, scales, table
from flow_reference import separable_rows
from helpers import flat
from scipy import optimize, special

import ibfast as ib

TOL = 1e-6
_BY_CVXPY = 1e-5  # the accuracy of Clarabel's value, where a spectrum has zeros


def draw(seed):
    """A network of at most two layers, evenly scaled data, and the same data as it gets them."""
    random = np.random.default_rng(seed)
    count, size, classes = (
        random.integers(8, 61),
        random.integers(1, 11),
        random.choice([2, 2, 3, 4]),
    )
    A, planted = table(random, count, size), random.integers(-1, 2, (size, classes))
    kind = random.choice(["noisy", "ties", "ties", "merged"])
    if kind == "ties":  # examples on a boundary take either class
        A = np.round(A / abs(A).max() * random.choice([1, 2, 5])) + 0.0
    elif kind == "merged":  # and so do those of two classes
        planted[:, 1] = planted[:, 0]
    scores = A @ planted
    noise = (kind == "noisy") * 2 * scores.std() + 1e-6
    y = (scores + noise * random.standard_normal(scores.shape)).argmax(axis=1)
    y = np.unique(y, return_inverse=True)[1]
    if not (y.any() and A.any()):
        return draw([seed, 1] if np.ndim(seed) == 0 else [*seed, 1])
    depth, options = random.choice([1, 2, 2, 2]), {"intercept": random.random() < 0.3}
    nets = [ib.FullyConnected(depth, width=max(size + 1, 4), outputs=y.max() + 1, **options)]
    if y.max() == 1:
        kinds = ib.FullyConnected, ib.Diagonal, ib.Diagonal, ib.Convolutional, ib.Convolutional
        nets += [kind(depth, **options) for kind in kinds]
        nets += [ib.Convolutional(2, kernel_size=random.integers(1, size + 1), channels=size)]
    uneven = random.random() < 0.5
    X = A * (scales(random, size) ** 0.5 if uneven else 10 ** random.uniform(-2, 2))
    return random, nets[random.integers(len(nets))], A, X, y


def rows_of(net, X, y):
    """The rows whose products with `joined` are the margins, and their places in a table."""
    X = np.c_[X, np.ones(len(X))] if net.intercept else X
    if getattr(net, "outputs", 1) == 1:
        return X * (2 * y - 1)[:, None], slice(None)
    units = np.eye(net.outputs)
    places = np.nonzero(1 - units[y])
    return np.array(
        [np.kron(units[y[n]] - units[k], X[n]) for n, k in zip(*places, strict=True)]
    ), places


def joined(net, beta, intercept):
    return (
        np.c_[np.atleast_2d(beta), np.atleast_1d(intercept)].ravel()
        if net.intercept
        else beta.ravel()
    )


def norms(net, size, beta, pull):
    """The network's penalty of one vector, and its dual norm of another."""
    penalty, outputs = net.penalty(size), getattr(net, "outputs", 1)
    if isinstance(penalty, ib.KernelNorm):
        return penalty(beta), dual_norm(penalty, pull)
    if outputs > 1:
        return penalty(beta.reshape(outputs, -1)), dual_norm(penalty, pull.reshape(outputs, -1))
    if isinstance(penalty, ib.FourierLp):
        beta, pull = (
            abs(np.r_[np.fft.fft(v[:size], norm="ortho"), v[size:]]) for v in (beta, pull)
        )
    return np.linalg.norm(beta, penalty.p), dual_norm(ib.Lp(penalty.p), pull)


def times(rows, values):
    return (exact(rows) @ exact(values)).astype(float)


def total_loss(margins, count, loss):
    rivals = special.logsumexp(-margins.reshape(count, -1), axis=1)
    return (np.exp(rivals) if loss == "exponential" else np.logaddexp(0, rivals)).sum()


def compared(net, X, y, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ib.ConvergenceWarning)
        result = ib.compare(net, X, y, **options)
    assert bool(caught) == (not (result.run.converged and result.solution.converged))
    assert ("Shown:" in str(result)) == result.converged
    return result


def least_by_scipy(rows, count, loss, kept):
    """The least loss of the kept rows, on evenly scaled data."""

    def value(beta):
        margins = np.where(kept, rows @ beta, np.inf).reshape(count, -1)
        slopes = np.exp(-margins)
        if loss == "logistic":
            slopes = special.softmax(np.c_[np.zeros(count), -margins], axis=1)[:, 1:]
        return total_loss(margins, count, loss), -slopes.ravel() @ rows

    with np.errstate(all="ignore"):
        return optimize.minimize(value, np.zeros(rows.shape[1]), jac=True, tol=1e-12).fun


def check_ray(net, A, X, y, loss, result):
    (rows, places), solution = rows_of(net, X, y), result.solution
    separable, proof = solution.separable[places], solution.overlap[places]
    assert np.array_equal(separable, separable_rows(rows_of(net, A, y)[0]))
    assert np.array_equal(proof > 0, ~separable)
    assert (abs(times(rows.T, proof)) <= 2e-14 * proof @ abs(rows)).all()

    beta = joined(net, solution.predictor, solution.intercept)
    margins, dual = times(rows, beta), multipliers(solution, places)
    assert (margins[separable] >= 1).all()
    assert (abs(margins) <= 2e-12 * abs(rows) @ abs(beta))[~separable].all()
    if separable.any():
        value, steepest = norms(net, X.shape[1], beta, (dual @ exact(rows)).astype(float))
        assert dual[separable].min() >= 0
        assert math.isclose(value, solution.value)
        assert float(dual[separable].sum()) / steepest >= value * (1 - SLACK * TOL)

    fitted = times(rows, joined(net, solution.offset, solution.offset_intercept))
    assert math.isclose(
        total_loss(np.where(separable, np.inf, fitted), len(X), loss), solution.loss
    )
    rival = least_by_scipy(rows_of(net, A, y)[0], len(X), loss, ~separable)
    assert rival >= solution.loss * (1 - SLACK * TOL)
    if result.converged:
        trained = joined(net, result.run.predictor, result.run.intercept)
        reached = times(rows, trained)
        assert total_loss(reached, len(X), loss) <= solution.loss * (1 + SLACK * TOL)
        if "the direction has the least" in str(result).split("Not shown")[0]:
            ours = norms(net, X.shape[1], trained, trained)[0] / reached[separable].min()
            assert ours <= solution.value * (1 + 2 * TOL)


def check_decay(net, X, y, loss, decay, result):
    (rows, places), solution = rows_of(net, X, y), result.solution
    beta, dual = joined(net, solution.predictor, solution.intercept), solution.dual[places]
    value, steepest = norms(net, X.shape[1], beta, times(rows.T, dual))
    value = total_loss(times(rows, beta), len(X), loss) + decay * (
        value**2 / 2 if net.depth == 1 else value
    )
    assert math.isclose(value, solution.value)
    assert dual.min() >= 0
    wrong = dual.reshape(len(X), -1).sum(axis=1)
    rest = wrong if loss == "exponential" else special.entr(np.maximum(1 - wrong, 0))
    bound = special.entr(dual).sum() + rest.sum() - (net.depth == 1) * steepest**2 / (2 * decay)
    assert net.depth == 1 or steepest <= decay * (1 + 1e-9)
    assert loss == "exponential" or wrong.max() <= 1 + 1e-15
    assert math.isclose(bound, solution.lower_bound, rel_tol=1e-8)
    assert bound >= value * (1 - SLACK * TOL)
    if result.converged:
        run, weights = result.run, flat(result.run.weights)
        reached = total_loss(times(rows, joined(net, run.predictor, run.intercept)), len(X), loss)
        assert reached + decay / 2 * weights @ weights <= bound * (1 + SLACK * TOL)


def _outcome(family, result, flows):
    solved = result.converged if flows else result.solution.converged
    return family + ", with the flow" * flows, "solved" if solved else "stalled"


def ray_outcome(seed, flows=False):
    random, net, A, X, y = draw(seed)
    loss = random.choice(["exponential", "logistic"])
    if separable_rows(rows_of(net, A, y)[0]).all():
        return ray_outcome([seed, 2] if np.ndim(seed) == 0 else [*seed, 2], flows)
    options = {"loss": loss} if flows else {"run": ib.train(net, X, y, loss=loss, steps=0)}
    if (result := compared(net, X, y, **options)).solution.converged:
        check_ray(net, A, X, y, loss, result)
    return _outcome("rays", result, flows)


def decay_outcome(seed, flows=False):
    random, net, _, X, y = draw(seed)
    loss = random.choice(["exponential", "logistic"])
    decay = 10 ** random.uniform(-3, 1) * float(np.median(abs(X).max(axis=0))) ** (2 // net.depth)
    options = {"loss": loss, "weight_decay": (decay := decay or 1.0)}
    if not flows:
        options = {
            "run": ib.train(net, X, y, loss=loss, optimizer=ib.GD(weight_decay=decay), steps=0)
        }
    if (result := compared(net, X, y, **options)).solution.converged:
        check_decay(net, X, y, loss, decay, result)
    return _outcome("decay", result, flows)


def path_outcome(seed):
    """With several classes, or a penalty that has no groups of coordinates."""
    random, _, _, X, y = draw(seed)
    p, size, outputs = float(random.choice([1, 1, 1.5, 2, 4, np.inf])), X.shape[1], y.max() + 1
    penalty = random.choice([ib.Lp, ib.Schatten])(p)
    if isinstance(penalty, ib.Lp) and outputs == 2:
        penalty, outputs = ib.KernelNorm(int(random.integers(1, size + 1))), 1

    def dual(pull):
        return dual_norm(penalty, pull if isinstance(penalty, ib.Schatten) else pull.ravel())

    return "paths in any ball", check_path(random, X, y, penalty, outputs, penalty, dual)


def classes_path_outcome(seed):
    """With three or more classes, under a penalty whose call takes just one predictor."""
    random, _, _, X, y = draw(seed)
    if y.max() < 2:
        return classes_path_outcome([seed, 3] if np.ndim(seed) == 0 else [*seed, 3])
    p, size = float(random.choice([1, 1, 1.5, 2, 4, np.inf])), X.shape[1]
    kind = random.choice(["kernels", "kernels", "group", "matrices", "spectra"])
    if kind == "kernels":
        taps = int(random.integers(1, size + 1))

        def dual(pull):
            shifts = [np.roll(pull, -tap, axis=1).ravel() for tap in range(taps)]
            return np.linalg.norm(shifts, 2) / math.sqrt(size)

        value = functools.partial(shared_kernel_norm, taps)
        outcome = check_path(random, X, y, ib.KernelNorm(taps), y.max() + 1, value, dual, _BY_CVXPY)
        return "paths with shared kernels", outcome
    dihedral = kind == "group" and size % 2 == 0 and size > 2
    group = ib.groups.dihedral(size // 2) if dihedral else ib.groups.cyclic(size)
    penalty = ib.GroupSchatten(group, p) if kind == "group" else ib.FourierLp(p)
    if kind == "matrices":
        penalty, X = ib.Schatten(p, of="example"), X.reshape(len(X), 2 - size % 2, -1)

    def of_order(order):
        def measure(betas):
            if kind != "matrices":
                betas = betas[:, np.argsort(group, axis=0)] / math.sqrt(size)
            return norm(np.linalg.svdvals(betas).ravel(), order)

        return measure

    both = of_order(p), of_order(np.inf if p == 1 else 1 / (1 - 1 / p))
    return "paths of all classes' spectra", check_path(random, X, y, penalty, y.max() + 1, *both)


def shared_kernel_norm(taps, betas):
    """Half the least cost, over the filters' Gram matrix, with the best last layer for them."""
    if not (scale := np.linalg.norm(betas)):
        return 0.0
    size, gram = betas.shape[1], cp.Variable((taps, taps), PSD=True)
    moduli = np.linalg.norm(np.fft.fft(betas / scale, norm="ortho"), axis=0)
    lags = np.subtract.outer(range(taps), range(taps))
    powers = [cp.trace(gram @ np.cos(2 * np.pi * f * lags / size)) / size for f in range(size)]
    cost = cp.trace(gram) + sum(map(cp.quad_over_lin, moduli, powers))
    with warnings.catch_warnings(action="ignore"):  # that it may have missed its own 1e-8
        return scale * cp.Problem(cp.Minimize(cost)).solve("CLARABEL") / 2


def check_path(random, X, y, penalty, outputs, value_of, dual_of, accuracy=1e-9):
    """The last two functions take arrays of the predictor's shape. The first has this accuracy."""
    loss, radius = (
        random.choice(["exponential", "logistic"]),
        10 ** random.uniform(-2, 3) / abs(X).max(),
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        (found,) = ib.regularization_path(X, y, penalty, [radius], loss=loss)
    assert len(caught) == (not found.converged)
    assert found.value <= radius
    if not found.converged:
        return "stalled"
    rows, places = rows_of(ib.FullyConnected(1, outputs=outputs), X.reshape(len(X), -1), y)
    margins, shares = times(rows, found.predictor.ravel()), found.dual[places]
    pull = (multipliers(found, places) @ exact(rows)).astype(float)
    reach = radius * dual_of(pull.reshape(found.predictor.shape))
    assert math.isclose(value_of(found.predictor), found.value, rel_tol=accuracy, abs_tol=1e-300)
    ours, best = -special.logsumexp(-margins), reach - special.entr(shares).sum()
    if loss == "logistic" and ours < 35:
        total, wrong = total_loss(margins, len(X), loss), shares.reshape(len(X), -1).sum(axis=1)
        rivals = special.logsumexp(-margins.reshape(len(X), -1), axis=1)
        factor = min(special.expit(rivals).sum(), 1 / wrong.max())
        bound = special.entr(factor * shares).sum() - factor * reach
        bound -= special.xlog1py(1 - factor * wrong, -factor * wrong).sum()
        ours, best = (-t - np.log(-np.expm1(-t)) for t in (total, bound))
    assert best - ours <= 2 * TOL * max(shares @ margins, 1)
    return "solved"
