"""Intercepts, the hinge loss, label noise and test curves, from a shell and from a sweep file."""

import json

import numpy as np
import pandas as pd
import pytest

import ibfast as ib
from ibfast.cli import main

X, y = ib.datasets.make_separable(60, 8)
X += 3
WORDS = "--intercept --loss hinge --label-noise 0.1 --step-size 0.001 --steps 300 --sharpness"


@pytest.fixture
def data(tmp_path):
    np.savez(tmp_path / "data.npz", X_train=X[:40], y_train=y[:40], X_test=X[40:], y_test=y[40:])
    return str(tmp_path / "data.npz")


@pytest.fixture(scope="module")
def wanted():
    options = {"loss": "hinge", "label_noise": 0.1, "optimizer": ib.GD(0.001), "steps": 300}
    net, watching = ib.Convolutional(intercept=True), {"keep": "sharpness", "records": 7}
    return ib.train(net, X[:40], y[:40], test=(X[40:], y[40:]), **options, **watching)


def test_flags_give_the_librarys_run(data, wanted, tmp_path, capsys):
    main(["train", data, *WORDS.split(), "--records", "7", "--out", str(tmp_path), "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["fitted_intercept"], figures["log_loss"]) == (wanted.intercept, wanted.log_loss)
    assert figures["sharpness"] == pytest.approx(wanted.history["sharpness"][-1])
    for name, column in pd.read_csv(figures["history"]).items():
        np.testing.assert_allclose(column, wanted.history[name], 1e-12)
    assert column.name == "sharpness"
    assert ib.load(figures["run"]).history["test_error"][-1] == pytest.approx(
        1 - figures["test_accuracy"]
    )
    main(["predict", figures["run"], data, "--json"])
    assert json.loads(capsys.readouterr().out)["accuracy"] == wanted.score(X[:40], y[:40])


def test_a_sweep_file_takes_them(data, wanted, tmp_path):
    (tmp_path / "spec.toml").write_text(
        'task = "train"\ndata = "data.npz"\n'
        '[fixed]\nloss = "hinge"\nlabel_noise = 0.1\nstep_size = 0.001\nsteps = 300\n'
        "[grid]\nintercept = [true, false]\n"
    )
    main(["sweep", str(tmp_path / "spec.toml"), "--out", str(tmp_path / "out"), "--workers", "1"])
    table = pd.read_parquet(tmp_path / "out" / "results.parquet")
    assert list(table["log_loss"] == wanted.log_loss) == [True, False]
    assert list(table["intercept"]) == [True, False]


def test_a_class_that_only_the_test_split_has_costs_only_the_curves(tmp_path):
    labels = np.repeat([0, 1, 2], 20)
    np.savez(tmp_path / "data.npz", X_train=X, y_train=labels, X_test=X, y_test=labels)
    main(
        [
            "train",
            str(tmp_path / "data.npz"),
            "--limit",
            "40",
            "--outputs",
            "2",
            "--out",
            str(tmp_path),
        ]
    )
    assert "test_loss" not in ib.load(tmp_path / "run.npz").history


@pytest.mark.parametrize(
    ("words", "message"),
    [("train --label-noise 0.1", "needs --step-size"), ("compare --loss hinge", "invalid choice")],
)
def test_bad_flags(data, words, message, capsys):
    command, *flags = words.split()
    assert main([command, data, *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "compare --net mlp --width 20 --bias --steps 3000",
        "train --net mlp --depth 3 --activation leaky_relu --steps 300",
        "train --net convnet --channels 16 --pool max --pool-size 1 --steps 300",
        "compare --net convnet --channels 16 --steps 300",
    ],
)
def test_networks_with_an_activation(tmp_path, capsys, command):
    data, (task, *flags) = tmp_path / "xor.csv", command.split()
    data.write_text("a,b,label\n1,1,x\n1,-1,y\n-1,1,y\n-1,-1,x\n")
    assert main([task, str(data), *flags, "--out", str(tmp_path), "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert shown["accuracy"] == 1
    assert main(["predict", shown.get("run") or shown["comparison"], str(data), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1
