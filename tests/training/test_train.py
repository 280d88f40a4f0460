"""What `train` promises beyond the arithmetic of a step."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import KINDS, Squares, assert_interruptible, assert_same_run, flat
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib

X, y = ib.datasets.make_separable(20, 30)
NET = ib.Convolutional(3)


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5])
def test_automatic_steps_on_real_images(depth):
    run = ib.train(ib.Convolutional(depth), *ib.datasets.demo(), steps=2e6, log_loss=-2000)
    assert (run.stop_reason, run.converged) == ("log_loss", True)
    assert run.margin >= 2000
    assert (np.diff(run.history["log_loss"]) < 0).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize(
    ("gain", "init"), [(1e-8, 0.1), (1e4, 0.1), (1e8, 1e-5), (1, 1e-6), (1, 10)]
)
def test_automatic_steps_at_any_scale(kind, loss, gain, init):
    run = ib.train(kind(2), gain * X, y, loss=loss, init=init, steps=10**6, log_loss=-100)
    assert run.margin > 100


def test_automatic_steps_gain_half_of_what_the_slope_promises():
    history = ib.train(NET, X, y, steps=60, keep=["weights", "gradient"]).history
    for step in range(60):
        weights = list(history["weights"][step].reshape(3, -1))
        gradient = flat(NET.backward(weights, history["gradient"][step]))
        move = history["weights"][step + 1] - history["weights"][step]
        assert_allclose(
            move / np.linalg.norm(move), -gradient / np.linalg.norm(gradient), atol=1e-9
        )
        assert np.diff(history["log_loss"])[step] <= gradient @ move / 2 + 1e-12


@pytest.mark.parametrize("kind", KINDS)
def test_overlapping_classes_reach_the_least_loss(kind):
    run = ib.train(kind(2), [[1], [1], [1], [1]], [1, 1, 1, -1], loss="logistic")
    assert_allclose(run.predictor, np.log(3), rtol=1e-7)
    assert (run.stop_reason, run.converged) == ("stationary", True)


def test_a_missed_level_warns_at_the_callers_line():
    with pytest.warns(ib.ConvergenceWarning, match="above the requested -1000") as caught:
        run = ib.train(NET, X, y, steps=5, log_loss=-1000)
    assert (run.stop_reason, run.converged, run.steps) == ("steps", False, 5)
    assert caught[0].filename == __file__


def test_a_start_with_huge_outputs_is_named_as_the_cause():
    with pytest.warns(ib.ConvergenceWarning, match="lower init or scale X"):
        ib.train(ib.FullyConnected(2), 1e8 * X, y, steps=20, log_loss=-100)


def test_divergence_keeps_the_last_good_run():
    with pytest.raises(ib.DivergenceError, match=r"at step \d+") as caught:
        ib.train(NET, X, y, optimizer=ib.GD(0.5))
    error = pickle.loads(pickle.dumps(caught.value))
    assert_same_run(error.partial, ib.train(NET, X, y, optimizer=ib.GD(0.5), steps=error.step - 1))
    assert np.isfinite(error.partial.direction).all()
    assert (error.partial.stop_reason, error.partial.converged) == ("diverged", False)


def test_history():
    run = ib.train(NET, X, y, steps=5000, records=50, keep=("weights", "gradient"))
    history = run.history
    assert {len(column) for column in history.values()} == {50}
    assert_array_equal(history["step"][[0, 1, -1]], [0, 1, 5000])
    assert (np.diff(history["step"]) > 0).all()
    norm = np.linalg.norm(flat(run.weights))
    assert_allclose(history["log_norm"][-1], np.log(norm))
    assert_allclose(history["normalized_margin"][-1], run.margin / norm**3)
    assert_allclose(history["direction"][-1], run.predictor / np.linalg.norm(run.predictor))
    assert_allclose(
        history["weights"][[0, -1]], [flat(NET.init(30)), flat(run.weights)], atol=1e-15
    )
    shares = np.exp(-y * run.decision_function(X) - run.log_loss)
    assert_allclose(history["gradient"][-1], -(shares * y) @ X, atol=1e-9)


@pytest.mark.parametrize("net", [NET, ib.FullyConnected(2, width=3), Squares()], ids=type)
@pytest.mark.parametrize(
    "optimizer", [ib.GD(), ib.GD(0.01), ib.GD(lambda t: 1 / (9 + t), normalized=True)]
)
def test_continuing_gives_the_bits_of_one_call(net, optimizer, tmp_path):
    whole = ib.train(net, X, y, optimizer=optimizer, steps=700)
    ib.train(net, X, y, optimizer=optimizer, steps=333).save(tmp_path / "run.npz")
    part = ib.load(tmp_path / "run.npz", net=net)
    rest = ib.train(net, X, y, optimizer=optimizer, steps=367, init=part)
    assert_same_run(rest, whole)
    assert rest.history["step"][0] == 0
    assert (np.diff(rest.history["step"]) > 0).all()


def test_continuing_uses_edited_weights():
    run = ib.train(NET, X, y, steps=10)
    run.weights[0] *= 2
    assert_allclose(ib.train(NET, X, y, steps=0, init=run).predictor, 2 * run.predictor)


@pytest.mark.parametrize(
    "classes", [[0, 1], [False, True], ["cat", "dog"], [2.5, 7], np.array(["a", "b"], object)]
)
def test_the_larger_label_is_positive(classes):
    labels = np.asarray(classes)[(y > 0).astype(int)]
    run = ib.train(NET, X, labels, steps=200)
    assert_same_run(run, ib.train(NET, X, y, steps=200))
    assert_array_equal(run.predict(X), labels)


@pytest.mark.parametrize("sign", [1, -1])
def test_one_class_keeps_its_sign(sign):
    assert ib.train(ib.Diagonal(2), [[1.0]], [sign], steps=200).direction == sign


def test_any_layout_gives_the_same_bits_and_is_left_alone():
    images = np.random.default_rng(0).integers(0, 255, (20, 5, 6))
    expected = ib.train(NET, images, y, steps=30)
    for same in [np.asfortranarray(images), images.astype(">f4"), images.astype("u1")]:
        assert_same_run(ib.train(NET, same, y, steps=30), expected)
        assert_array_equal(same, images)
    assert expected.predictor.shape == (5, 6)


def test_holds_one_copy_of_the_data():
    images = np.random.default_rng(0).integers(0, 255, (6000, 28, 28), np.uint8)
    tracemalloc.start()
    ib.train(NET, images, np.arange(6000) % 2, steps=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.15 * 8 * images.size


def test_ctrl_c():
    assert_interruptible(lambda: ib.train(NET, X, y, optimizer=ib.GD(1e-3), steps=10**12))
    assert ib.train(NET, X, y, steps=3).steps == 3


def test_progress(capsys):
    ib.train(NET, X, y, steps=50)
    assert capsys.readouterr().err == ""
    ib.train(NET, X, y, steps=50, progress=True)
    assert "50/50" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"net": ib.Diagonal}, "net is <class"),
        ({"X": X[0]}, r"X has shape \(30,\)"),
        ({"X": X + 0j}, "X has dtype complex"),
        ({"X": np.where(np.arange(20)[:, None] == 7, np.inf, X)}, "in row 7"),
        ({"y": y[1:]}, "expected 20 labels"),
        ({"y": np.arange(20) % 3}, r"3 classes \(0, 1, 2\)"),
        ({"y": np.zeros(20)}, "1 class"),
        ({"y": np.where(np.arange(20) == 4, np.nan, y)}, "in row 4"),
        ({"y": ["a"] * 19 + [None]}, "None in row 19"),
        ({"loss": "huber"}, "loss is 'huber'"),
        ({"optimizer": 0.1}, "optimizer is 0.1"),
        ({"optimizer": ib.GD(lambda step: 2 - step)}, r"step_size\(3\) is -1"),
        ({"optimizer": ib.GD(lambda step: None)}, r"step_size\(0\) is None"),
        ({"steps": -1}, "steps is -1"),
        ({"log_loss": np.nan}, "log_loss is nan"),
        ({"init": 0}, "init is 0"),
        ({"init": 1e200}, "overflow"),
        ({"init": "small"}, "init is 'small'"),
        ({"init": NET.init(29)}, "init has layers of shapes"),
        ({"keep": ["loss"]}, "keep is 'loss'"),
        ({"steps": 10**12, "records": 10**12}, "history needs about"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ib.train(**{"net": NET, "X": X, "y": y} | arguments)


def test_a_users_mistake_is_named():
    class Short(Squares):
        def backward(self, weights, grad_beta):
            return super().backward(weights, grad_beta)[:1]

    with pytest.raises(ValueError, match=r"Short.backward\(\) has layers of shapes"):
        ib.train(Short(), X, y)


@pytest.mark.parametrize("records", [0, 1, 2])
@pytest.mark.parametrize("function", [ib.train, ib.flow])
def test_few_records_still_hold_the_end(function, records):
    run = function(ib.Diagonal(2), *ib.datasets.make_separable(5, 9), log_loss=-5, records=records)
    assert len(run.history["step"]) <= 2
    assert run.history["log_loss"][-1] == run.log_loss


@pytest.mark.parametrize("targets", [np.linspace(0, 1, 40), np.arange(40)])
@pytest.mark.parametrize("call", [ib.train, ib.flow, ib.compare])
def test_real_targets_are_pointed_to_their_loss(targets, call):
    examples, net = np.eye(40), ib.FullyConnected(1)
    with pytest.raises(ValueError, match='loss="squared"'):
        call(net, examples, targets)
    assert "margin" not in repr(call(net, examples, targets, loss="squared"))


def test_one_example_needs_an_axis():
    examples, labels = ib.datasets.demo()
    run = ib.train(ib.Diagonal(2), examples, labels, steps=1)
    with pytest.raises(ValueError, match=r"add an axis, as in X\[None\]"):
        run.predict(examples[0])
    assert run.predict(examples[0][None]).shape == (1,)
