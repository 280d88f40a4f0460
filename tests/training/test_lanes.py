"""Stacks of layers in lanes, against `train`. test_targets.py repeats this on each SIMD target."""

import warnings

import numpy as np
import pytest
from helpers import assert_same_run, flat
from numpy.testing import assert_allclose

import ibfast as ib
from ibfast.layers import Activation, Dense, Embedding
from ibfast.training import fits_lanes

RULES = [
    lambda size, **more: ib.GD(size, **more),
    lambda size, **more: ib.GD(size, momentum=0.5 + size, weight_decay=10 * size, **more),
    lambda size, **more: ib.Adam(size, betas=(0.8 + size, 0.99), eps=1e-3, **more),
    lambda size, **more: ib.AdamW(size, weight_decay=100 * size, eps=1e-3, **more),
    lambda size, **more: ib.Mirror(ib.Hyperbolic(0.5 + size), size, **more),
    lambda size, **more: ib.Steepest(np.inf, size, momentum=0.5, **more),
]


def random_sweep(seed):
    """The arguments of `train` for each of some runs that can share lanes."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    outputs, count, size = pick(1, 1, 3), pick(5, 37, 70), pick(2, 9, 21)
    first = pick(Dense(7, bias=True), Dense(16), Embedding(4, 5))
    hidden = pick([], [Dense(6, bias=True), Activation("gelu")])
    net = ib.Sequential(first, Activation(pick("tanh", "relu")), *hidden, Dense(outputs))

    def data():
        shape = count, size
        X = (
            random.integers(0, 4, shape)
            if isinstance(first, Embedding)
            else random.normal(size=shape)
        )
        return X, random.permutation(count) % max(outputs, 2)

    shared = {
        "loss": pick("exponential", "logistic", "hinge", "squared"),
        "label_noise": pick(0, 0, 0.1),
        "reduction": pick("sum", "mean"),
        "sample_weight": pick(None, random.uniform(0.5, 2, count)),
        "records": [7, 8],
        "keep": "weights",
    }
    rule, batch, own_data, with_rates = RULES[seed % 6], pick(None, 4), *(random.random(2) < 0.5)
    if rule is RULES[-1] and shared["loss"] == "hinge":
        # With equal weights a gradient can cancel exactly, and sign descent follows its rounding.
        shared["sample_weight"] = np.linspace(0.5, 2, count) ** np.pi
    (X, y), test, points = data(), data(), []
    for run in range(19):
        (X, y), test = (data(), data()) if own_data else ((X, y), test)
        rates = random.uniform(0.5, 2, len(net.init(size))) if with_rates else None
        own = {"seed": run, "init": pick(0.2, 0.3), "steps": pick(0, 12, 20), "rates": rates}
        optimizer = rule(random.uniform(5e-4, 1e-3), batch_size=batch)
        points.append(
            shared | own | {"net": net, "X": X, "y": y, "test": test, "optimizer": optimizer}
        )
    return points


@pytest.mark.parametrize("seed", range(36))
def test_runs_in_lanes_are_those_of_train(seed):
    points = random_sweep(seed)
    first = dict(points[0])
    assert fits_lanes(first.pop("net"), first.pop("X"), first.pop("y"), first)
    for run, point in zip(ib.train_many(None, None, None, points), points, strict=True):
        alone = ib.train(**point)
        assert run.history.keys() == alone.history.keys()
        for key, values in alone.history.items():
            assert_allclose(run.history[key], values, rtol=1e-8, atol=1e-10, err_msg=key)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("seed", range(12))
def test_bits_depend_on_no_other_run_and_on_no_pause(seed, dtype):
    points = [point | {"steps": 20, "records": [8]} for point in random_sweep(seed)]
    runs = ib.train_many(None, None, None, points, dtype=dtype, threads=2)
    (alone,) = ib.train_many(None, None, None, points[13:14], dtype=dtype)
    assert_same_run(alone, runs[13])
    halves = ib.train_many(None, None, None, [p | {"steps": 8} for p in points], dtype=dtype)
    rest = [p | {"steps": 12, "init": half} for p, half in zip(points, halves, strict=True)]
    for run, again in zip(
        runs[::-1], ib.train_many(None, None, None, rest[::-1], dtype=dtype), strict=True
    ):
        assert_same_run(run, again)
    if seed % 6 < 2:  # other rules magnify the rounding of small gradients
        wanted = flat(ib.train(**points[0]).weights)
        assert_allclose(flat(runs[0].weights), wanted, atol=1e-5)
        assert runs[0].weights[0].dtype == dtype


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_layers_wide_enough_to_be_packed(dtype, tolerance):
    (X, y), net = ib.datasets.make_separable(70, 37), ib.MLP(3, width=(47, 41), activation="tanh")
    options = {"optimizer": ib.GD(0.01, normalized=True), "steps": 5, "init": "he", "dtype": dtype}
    assert fits_lanes(net, X, y, options)
    for seed, run in enumerate(ib.train_many(net, X, y, {"seed": range(3)}, **options)):
        wanted = ib.train(net, X, y, seed=seed, **options).weights
        assert_allclose(flat(run.weights), flat(wanted), atol=tolerance, rtol=0)


@pytest.mark.parametrize("rule", RULES)
def test_rounding_within_the_step_gives_the_bits_of_rounding_after_it(rule):
    """With `rates`, the weights are rounded in a pass of their own."""
    (X, y), net = ib.datasets.make_separable(20, 5), ib.MLP(2, width=7)
    options = {"optimizer": rule(0.01), "steps": 9, "dtype": "float32"}
    within, after = ib.train_many(net, X, y, {"rates": [None, (1, 1)]}, **options)
    assert flat(within.weights).tolist() == flat(after.weights).tolist()


@pytest.mark.parametrize("batch_size", [None, 8])
def test_each_run_stops_by_itself(batch_size):
    X, y = ib.datasets.make_separable(16, 3, margin=1)
    net, sizes = ib.MLP(2, width=8, activation="square"), np.geomspace(1e-3, 3, 40)
    points = [{"optimizer": ib.GD(size, batch_size=batch_size)} for size in sizes]
    options = {"loss": "squared", "log_loss": 2.05, "steps": 30}
    with pytest.warns(ib.ConvergenceWarning):
        runs = ib.train_many(net, X, y, points, **options)
    assert {run.stop_reason for run in runs} == {"steps", "log_loss", "diverged"}
    for run, point in zip(runs, points, strict=True):
        with warnings.catch_warnings(action="ignore"):
            try:
                alone = ib.train(net, X, y, **point, **options)
            except ib.DivergenceError as error:
                alone = error.partial
        assert (run.stop_reason, run.steps) == (alone.stop_reason, alone.steps)
        assert run.log_loss == pytest.approx(alone.log_loss, rel=1e-6)


def test_points_may_hold_networks_of_any_kind():
    X, y = ib.datasets.make_separable(12, 6)
    nets = [
        ib.MLP(2, width=5),
        ib.Diagonal(2),
        ib.MLP(2, width=5),
        ib.ConvNet(),
        ib.MLP(2, width=90),
    ]
    options = {"optimizer": ib.GD(1e-4), "steps": 10, "init": "he", "loss": "logistic"}
    runs = ib.train_many(None, X, y, {"net": nets, "seed": [1, 2]}, **options)
    for run, net, seed in zip(runs, np.repeat(nets, 2), [1, 2] * 5, strict=True):
        assert run.net is net
        assert_allclose(flat(run.weights), flat(ib.train(net, X, y, seed=seed, **options).weights))
    with pytest.raises(TypeError, match="net is None"):
        ib.train_many(None, X, y, [{"seed": 1}])
