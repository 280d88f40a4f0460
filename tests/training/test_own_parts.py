"""A user's own models, losses and optimisers get what the built-in ones get."""

import numpy as np
import pytest
from helpers import (
    LogCosh,
    Relu,
    Rmsprop,
    Squares,
    assert_interruptible,
    assert_same_run,
    flat,
    variant_data,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import ibfast as ib

X, y = ib.datasets.make_separable(20, 5)
XOR = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]


def variant(base, **members):
    return type("Mine", (base,), members)()


class Wrapped(ib.Model):
    """A linear network that does not say so."""

    def __init__(self, net):
        self.net, self.degree = net, net.degree

    def init(self, shape, **options):
        return self.net.init(shape, **options)

    def forward(self, weights, X):
        return self.net.forward(weights, X)

    def gradient(self, weights, X, grad_outputs):
        return self.net.gradient(weights, X, grad_outputs)


class Through(ib.Optimizer):
    """A built-in rule, called from Python."""

    def __init__(self, rule):
        self.start, self.rule = rule.start, rule
        self.normalized, self.batch_size = rule.normalized, rule.batch_size

    def update(self, *arguments):
        return self.rule.update(*arguments)


@pytest.mark.parametrize("net", [Relu(), ib.Convolutional(2, intercept=True)], ids=str)
@pytest.mark.parametrize("rule", [Rmsprop(), Rmsprop(batch_size=6), ib.GD(0.01), ib.GD()], ids=type)
def test_continuing_a_saved_run_is_exact(net, rule, tmp_path):
    options = {"optimizer": rule, "loss": LogCosh(), "label_noise": 0.1 * (rule != ib.GD())}
    ib.train(net, X, y, steps=23, seed=5, **options).save(tmp_path / "run")
    part = ib.load(tmp_path / "run", net=net)
    whole = ib.train(net, X, y, steps=60, seed=5, **options)
    for _ in range(2):  # continuing leaves the run as it was
        assert_same_run(ib.train(net, X, y, steps=37, init=part, **options), whole)


def test_another_optimiser_starts_afresh():
    run = ib.train(Relu(), X, y, optimizer=ib.Adam(0.01), steps=5)
    ends = [
        ib.train(Relu(), X, y, optimizer=Rmsprop(), steps=5, init=i) for i in (run, run.weights)
    ]
    assert_array_equal(*(flat(end.weights) for end in ends))


@pytest.mark.parametrize(
    "rule",
    [
        ib.GD(lambda step: 1 / (20 + step), normalized=True, momentum=0.5),
        ib.Adam(0.01, weight_decay=0.1, batch_size=7),
        ib.Steepest(3, 0.01),
    ],
    ids=lambda rule: type(rule).__name__,
)
def test_own_parts_take_the_built_in_steps(rule):
    net = ib.FullyConnected(2, outputs=3)
    data = variant_data(net, (4,), count=20)
    ours = ib.train(net, *data, optimizer=rule, steps=30)
    theirs = ib.train(Wrapped(net), *data, optimizer=Through(rule), steps=30)
    assert_allclose(flat(theirs.weights), flat(ours.weights), atol=1e-12)
    assert_allclose(theirs.history["normalized_margin"], ours.history["normalized_margin"])


def test_a_normalised_rule_outlives_underflow():
    rule = Through(ib.GD(1, normalized=True))
    run = ib.train(ib.Diagonal(1), [[1]], [1], optimizer=rule, init=[[0]], steps=1000)
    assert run.log_loss == pytest.approx(-1000)


def test_overriding_a_built_in_update_takes_effect():
    class Idle(ib.GD):
        def update(self, weights, gradient, state, step):
            return weights, state

    assert_array_equal(
        ib.train(Squares(), X, y, optimizer=Idle(1), steps=3).weights, Squares().init((5,))
    )


def test_a_model_has_no_predictor(tmp_path):
    run = ib.train(variant(Relu, degree=None), *XOR, steps=300)
    assert (run.predictor, run.direction, run.intercept, run.score(*XOR)) == (None, None, 0, 1)
    assert run.history.keys() == {"step", "log_time", "log_loss", "log_norm", "margin", "error"}
    assert run.history["margin"][-1] == run.margin > 0
    run.save(tmp_path / "run")
    with pytest.raises(ValueError, match="custom Mine; pass one as net="):
        ib.load(tmp_path / "run")
    with pytest.raises(ValueError, match="another kind of model"):
        ib.load(tmp_path / "run", net=Squares())
    with pytest.raises(ValueError, match=r"expected examples of shape \(2,\)"):
        ib.load(tmp_path / "run", net=Relu()).predict(X)
    with pytest.raises(ValueError, match="degree is None"):
        ib.weight_stationarity(run.net, run.weights, *XOR)
    with pytest.raises(ValueError, match="no linear predictor"):
        ib.train(Relu(), *XOR, keep="predictor")
    assert ib.compare(Relu(), *XOR, steps=100).solution.predictor is None


