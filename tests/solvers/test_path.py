"""regularization_path, against cvxpy and its two ends."""

import campaign
import convex
import cvxpy as cp
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import special
from sklearn.datasets import load_iris

import ibfast as ib


def total_loss(X, y, solution, loss):
    return reference.loss_and_slopes(convex.signed(X, y) @ solution.predictor.ravel(), loss)[0]


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize("penalty", [ib.Lp(2), ib.Lp(np.inf), ib.FourierLp(1), ib.Lp(3)], ids=repr)
@pytest.mark.parametrize("separable", [True, False])
def test_agrees_with_cvxpy(separable, penalty, loss):
    X, y = ib.datasets.make_separable(40, (2, 4))
    y[:6] *= 1 if separable else -1
    radii = [0.3, 3] if separable else [0.3, 0, 100]
    path = ib.regularization_path(X, y, penalty, radii, loss=loss)
    for radius, solution in zip(radii, path, strict=True):
        assert solution.converged
        assert solution.lower_bound <= solution.value <= radius
        expected = convex.least_loss(X, y, penalty, radius, loss)
        assert total_loss(X, y, solution, loss) == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("penalty", [ib.Lp(2), ib.FourierLp(1)], ids=repr)
def test_tends_to_the_widest_margin(penalty):
    X, y = ib.datasets.make_separable()
    limit = ib.max_margin(X, y, penalty)
    path = ib.regularization_path(X, y, penalty, [1e1, 1e3, 1e6, 1e14])
    errors = [abs(one.predictor / one.value - limit.predictor / limit.value).max() for one in path]
    assert errors[0] > 10 * errors[1] > 100 * errors[2]
    assert errors[3] < 1e-5


def test_below_one_it_is_stationary():
    X, y = ib.datasets.make_separable(20, 8)
    (solution,) = ib.regularization_path(X, y, ib.Lp(0.5), [20])
    beta, rows = solution.predictor, convex.signed(X, y)
    used = abs(beta) > 1e-9
    ratios = (np.exp(-rows @ beta) @ rows * np.sign(beta) * abs(beta) ** 0.5)[used]
    assert 1 < used.sum() < 8
    assert solution.value == pytest.approx(20, rel=1e-6)
    assert_allclose(ratios, abs(ratios.mean()), rtol=1e-3)


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize("small", [1, 1e-6, 1e-9, 1e-12])
def test_the_bound_holds_where_the_radius_hardly_binds(small, loss):
    X = np.array([[-3, 1], [-2, -1], [-1, 3], [3, 1], [-1, -1], [1, 2]]) * [1, small]
    y = np.array([1, -1, 1, 1, -1, -1])
    (found,) = ib.regularization_path(X, y, ib.Lp(2), [10], loss=loss)
    assert found.converged
    campaign.assert_path_bound(convex.signed(X, y), ib.Lp(2), loss, found)
    if (small, loss) == (1e-9, "exponential"):
        rival = np.array([0.0401476, 0.5])
        lower = np.exp(-y * (X @ rival)).sum() <= total_loss(X, y, found, loss)
        assert not lower or found.lower_bound <= np.linalg.norm(rival)


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
def test_the_bound_is_tight_where_the_radius_binds(loss):
    X, y = ib.datasets.make_separable(20, 10)
    for found in ib.regularization_path(X, y, ib.Lp(1), [0.01, 1, 30, 1e6], loss=loss):
        assert found.lower_bound == pytest.approx(found.value, rel=1e-4)


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize(
    "penalty", [ib.Schatten(1), ib.Schatten(np.inf), ib.Lp(1), ib.Lp(2)], ids=repr
)
def test_several_classes_agree_with_cvxpy(penalty, loss):
    (X, y), beta = load_iris(return_X_y=True), cp.Variable((3, 5))
    scores = np.c_[X, np.ones(150)] @ beta.T
    leads = scores - cp.reshape(scores[np.arange(150), y], (150, 1), "C")
    total = (
        cp.sum(cp.exp(leads)) - 150 if loss == "exponential" else cp.sum(cp.log_sum_exp(leads, 1))
    )
    norm = cp.norm(cp.vec(beta, "C"), penalty.p)
    if isinstance(penalty, ib.Schatten):
        norm = cp.normNuc(beta) if penalty.p == 1 else cp.sigma_max(beta)
    zero, found = ib.regularization_path(X, y, penalty, [0, 4], loss=loss, intercept=True)
    least = cp.Problem(cp.Minimize(total), [norm <= 4]).solve("CLARABEL")
    assert found.converged
    assert found.loss == pytest.approx(least, rel=3e-6)
    assert found.lower_bound == pytest.approx(4, rel=1e-4)
    assert zero.loss == pytest.approx(300 if loss == "exponential" else 150 * np.log(3))
    assert (found.predict(X) == scores.value.argmax(axis=1)).mean() > 0.99


