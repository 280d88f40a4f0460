"""train_many beside train, which is checked against PyTorch."""

import numpy as np
import pytest
from helpers import LogCosh, Relu, Rmsprop, assert_interruptible, assert_same_run, flat
from numpy.testing import assert_allclose

import ibfast as ib
from ibfast.training import fits_lanes

X, y = ib.datasets.make_separable(70, 12)  # more than one tile
NETS = [
    ib.Diagonal(3),
    ib.Diagonal(2, tied=True, intercept=True),
    ib.Convolutional(1),
    ib.Convolutional(3),
    ib.Convolutional(2, intercept=True),
    ib.FullyConnected(1, intercept=True),
]
RULES = {
    "plain": lambda size: ib.GD(size),
    "normalised": lambda size: ib.GD(size, normalized=True),
    "scheduled": lambda size: ib.GD(lambda step: size / (1 + step % 7)),
    "momentum": lambda size: ib.GD(size / 4, momentum=0.8, weight_decay=0.1),
    "Adam": lambda size: ib.Adam(size, weight_decay=0.1),
}


def assert_close(run, other):
    assert (run.steps, run.stop_reason) == (other.steps, other.stop_reason)
    assert_allclose(flat(run.weights), flat(other.weights), atol=1e-11)
    assert run.history.keys() == other.history.keys()
    for key, values in run.history.items():
        assert_allclose(values, other.history[key], rtol=1e-8, atol=1e-10, err_msg=key)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("loss", ["exponential", "logistic", "squared"])
@pytest.mark.parametrize("net", NETS, ids=str)
def test_lanes_agree_with_train(net, loss, rule):
    points = [
        {"seed": i, "init": 0.2 + i / 100, "optimizer": RULES[rule](2e-5 * (1 + i)), "steps": 9 + i}
        for i in range(27)
    ]
    assert fits_lanes(net, X, y, points[0] | {"loss": loss})
    runs = ib.train_many(net, X, y, points, loss=loss, records=4, threads=1)
    for i in (0, 9, 26):
        assert_close(runs[i], ib.train(net, X, y, loss=loss, records=4, **points[i]))


@pytest.mark.parametrize("shape", [(3, 4), (17,)])
def test_adam_on_images_and_on_a_prime_length(shape):
    images, net = np.random.default_rng(0).normal(size=(70, *shape)), ib.Convolutional(3)
    options = {"optimizer": ib.Adam(0.01), "steps": 20}
    run = ib.train_many(net, images, y, {"seed": [0, 1]}, **options)[1]
    assert_close(run, ib.train(net, images, y, seed=1, **options))


@pytest.mark.parametrize("rule", ["normalised", "scheduled", "Adam"])
def test_bits_do_not_depend_on_the_company(rule):
    net = ib.Convolutional(2)
    points = [
        {"seed": i, "optimizer": RULES[rule](0.01), "log_loss": 3 - i / 30} for i in range(60)
    ]
    runs = ib.train_many(net, X, y, points, steps=1e5, threads=1)
    assert len({run.steps for run in runs}) > 20
    backwards = ib.train_many(net, X, y, points[::-1], steps=1e5, threads=2)[::-1]
    for run, other, point in zip(runs, backwards, points, strict=True):
        assert_same_run(run, other)
        assert run.log_loss <= point["log_loss"]
    assert_same_run(runs[40], ib.train_many(net, X, y, points[40:41], steps=1e5)[0])
    assert runs[40].steps == ib.train(net, X, y, steps=1e5, **points[40]).steps


def test_no_underflow():
    options = {"optimizer": ib.GD(1, normalized=True), "steps": 300, "init": [1e4 * X.T @ y]}
    rows = np.tile(X.T @ y, (70, 1)) * np.linspace(2, 1, 70)[:, None] * y[:, None]
    run = ib.train_many(ib.Diagonal(1), rows, y, [{}], **options)[0]
    assert run.log_loss < -1e4
    assert_close(run, ib.train(ib.Diagonal(1), rows, y, **options))


