"""Momentum, decay, minibatches, steepest descent and Adam."""

import decimal

import numpy as np
import pytest
import reference
from helpers import assert_same_run, flat, variant_data

import ibfast as ib

NETS = [
    ib.Convolutional(3),
    ib.Convolutional(2, kernel_size=3, channels=2),
    ib.FullyConnected(outputs=3),
]
RULES = [
    ib.GD(0.01, momentum=0.9, weight_decay=0.1),
    ib.GD(lambda step: 0.01 / (1 + step), normalized=True, batch_size=7),
    ib.Steepest(1, 0.01),
    ib.Steepest(np.inf, 0.01, batch_size=3),
    ib.Adam(0.01, eps=0, batch_size=16),
]


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("net", NETS, ids=str)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9}),
        ("SGD", {"weight_decay": 0.3}),
        ("SGD", {"momentum": 0.5, "weight_decay": 0.1}),
        ("Adam", {}),
        ("Adam", {"betas": (0.5, 0.8), "eps": 0}),
        ("Adam", {"betas": (0.0, 0.0), "eps": 0.1, "weight_decay": 0.2}),
    ],
    ids=str,
)
def test_matches_pytorch(name, options, net, loss):
    torch = pytest.importorskip("torch")
    X, y = variant_data(net, (11,), loss)
    weights = net.init(11)
    tensors = list(map(torch.from_numpy, weights))
    theirs = getattr(torch.optim, name)(tensors, lr=0.01, **options)
    rule = {"SGD": ib.GD, "Adam": ib.Adam}[name](0.01, **options)
    run = ib.train(net, X, y, loss=loss, optimizer=rule, steps=40, keep="weights")
    for recorded in run.history["weights"]:
        np.testing.assert_allclose(recorded, flat(weights), atol=1e-10)
        for tensor, grad in zip(
            tensors, reference.loss_gradient(net, weights, X, y, loss)[1], strict=True
        ):
            tensor.grad = torch.from_numpy(grad.copy())
        theirs.step()


@pytest.mark.parametrize("eps", [0, 1e-300, 1e-8])
def test_adam_beyond_underflow(eps):
    """One weight on one example, beside arithmetic that has no limit to its exponent."""
    number = decimal.Decimal
    weight, mean, square, keep = number(0), number(0), number(0), number("0.5")
    for step in range(1, 1501):
        gradient = -(-weight).exp()
        mean, square = (mean + gradient) * keep, (square + gradient**2) * keep
        fade = 1 - keep**step
        weight -= mean / fade / ((square / fade).sqrt() + number(eps)) * 2
    rule = ib.Adam(2, betas=(0.5, 0.5), eps=eps)
    run = ib.train(ib.Diagonal(1), [[1]], [1], optimizer=rule, steps=1500, init=[[0]])
    assert run.margin == pytest.approx(float(weight), 1e-9)


def test_adam_without_eps_goes_on_and_leaves_unused_weights():
    rule = ib.Adam(0.1, betas=(0, 0), eps=0)
    run = ib.train(ib.Diagonal(1), [[1, 0]], [1], optimizer=rule, steps=10**5, init=[[0, 7]])
    np.testing.assert_allclose(run.predictor, [10**4, 7])


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize("norm", [1, 1.5, 2, 4, np.inf])
def test_steepest_step(norm, normalized):
    net = ib.Convolutional(2)
    (X, y), start = variant_data(net, (13,)), net.init(13)
    run = ib.train(net, X, y, optimizer=ib.Steepest(norm, 0.01, normalized=normalized), steps=1)
    move = flat(run.weights) - flat(start)
    gradient = flat(reference.loss_gradient(net, start, X, y, "exponential")[1])
    slope = np.linalg.norm(gradient, np.inf if norm == 1 else 1 / (1 - 1 / norm))
    length = 0.01 * (1 if normalized else slope)
    assert np.linalg.norm(move, norm) == pytest.approx(length)
    assert -move @ gradient == pytest.approx(length * slope)  # no move that long gains more


def test_sign_descent_feels_examples_far_from_the_margin():
    rule = ib.Steepest(np.inf, 1)
    run = ib.train(ib.Diagonal(1), np.eye(2), [1, 1], optimizer=rule, steps=5, init=[[0, 200]])
    np.testing.assert_array_equal(run.predictor, [5, 205])


def test_minibatches_visit_each_example_once_an_epoch():
    def path(seed):
        options = {"optimizer": ib.GD(1e-9, batch_size=4), "init": [np.zeros(12)], "seed": seed}
        run = ib.train(ib.Diagonal(1), np.eye(12), [1] * 12, steps=150, keep="weights", **options)
        assert np.exp(run.log_loss) == pytest.approx(np.exp(-run.predictor).sum(), 1e-13)
        return np.diff(run.history["weights"], axis=0) / 3e-9

    visits = path(0)
    np.testing.assert_allclose(visits.reshape(50, 3, 12).sum(1), 1, 1e-5)
    assert 5 < visits[::3].sum(0).min() < visits[::3].sum(0).max() < 30
    assert not np.allclose(visits, path(1))


def test_a_batch_of_everything_is_no_batch():
    data, net = ib.datasets.make_separable(20, 30), ib.Convolutional()
    assert_same_run(
        *(ib.train(net, *data, optimizer=ib.GD(0.01, batch_size=n)) for n in (None, 99))
    )


def test_minibatches_stop_on_the_whole_loss():
    X, y = ib.datasets.make_separable(20, 30)
    run = ib.train(ib.Diagonal(1), X, y, optimizer=ib.GD(0.002, batch_size=2), log_loss=-2)
    assert -2.1 < np.log(np.exp(-y * run.decision_function(X)).sum()) <= -2


@pytest.mark.parametrize("net", NETS, ids=str)
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
def test_continuing_is_exact(net, rule, tmp_path):
    data, options = variant_data(net, (11,), count=30), {"optimizer": rule, "loss": "logistic"}
    ib.train(net, *data, steps=23, seed=5, **options).save(tmp_path / "run")
    assert ib.load(tmp_path / "run")._optimizer == rule._rule().recipe
    continued = ib.train(net, *data, steps=37, init=ib.load(tmp_path / "run"), **options)
    assert_same_run(continued, ib.train(net, *data, steps=60, seed=5, **options))


def test_threads_change_nothing():
    net = ib.FullyConnected(width=4, outputs=5)
    data = variant_data(net, (300,), count=700)
    assert_same_run(*(ib.train(net, *data, steps=20, threads=n) for n in (1, 3)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ib.GD(momentum=0.9), "needs a step_size"),
        (lambda: ib.GD(0.1, momentum=1), "momentum is 1"),
        (lambda: ib.GD(0.1, batch_size=0), "batch_size is 0"),
        (lambda: ib.Steepest(0.5, 0.1), "norm is 0.5"),
        (lambda: ib.Steepest(1, None), "step_size is None"),
        (lambda: ib.Adam(0.1, betas=0.9), "two numbers"),
        (lambda: ib.Adam(0.1, eps=-1), "eps is -1"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