def test_a_relu_reaches_the_least_cost_of_xor():
    run = ib.train(Relu(width=32), *XOR, init=1e-3, steps=3000)
    assert 1 / (2 * run.history["normalized_margin"][-1]) == pytest.approx(2 * 2**0.5, 1e-3)


@pytest.mark.parametrize("net", [ib.Diagonal(2), ib.FullyConnected(2, outputs=3)], ids=str)
def test_weight_stationarity_of_a_model(net):
    data = variant_data(net, (9,))
    for run in (ib.train(net, *data, log_loss=-5), ib.flow(net, *data)):
        ours, theirs = (ib.weight_stationarity(n, run.weights, *data) for n in (net, Wrapped(net)))
        assert theirs.residual == pytest.approx(ours.residual, abs=1e-9)
        assert_allclose(theirs.dual, ours.dual, atol=1e-7, strict=True)


def test_automatic_steps_pass_the_hinges_kinks():
    random = np.random.default_rng(0)
    data = random.normal(size=(60, 4))
    labels = np.sign(data[:, 0] + random.normal(size=60))
    bounds = [(None, None)] * 4 + [(0, None)] * 60
    rows = np.hstack([data * labels[:, None], np.eye(60)])
    least = optimize.linprog([0] * 4 + [1] * 60, -rows, -np.ones(60), bounds=bounds).fun
    run = ib.train(ib.Diagonal(1), data, labels, loss="hinge")
    assert np.exp(run.log_loss) == pytest.approx(least, 1e-3)


def test_automatic_steps_still_settle_a_smooth_loss_with_straight_tails():
    data, targets = variant_data(ib.Diagonal(), (3,), "squared", count=50)
    run = ib.train(ib.Diagonal(2), data, 30 * targets, loss=LogCosh())
    assert run.stop_reason == "stationary"
    assert_allclose(np.tanh(run.predict(data) - 30 * targets) @ data, 0, atol=1e-9)


def test_the_hinge_rests_at_a_margin_of_one():
    run = ib.train(ib.Convolutional(2), X, y, loss="hinge")
    assert (run.stop_reason, run.margin >= 1) == ("stationary", True)


def test_ctrl_c():
    options = {"optimizer": Rmsprop(), "loss": LogCosh(), "steps": 10**12}
    assert_interruptible(lambda: ib.train(Relu(), X, y, **options))


def scaled(method, factors):
    return lambda *arguments: [f * g for f, g in zip(factors, method(*arguments), strict=True)]


def hinge(mask):
    return variant(
        ib.Loss,
        value=lambda _, f, y: np.maximum(1 - y * f, 0),
        gradient=lambda _, f, y: -y * mask(y * f),
    )


def rule(update, **members):
    return {"optimizer": variant(ib.Optimizer, update=lambda _, *a: update(*a), **members)}


