"""Muon, spectral and mirror descent, AdamW and SAM, against NumPy, PyTorch and exact limits."""

import numpy as np
import pytest
from helpers import assert_same_run, flat
from numpy.testing import assert_allclose

import ibfast as ib

RANDOM = np.random.default_rng(0)
X, y = RANDOM.standard_normal((30, 4, 5)), np.arange(30) % 3
NETS = [
    ib.FullyConnected(1, outputs=3),
    ib.MLP(3, width=(25, 6), outputs=3),
    ib.Convolutional(2, kernel_size=2, channels=2, outputs=3),
]
RULES = [
    ib.Muon(0.01, weight_decay=0.1),
    ib.Steepest(ib.Schatten(3), 0.01, momentum=0.5),
    ib.AdamW(0.01),
    ib.Mirror(ib.Lp(3), 1e-4),
    ib.Mirror(ib.Hyperbolic(0.3), 0.01, normalized=True, batch_size=7),
    ib.SAM(0.001, 0.1, batch_size=7),
]


def gradient(net, weights):
    outputs = net.forward(weights, X)
    shares = np.exp(outputs) / np.exp(outputs).sum(axis=1, keepdims=True)
    return net.gradient(weights, X, shares - np.eye(3)[y])


def trained(net, rule, steps=12):
    return flat(ib.train(net, X, y, loss="logistic", optimizer=rule, steps=steps).weights)


def steepest(layers, p):
    """The direction of unit Schatten norm that is best aligned with these layers."""
    parts = [np.linalg.svd(one.reshape(len(one), -1), full_matrices=False) for one in layers]
    values = [np.where(s > 1e-10 * s[0], s ** (1 / (p - 1)), 0) for _, s, _ in parts]
    size = np.linalg.norm(np.concatenate(values), p)
    return [
        ((u * s / size) @ v).reshape(one.shape)
        for (u, _, v), s, one in zip(parts, values, layers, strict=True)
    ]


@pytest.mark.parametrize(
    ("rule", "p", "nesterov", "decay"),
    [
        (ib.Muon(0.01, weight_decay=0.3), np.inf, True, 0.3),
        (ib.Muon(0.01, momentum=0), np.inf, False, 0),
        (ib.Steepest(ib.Schatten(np.inf), 0.01, momentum=0.8), np.inf, False, 0),
        (ib.Steepest(ib.Schatten(1.5), 0.01), 1.5, False, 0),
    ],
    ids=str,
)
@pytest.mark.parametrize("net", NETS, ids=str)
def test_spectral_steps(net, rule, p, nesterov, decay):
    weights = net.init(X.shape[1:])
    velocity = [0 * layer for layer in weights]
    for _ in range(12):
        slopes = gradient(net, weights)
        velocity = [rule.momentum * v + g for v, g in zip(velocity, slopes, strict=True)]
        ahead = [g + rule.momentum * v for v, g in zip(velocity, slopes, strict=True)]
        moves = steepest(ahead if nesterov else velocity, p)
        weights = [(1 - 0.01 * decay) * w - 0.01 * m for w, m in zip(weights, moves, strict=True)]
    assert_allclose(trained(net, rule), flat(weights), atol=1e-9)


@pytest.mark.parametrize("rule", [ib.Muon(0.01), ib.Steepest(ib.Schatten(3), 0.01)], ids=str)
@pytest.mark.parametrize(
    "make",
    [
        lambda **more: ib.Convolutional(2, kernel_size=3, outputs=3, **more),
        lambda **more: ib.Convolutional(3, outputs=3, intercept=True, **more),
        lambda **more: ib.ConvNet(kernel_size=3, channels=1, outputs=3, **more),
    ],
)
def test_one_channel_is_one_row(make, rule):
    """As with an explicit axis of channels, where the filter is (1, 1, 3, 3)."""
    options = {"loss": "logistic", "optimizer": rule, "steps": 12}
    explicit = ib.train(make(channel_axis=1), X[:, None], y, **options)
    assert_allclose(trained(make(), rule), flat(explicit.weights), atol=1e-12)


def test_steepest_momentum_is_that_of_descent():
    rules = ib.Steepest(ib.Lp(2), 0.001, normalized=False, momentum=0.9), ib.GD(0.001, momentum=0.9)
    assert_allclose(*(trained(NETS[1], rule) for rule in rules), atol=1e-12)


@pytest.mark.parametrize("net", NETS, ids=str)
def test_adamw_is_pytorchs(net):
    torch = pytest.importorskip("torch")
    layers = [torch.tensor(layer) for layer in net.init(X.shape[1:])]
    rule = torch.optim.AdamW(layers, 0.01, weight_decay=0.5)
    for _ in range(12):
        for layer, slope in zip(layers, gradient(net, [w.numpy() for w in layers]), strict=True):
            layer.grad = torch.tensor(slope)
        rule.step()
    assert_allclose(trained(net, ib.AdamW(0.01, weight_decay=0.5)), flat(layers), atol=1e-9)


@pytest.mark.parametrize("net", [*NETS, ib.Convolutional(2, outputs=3)], ids=str)
def test_sam(net):
    weights = net.init(X.shape[1:])
    for _ in range(12):
        slopes = gradient(net, weights)
        reach = 0.2 / np.linalg.norm(flat(slopes))
        slopes = gradient(net, [w + reach * g for w, g in zip(weights, slopes, strict=True)])
        weights = [w - 0.01 * g for w, g in zip(weights, slopes, strict=True)]
    assert_allclose(trained(net, ib.SAM(0.01, 0.2)), flat(weights), atol=1e-11)


