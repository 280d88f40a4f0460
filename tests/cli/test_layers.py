"""Stacks of layers and the options of their training, from a shell and from a sweep file."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_equal

import ibfast as ib
from ibfast.cli import main
from ibfast.layers import Activation, Conv, Dense, Embedding, Pool

RANDOM = np.random.default_rng(0)
IMAGES, TOKENS = RANDOM.normal(size=(12, 6, 8)), RANDOM.integers(0, 5, (12, 2))
y = np.arange(12) % 3
CASES = {
    "--layers conv:2:3x5:padding=same:norm=none gelu pool:max dense:3:bias": ib.Sequential(
        Conv(2, (3, 5), padding="same", norm=None),
        Activation("gelu"),
        Pool("max"),
        Dense(3, bias=True),
    ),
    "--layers embedding:5:4 square dense:3": ib.Sequential(
        Embedding(5, 4), Activation("square"), Dense(3)
    ),
    "--net mlp --width 4 --activation tanh --outputs 3 --bias all": ib.MLP(
        2, width=4, activation="tanh", outputs=3, bias="all"
    ),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("images.npz", x=IMAGES, y=y)
    np.savez("tokens.npz", x=TOKENS, y=y)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("flags", CASES)
def test_flags_give_the_library_s_run(flags, loss, capsys):
    net, (name, X) = CASES[flags], ("images", IMAGES) if "conv" in flags else ("tokens", TOKENS)
    rates = [0, *[2] * (len(net.init(X.shape[1:])) - 1)]
    options = {"init": "he", "dtype": "float32", "reduction": "mean", "steps": 5, "loss": loss}
    words = [f"--{key}={value}" for key, value in options.items()] + ["--rates", *map(str, rates)]
    assert not main(f"train {name}.npz {flags} --step-size 1e-3 --out o".split() + words)
    run = ib.load("o/run.npz")
    assert run.net == net
    wanted = ib.train(net, X, y, optimizer=ib.GD(1e-3), rates=rates, **options)
    assert_equal(run.weights, wanted.weights)
    capsys.readouterr()
    assert not main(["predict", "o/run.npz", f"{name}.npz", "--json"])
    assert json.loads(capsys.readouterr().out)["accuracy"] == wanted.score(X, y)


def test_tangent():
    words = "train tokens.npz --net mlp --outputs 3 --tangent --init he --seed 2 --steps 3 --out o"
    assert not main(words.split())
    net = ib.MLP(2, outputs=3)
    assert ib.load("o/run.npz").net == ib.Tangent(net, net.init(2, scale="he", seed=2))


def test_settle_on_modular_sums(capsys):
    words = "settle modular:5 --hold-out 0.2 --layers embedding:5:24 square dense:5 --neuron-norm 3"
    assert not main([*words.split(), "--tol", "1e-4", "--out", "o", "--json"])
    figures, run = json.loads(capsys.readouterr().out), ib.load("o/run.npz")
    assert (figures["examples"], figures["accuracy"], figures["converged"]) == (20, 1, True)
    whole = run.score(*ib.datasets.make_modular(5))
    assert whole == pytest.approx(0.8 + 0.2 * figures["test_accuracy"])


@pytest.mark.parametrize("flags", ["--net mlp --bias --tangent", "--layers dense:9 relu dense:1"])
def test_compare_draws_any_network(flags, capsys):
    np.savez("two.npz", x=[[1, 1], [1, -1], [-1, 1], [-1, -1]], y=[1, 0, 0, 1])
    assert not main(f"compare two.npz {flags} --steps 300 --out o --json".split())
    assert json.loads(capsys.readouterr().out)["converged"]


def test_data_may_follow_bias():
    words = "train --net mlp --outputs 3 --steps 1 --out o --bias tokens.npz"
    assert not main(words.split())
    assert ib.load("o/run.npz").net.bias is True


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--layers dense", "'dense'.*'width'"),
        ("--layers sigmoid", "'sigmoid'; expected one of conv, dense"),
        ("--layers dense:3:biased=true", "'biased'"),
        ("--layers dense:1", "end with dense:3"),
        ("--layers dense:3 --width 4", "--width does not apply"),
        ("--layers dense:3 --net mlp", "--layers does not apply"),
        ("--hold-out 0.01", "splits 12 examples"),
        ("--net fc --outputs 3 --tangent", "--tangent applies"),
        ("--net sequential", "needs --layers"),
        ("--net diag", "--net fc --outputs 3"),
    ],
)
def test_mistakes(flags, message, capsys):
    assert main(f"train tokens.npz {flags}".split()) == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_sweep_file_takes_them(tmp_path):
    (tmp_path / "spec.toml").write_text(
        'task = "train"\ndata = "tokens.npz"\n'
        'grid = [{ layers = "dense:4 tanh dense:3", rates = [0, 1] }, { layers = ["dense:3"] },\n'
        '  { net = "mlp", outputs = 3, bias = "all" }, { net = "mlp", outputs = 3, bias = true }]\n'
        '[fixed]\ninit = "he"\ndtype = "float32"\nreduction = "mean"\nsteps = 5\nstep_size = 1e-4'
    )
    assert not main(["sweep", "spec.toml", "--out", "o", "--workers", "1"])
    points = [
        {"net": ib.Sequential(Dense(4), Activation("tanh"), Dense(3)), "rates": [0, 1]},
        {"net": ib.Sequential(Dense(3))},
        *({"net": ib.MLP(2, outputs=3, bias=bias)} for bias in ("all", True)),
    ]
    options = {"init": "he", "dtype": "float32", "reduction": "mean", "optimizer": ib.GD(1e-4)}
    wanted = [ib.train(X=TOKENS, y=y, steps=5, **point, **options).log_loss for point in points]
    np.testing.assert_allclose(ib.load("o")["log_loss"], wanted, 1e-5)