@pytest.mark.parametrize("init", [1e-6, 0.1, 10])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"net": variant(Relu, forward=lambda _, w, X: (X @ w[0]).T)}, r"\(12, 20\) for 20 exam"),
        ({"net": variant(Relu, gradient=lambda _, w, X, g: w[::-1])}, r"gradient\(\) has layers"),
        ({"net": variant(Relu, gradient=lambda *_: None)}, r"gradient\(\) is None"),
        (
            {"net": variant(Relu, gradient=scaled(Relu.gradient, [1, 1.02]))},
            "difference in layer 1",
        ),
        ({"net": variant(Relu, gradient=scaled(Relu.gradient, [0, 1]))}, "difference in layer 0"),
        ({"net": variant(Relu, gradient=scaled(Relu.gradient, [1, np.nan]))}, "NaN .* in layer 1"),
        ({"net": variant(Relu, forward=lambda _, w, X: X[:, 0] * np.nan)}, "outputs that are NaN"),
        ({"net": variant(Relu, degree=3)}, "degree is 3, which fails Euler's .* norm by 4;"),
        ({"net": variant(Relu, forward=lambda _, w, X: X.sort())}, "read-only"),
        ({"net": variant(Squares, degree=1)}, "degree is 1, which fails"),
        (
            {"net": variant(Squares, backward=scaled(Squares.backward, [1, -1]))},
            "backward.* layer 1",
        ),
        (
            {"net": variant(Squares, backward=scaled(Squares.backward, [np.nan, 1]))},
            "backward.* NaN",
        ),
        ({"loss": variant(LogCosh, value=lambda _, f, y: np.sum(f))}, "one value for each example"),
        ({"loss": hinge(lambda m: m[:, None])}, "as the outputs have"),
        ({"loss": hinge(np.ones_like)}, "disagrees with a finite difference of value"),
        ({"loss": hinge(lambda m: m * np.nan)}, r"Mine.gradient\(\) gives NaN"),
        (
            {
                "loss": variant(
                    ib.Loss, value=lambda _, f, y: f * 0 - 1, gradient=lambda _, f, y: f * 0
                )
            },
            "add a constant",
        ),
        ({"loss": LogCosh}, "or an instance of ib.Loss"),
        (rule(lambda w, g, s, t: w), r"expected \(weights, state\)"),
        (rule(lambda w, g, s, t: ([w[0].T, w[1]], s)), r"Mine.update\(\) has layers of shapes"),
        (rule(lambda w, g, s, t: (w, [{}])), "expected a list of arrays"),
        (rule(lambda w, g, s, t: (w, s), start=lambda *_: {}), r"state from Mine.start\(\)"),
        (rule(lambda w, g, s, t: (w, s), batch_size=0), "batch_size is 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named_at_the_start(arguments, message, init):
    with pytest.raises((ValueError, TypeError), match=message):
        ib.train(
            **{"net": Relu(), "X": X, "y": y, "steps": 1, "init": init, "loss": "logistic"}
            | arguments
        )


@pytest.mark.parametrize("scale", [0, 1e-30, 1e-3, 1, 1e3])
@pytest.mark.parametrize("gain", [1e-8, 1, 1e8])
def test_sound_parts_pass_at_any_scale(scale, gain):
    single = variant(Relu, forward=lambda *arguments: Relu.forward(*arguments).astype("f4"))
    for seed, net in enumerate([Relu(), Relu(width=300), Squares(), single][: 3 + (scale > 1e-9)]):
        start = [scale * layer for layer in net.init((5,), scale=1, seed=seed)]
        run = ib.train(net, gain * X.round(), y, loss=hinge(lambda m: m < 1), init=start, steps=0)
        assert run.log_loss > 0


def test_a_fault_on_the_way_keeps_the_run():
    options = rule(lambda w, g, s, step: ([layer * [1, np.nan][step == 4] for layer in w], s))
    with pytest.raises(
        ib.DivergenceError, match=r"step 5.*check Mine.update\(\) for NaN"
    ) as caught:
        ib.train(Relu(), X, y, **options)
    assert caught.value.partial.steps == 4


def test_a_gradient_that_overflows_at_the_start_is_not_blamed_on_the_step():
    options = {"optimizer": ib.GD(1e-9), "init": [[1e-300], [1e300]]}
    with pytest.raises(
        ib.DivergenceError, match=r"starting weights, the gradient overflows.*layers$"
    ):
        ib.train(ib.Diagonal(2), [[1e10]], [1], **options)
    with pytest.raises(ib.DivergenceError, match="lower init"):
        ib.train(ib.Diagonal(1), [[1]], [1], optimizer=ib.GD(1e-9), init=[[-1000]])


@pytest.mark.parametrize("base", [Squares, ib.Diagonal])
@pytest.mark.parametrize("bend", [lambda f: np.maximum(f, 0), np.tanh, lambda f: f + 1])
@pytest.mark.parametrize(
    "call",
    [
        *(ib.train, ib.flow, ib.compare, ib.langevin.NetworkLoss),
        lambda net, X, y: ib.weight_stationarity(net, np.ones((2, 5)).tolist(), X, y),
        lambda net, X, y: ib.sharpness(net, np.full((2, 5), 1e-9).tolist(), X, y),
    ],
)
def test_a_network_that_is_not_linear_is_refused(base, bend, call):
    net = variant(base, forward=lambda *arguments: bend(base.forward(*arguments)))
    with pytest.raises(ValueError, match=r"forward\(\) is not the inner product.* ib\.Model"):
        call(net, abs(X), y)


def test_a_network_may_spell_out_its_linear_forward():
    net = variant(Squares, forward=lambda _, w, X: X @ w[0] ** 2 - X @ w[1] ** 2)
    assert_same_run(*(ib.train(one, X, y, steps=9) for one in (net, Squares())))