@pytest.mark.parametrize("penalty", [ib.Lp(1.5), ib.Lp(3), ib.Hyperbolic(0.2)], ids=str)
def test_mirror_descent_ends_at_the_least_penalty(penalty):
    rows, targets, rule = X[:4, 0], X[0, 1, :4], ib.Mirror(penalty, 0.003)
    options = {"loss": "squared", "optimizer": rule, "init": [np.zeros(5)], "steps": 300_000}
    run = ib.train(ib.Diagonal(1), rows, targets, log_loss=-45, **options)
    assert_allclose(run.predictor, ib.interpolate(rows, targets, penalty).predictor, atol=1e-4)
    assert f"Shown: the predictor has the least {penalty!r}" in str(
        ib.compare(run.net, rows, targets, run=run)
    )


def test_decay_confines_the_weights():
    turn = np.linalg.qr(RANDOM.standard_normal((3, 3)))[0]
    net, target = ib.FullyConnected(1, outputs=3), turn * [3, 1.5, 0.5]

    def limit(kind, **settings):
        rule = kind(lambda step: 0.2 / (1 + step) ** 0.6, weight_decay=1, **settings)
        return ib.train(net, np.eye(3), target, loss="squared", optimizer=rule).weights[0]

    assert_allclose(np.linalg.svdvals(limit(ib.Muon)), [1, 1, 0.5], atol=0.01)
    assert_allclose(limit(ib.AdamW, betas=(0.9, 0.9)), np.clip(target, -1, 1), atol=0.03)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_saved_runs_continue_exactly(rule, tmp_path):
    options = {"loss": "logistic", "optimizer": rule}
    ib.train(NETS[1], X, y, steps=5, **options).save(tmp_path / "run")
    longer = ib.train(NETS[1], X, y, steps=6, init=ib.load(tmp_path / "run"), **options)
    assert_same_run(longer, ib.train(NETS[1], X, y, steps=11, **options))


def test_muon_reaches_the_spectral_margin_without_underflow():
    rows, net = np.diag([1.0, 2, 4]), NETS[0]
    run = ib.train(
        net,
        rows,
        [0, 1, 2],
        optimizer=ib.Muon(lambda t: 5 / (t + 1) ** 0.5, momentum=0.5),
        steps=40_000,
    )
    result = ib.compare(net, rows, [0, 1, 2], run=run)
    assert run.log_loss < -800
    assert result.solution.value == pytest.approx((2 / 3) ** 0.5)
    assert 0 < result.margin_gap < 0.01
    assert "Schatten(inf)" in str(result)
    assert "full batches and steps that fall" in str(result)


@pytest.mark.parametrize(
    ("net", "rule", "words"),
    [
        (ib.FullyConnected(1), ib.Muon(0.1), "least Lp(2)"),
        (ib.Diagonal(1), ib.Muon(0.1), "least Schatten(inf, of='example')"),
        (ib.Diagonal(1), ib.Mirror(ib.Lp(3), 0.01), "least Lp(3)"),
        (ib.Diagonal(1), ib.AdamW(0.01), "Weight decay ends"),
        (ib.Diagonal(1), ib.SAM(0.01, 0.1), "No theorem"),
        (ib.FullyConnected(2), ib.Muon(0.01), "layers' singular values"),
    ],
)
def test_compare_picks_the_penalty(net, rule, words):
    run = ib.train(net, X[:8], y[:8] > 0, optimizer=rule, steps=50)
    assert words in str(ib.compare(net, X[:8], y[:8] > 0, run=run))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.Mirror(ib.Lp(1), 0.1), "1 < p"),
        (lambda: ib.Mirror(2, 0.1), "1 < p"),
        (lambda: ib.Steepest(ib.Schatten(0.5), 0.1), "at least 1"),
        (lambda: ib.Muon(0.1, momentum=1), "momentum is 1"),
        (lambda: ib.SAM(0.1, -1), "radius is -1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


SPECTRA = {
    "even": lambda n: np.linspace(1, 0.1, n),
    "equal": lambda n: np.ones(n),
    "decaying": lambda n: np.geomspace(1, 1e-8, n),
    "clusters": lambda n: np.resize([1, 1.001e-3, 0.999e-3, 1e-7], n),
    "low rank": lambda n: np.resize([1, 0, 1e-3, 0], n),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(1, 7), (2, 2), (9, 3), (10, 25), (33, 33), (140, 150)])
@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_muon_takes_the_polar_factor_of_any_spectrum(shape, spectrum, scale):
    random, values = np.random.default_rng(0), SPECTRA[spectrum](min(shape))
    left, right = (np.linalg.qr(random.normal(size=(n, min(shape))))[0] for n in shape)
    rule, zeros = ib.Muon(1, momentum=0), [np.zeros(shape)]
    (moved,), _ = rule.update(zeros, [scale * left * values @ right.T], rule.start(zeros), 0)
    # Rounding the gradient alone turns a singular vector by 1e-16 over its value.
    allowed = max(1e-9, 1e-15 / values[values > 0].min())
    assert np.linalg.norm(moved + left * (values > 0) @ right.T, 2) < allowed
    assert np.linalg.norm(moved, 2) == pytest.approx(1, abs=1e-9)