@pytest.mark.parametrize(
    ("penalty", "same"),
    [
        (ib.GroupSchatten(ib.groups.cyclic(8), 1), ib.FourierLp(1)),
        (ib.GroupSchatten(ib.groups.dihedral(4), 2), ib.Lp(2)),
        (ib.KernelNorm(1), lambda beta: 8**0.5 * ib.Lp(2)(beta)),
    ],
)
def test_a_penalty_that_equals_another(penalty, same):
    X, y = ib.datasets.make_separable(40, 8)
    y[:6] *= -1
    (found,) = ib.regularization_path(X, y, penalty, [0.5])
    other = same if isinstance(same, ib.FourierLp) else ib.Lp(2)
    assert same(found.predictor) == pytest.approx(0.5, rel=1e-5)
    assert found.loss == pytest.approx(
        convex.least_loss(X, y, other, other(found.predictor), "exponential")
    )


@pytest.mark.parametrize(
    ("penalty", "shape", "classes"),
    [(ib.KernelNorm(3), 12, 2), (ib.Schatten(1, of="example"), (3, 4), 2), (ib.Schatten(1), 40, 3)],
)
def test_any_norm_tends_to_its_widest_margin(penalty, shape, classes):
    X, y = ib.datasets.make_separable(9, shape)[0], np.arange(9) % classes
    limit, (far,) = ib.max_margin(X, y, penalty), ib.regularization_path(X, y, penalty, [1e9])
    assert_allclose(far.predictor / far.value, limit.predictor / limit.value, atol=1e-4)


@pytest.mark.parametrize("alpha", [0.01, 3])
def test_the_hyperbolic_penalty(alpha):
    X, y = ib.datasets.make_separable(20, 8)
    rows, penalty = convex.signed(X, y), ib.Hyperbolic(alpha)
    for radius, found in zip(
        [0.1, 5], ib.regularization_path(X, y, penalty, [0.1, 5]), strict=True
    ):
        pull, slope = (
            np.exp(-rows @ found.predictor) @ rows,
            np.arcsinh(found.predictor / 2 / alpha**2),
        )
        assert found.lower_bound <= found.value == pytest.approx(penalty(found.predictor))
        assert found.lower_bound == pytest.approx(radius, rel=1e-4)
        assert_allclose(pull / np.linalg.norm(pull), slope / np.linalg.norm(slope), atol=1e-3)


def test_what_the_path_does_not_take():
    X, y = load_iris(return_X_y=True)
    for penalty in (ib.Lp(0.5), ib.GroupSchatten(ib.groups.cyclic(4), 0.5)):
        with pytest.raises(ValueError, match="not convex"):
            ib.regularization_path(X, y, penalty, [1])
    for penalty in (ib.KernelNorm(2), ib.KernelNorm(4), ib.GroupSchatten(ib.groups.cyclic(4), 1)):
        with pytest.raises(ValueError, match="intercept is True"):
            ib.regularization_path(X, y, penalty, [1], intercept=True)
    with pytest.raises(ValueError, match="intercept is True"):
        ib.regularization_path(
            X.reshape(-1, 2, 2), y, ib.Schatten(1, of="example"), [1], intercept=True
        )


def assert_least_loss(X, y, penalty, betas, size, loss, radius):
    """`size` is the penalty of the cvxpy expression `betas`, which has a row for each class."""
    (found,) = ib.regularization_path(X, y, penalty, [radius], loss=loss)
    scores = X.reshape(len(X), -1) @ betas.T
    leads = scores - cp.reshape(scores[np.arange(len(X)), y], (len(X), 1), "C")
    total = cp.sum(cp.log_sum_exp(leads, 1))
    if loss == "exponential":
        total = cp.sum(cp.exp(leads)) - len(X)
    least = cp.Problem(cp.Minimize(total), [size <= radius]).solve("CLARABEL")
    assert found.converged
    assert found.loss == pytest.approx(least, rel=1e-6)
    assert found.lower_bound == pytest.approx(radius, rel=1e-4)
    apart = found.predictor - betas.value.reshape(-1, *X.shape[1:])
    assert_allclose(apart - apart[0], 0, atol=2e-3)  # the loss sees only differences of classes


def noise(shape, classes):
    return np.random.default_rng(0).normal(size=(36, *shape)), np.arange(36) % classes


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize(
    ("shape", "taps", "classes"),
    [((6,), (1,), 3), ((6,), (3,), 3), ((5,), (2,), 4), ((5,), (5,), 3), ((2, 3), (2, 2), 3)],
)
def test_classes_share_bounded_kernels(shape, taps, classes, loss):
    # The filters times the last layer make any matrix, at the cost of its nuclear norm.
    size = np.prod(shape)
    product, places = cp.Variable((np.prod(taps), classes * size)), np.arange(size).reshape(shape)
    betas = sum(
        cp.reshape(product[row], (classes, size), "C")[
            :, np.roll(places, tap, range(len(shape))).ravel()
        ]
        for row, tap in enumerate(np.ndindex(taps))
    )
    X, y = noise(shape, classes)
    assert_least_loss(X, y, ib.KernelNorm(taps), betas / size**0.5, cp.normNuc(product), loss, 0.8)