def test_continuing_gives_the_same_bits(tmp_path):
    net, options = ib.Diagonal(2), {"optimizer": ib.Adam(0.01)}
    whole = ib.train_many(net, X, y, {"seed": range(3)}, steps=50, **options)
    halves = ib.train_many(net, X, y, {"seed": range(3)}, steps=20, **options)
    halves[0].save(tmp_path / "run")
    starts = {"init": [ib.load(tmp_path / "run"), *halves[1:]]}
    for run, other in zip(
        whole, ib.train_many(net, X, y, starts, steps=30, **options), strict=True
    ):
        assert_same_run(run, other)


def test_the_others_go_on_when_one_diverges():
    net, options = ib.Diagonal(2), {"loss": "squared", "steps": 200}
    points = [{"optimizer": ib.GD(size)} for size in (0.001, 1, 0.002)]
    points.append({"optimizer": ib.GD(0.001), "init": 1e200})
    with pytest.warns(ib.ConvergenceWarning, match=r"2 of 4 runs diverged. In points\[1\]"):
        runs = ib.train_many(net, X, y, points, **options)
    assert [run.stop_reason for run in runs] == ["steps", "diverged", "steps", "diverged"]
    assert [run.converged for run in runs] == [True, False, True, False]
    with pytest.raises(ib.DivergenceError) as caught:
        ib.train(net, X, y, **points[1], **options)
    assert runs[1].steps == caught.value.partial.steps
    assert_allclose(flat(runs[1].weights), flat(caught.value.partial.weights), rtol=1e-6)
    assert_same_run(runs[2], ib.train_many(net, X, y, points[2:3], **options)[0])


def test_a_missed_level_warns_once():
    with pytest.warns(ib.ConvergenceWarning, match="3 of 3 runs missed log_loss") as caught:
        ib.train_many(NETS[0], X, y, {"seed": range(3)}, steps=1, log_loss=-9)
    assert len(caught) == 1


def test_curves_callbacks_and_weights_in_lanes():
    options = {
        "optimizer": ib.GD(0.01),
        "records": 9,
        "test": (X[:9] + 1, y[:9]),
        "keep": ["weights", "gradient", "sharpness"],
        "sample_weight": np.arange(70) % 3,
        "callback": lambda run: run.steps > 30,
    }
    run = ib.train_many(NETS[3], X, y, {"seed": range(3)}, **options)[2]
    assert run.stop_reason == "callback"
    assert_close(run, ib.train(NETS[3], X, y, seed=2, **options))


@pytest.mark.parametrize("net", [ib.FullyConnected(2), ib.Convolutional(2, kernel_size=3), Relu()])
def test_everything_else_takes_the_plain_loop(net):
    points = [
        {},
        {"optimizer": ib.GD(0.001, batch_size=7), "seed": 3},
        {"optimizer": ib.GD(0.001), "label_noise": 0.1},
        {"optimizer": ib.Steepest(3, 0.01), "loss": "hinge"},
        {"optimizer": Rmsprop(), "loss": LogCosh()},
    ] * 2
    runs = ib.train_many(net, X, y, points, steps=30, threads=2)
    for run, point in zip(runs, points, strict=True):
        assert_same_run(run, ib.train(net, X, y, steps=30, **point))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c(threads):
    options = {"optimizer": ib.GD(1e-9), "steps": 1e12, "threads": threads}
    assert_interruptible(lambda: ib.train_many(NETS[0], X, y, {"seed": range(50)}, **options))


def test_no_points():
    assert ib.train_many(NETS[0], X, y, []) == []


@pytest.mark.parametrize(
    ("points", "shared", "message"),
    [
        ({"step_size": [1]}, {}, r"optimizer=ib.GD\(step_size\)"),
        ({"seed": [1]}, {"seed": 2}, "both shared and in points"),
        ({"threads": [1]}, {}, "as an argument"),
        ([{}, {"steps": -1}], {}, r"(?s)steps is -1.*points\[1\]"),
        ([{"steps": 1e12}, {"init": [np.ones(2)]}], {}, "layers of shapes"),
        ({"seed": 3}, {}, "expected a list"),
        ({"seed": range(10**5)}, {"records": 10**6, "steps": 1e7}, "memory"),
    ],
)
def test_bad_input(points, shared, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ib.train_many(NETS[0], X, y, points, **shared)