@pytest.mark.parametrize("taps", [2, 6])
def test_kernel_norm_is_the_cost_of_a_network_with_several_outputs(taps):
    X, y = noise((6,), 3)
    net = ib.Convolutional(2, kernel_size=taps, channels=3, outputs=3)
    run = ib.flow(net, X, y, loss="logistic", weight_decay=0.5)
    cost = sum(np.square(layer).sum() for layer in run.weights)
    (found,) = ib.regularization_path(X, y, ib.KernelNorm(taps), [cost / 2], loss="logistic")
    assert cost > 1
    assert_allclose(found.predictor, run.predictor, atol=1e-4)


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize("p", [1, np.inf])
@pytest.mark.parametrize("group", [ib.groups.symmetric(3), ib.groups.cyclic(5), None])
def test_the_singular_values_of_several_classes(group, p, loss):
    X, y = noise((2, 3) if group is None else (len(group),), 3)
    betas = cp.Variable((3, X[0].size))
    if group is None:
        penalty, places = ib.Schatten(p, of="example"), np.arange(6).reshape(2, 3)
    else:
        penalty, places = ib.GroupSchatten(group, p), np.argsort(group, axis=0)
    gain = 1 if group is None else len(group) ** -0.5
    matrices = [gain * cp.reshape(betas[k][places.ravel()], places.shape, "C") for k in range(3)]
    size = sum(map(cp.normNuc, matrices)) if p == 1 else cp.maximum(*map(cp.sigma_max, matrices))
    assert_least_loss(X, y, penalty, betas, size, loss, 0.2)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("classes", [3, 5])
@pytest.mark.parametrize(
    "penalty",
    [ib.Hyperbolic(0.1), ib.Lp(1.5), ib.Lp(4), ib.Schatten(1.5), ib.Schatten(3)],
    ids=repr,
)
def test_a_smooth_penalty_of_several_classes_is_normal_to_the_gradient(penalty, classes, intercept):
    X, y = noise((6,), classes)
    (found,) = ib.regularization_path(X, y, penalty, [0.3], loss="logistic", intercept=intercept)
    beta = np.c_[found.predictor, found.intercept] if intercept else found.predictor
    inputs = np.c_[X, np.ones(len(X))] if intercept else X
    pull = (np.eye(classes)[y] - special.softmax(inputs @ beta.T, axis=1)).T @ inputs
    steps = 1e-6 * np.eye(beta.size).reshape(-1, *beta.shape)
    slope = np.array([penalty(beta + step) - penalty(beta - step) for step in steps])
    assert found.converged
    assert penalty(beta) == pytest.approx(0.3, rel=1e-5)
    assert_allclose(pull.ravel() / np.linalg.norm(pull), slope / np.linalg.norm(slope), atol=1e-3)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("p", "channels"), [(1, 1), (1, 2), (1.5, 1), (2, 1), (np.inf, 2)])
def test_the_path_takes_the_spectra_of_several_classes(p, channels, intercept):
    X, y = np.random.default_rng(0).normal(size=(30, channels, 6)), np.arange(30) % 3
    penalty = ib.FourierLp(p, channel_axis=1)
    (found,) = ib.regularization_path(X, y, penalty, [0.3], loss="logistic", intercept=intercept)

    betas, offsets = [cp.Variable((channels, 6)) for _ in range(3)], cp.Variable(3)
    dft = np.fft.fft(np.eye(6), norm="ortho")
    moduli = [cp.norm(cp.vstack([one @ dft.real, one @ dft.imag]), axis=0) for one in betas]
    size = cp.pnorm(cp.hstack([*moduli, cp.abs(offsets)]), p)
    scores = cp.vstack(
        [
            X.reshape(30, -1) @ cp.vec(one, "C") + intercept * offsets[k]
            for k, one in enumerate(betas)
        ]
    )
    loss = cp.sum(cp.log_sum_exp(scores, axis=0)) - cp.sum(scores[y, np.arange(30)])
    assert found.converged
    assert found.loss == pytest.approx(
        cp.Problem(cp.Minimize(loss), [size <= 0.3]).solve("CLARABEL"), rel=1e-6
    )
    for one, predictor in zip(betas, found.predictor, strict=True):
        np.testing.assert_allclose(predictor, one.value, atol=2e-3)
