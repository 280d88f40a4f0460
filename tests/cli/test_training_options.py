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


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        (
            "muon --no-nesterov --schedule sqrt",
            ib.Muon(lambda t: 0.01 / (t + 1) ** 0.5, nesterov=False),
        ),
        ("spectral --norm 3 --momentum 0.5", ib.Steepest(ib.Schatten(3), 0.01, momentum=0.5)),
        ("adamw --weight-decay 1", ib.AdamW(0.01, weight_decay=1)),
        ("mirror --alpha 0.1", ib.Mirror(ib.Hyperbolic(0.1), 0.01)),
        ("mirror --norm 1.5 --normalized", ib.Mirror(ib.Lp(1.5), 0.01, normalized=True)),
        ("sam --radius 0.01 --normalized", ib.SAM(0.01, 0.01, normalized=True)),
    ],
)
@pytest.mark.parametrize("task", ["train", "compare"])
def test_optimisers(tmp_path, capsys, task, flags, rule):
    np.savez(tmp_path / "data.npz", X=X - 3, y=y)
    words = "--net group --group cyclic:2,dihedral:2 --steps 9 --step-size 0.01 --json"
    words += f" --optimizer {flags}"
    assert main([task, str(tmp_path / "data.npz"), *words.split()]) == 0
    net = ib.GroupConvolutional(ib.groups.product(ib.groups.cyclic(2), ib.groups.dihedral(2)))
    run = ib.train(net, X - 3, y, optimizer=rule, steps=9)
    assert json.loads(capsys.readouterr().out)["log_loss"] == pytest.approx(run.log_loss)


@pytest.mark.parametrize("group", ["symmetric:7", "symmetric:99999", "cyclic:4,dihedral:9999"])
def test_a_group_of_another_order_is_never_built(group, data, capsys, monkeypatch):
    for name in ib.groups.__all__:
        monkeypatch.delattr(ib.groups, name)
    assert main(["train", data, "--net", "group", "--group", group]) == 2
    assert "elements, but the examples have shape (8,)" in capsys.readouterr().err


def test_a_ccnn_takes_the_axis_of_channels(tmp_path, capsys):
    np.savez(data := tmp_path / "data.npz", X=np.resize(X, (20, 3, 6, 6)), y=y[:20])
    words = ["ccnn", str(data), "--n-features", "32", "--quick"]
    assert main(words) == 2
    assert "--channel-axis" in capsys.readouterr().err
    assert main([*words, "--channel-axis", "1"]) == 0


def test_completion_from_a_table(tmp_path, capsys):
    known, wanted = tmp_path / "known.csv", tmp_path / "wanted.csv"
    known.write_text("i,j,value\n0,0,1.5\n0,1,3\n1,0,3\n")
    wanted.write_text("i,j\n1,1\n")
    words = f"compare {known} --label value --entries 2 2 --net matrix --depth 3"
    words += " --loss squared --init 0.03"
    assert main([*words.split(), "--out", str(tmp_path)]) == 0
    assert "and rank 1" in capsys.readouterr().out
    assert main(f"predict {tmp_path / 'comparison.npz'} {wanted} --entries 2 2".split()) == 0
    assert float(capsys.readouterr().out.split(",")[-1]) == pytest.approx(6, abs=0.1)
    assert main(words.replace("2 2", "1 2").split()) == 2
    assert "counted from 0, of a 1 x 2 matrix" in capsys.readouterr().err


def test_flags_give_the_librarys_ccnn(tmp_path, capsys):
    images, labels = np.random.default_rng(0).integers(256, size=(30, 9, 9, 3)), np.arange(30) % 3
    np.savez(tmp_path / "images.npz", x=images, y=labels)
    words = "--layers 2 --n-features 32 --regions 2 --mirror --quick --no-skip --json"
    main(["ccnn", str(tmp_path / "images.npz"), *words.split()])
    figures = json.loads(capsys.readouterr().out)
    settings = {"n_features": 32, "regions": 2, "mirror": True, "quick": True, "skip": False}
    layer = ib.ccnn.CCNNClassifier(2, random_state=0, **settings).fit(images, labels).layers_[-1]
    assert (figures["objective"], figures["duality_gap"]) == (layer.objective, layer.duality_gap)


def test_real_targets_are_pointed_to_their_loss(tmp_path, capsys):
    np.savez(tmp_path / "real.npz", x=X, y=X[:, 0])
    command = ["train", str(tmp_path / "real.npz"), "--steps", "5"]
    assert main(command) == 2
    assert "--loss squared" in capsys.readouterr().err
    main([*command, "--loss", "squared", "--json"])
    assert json.loads(capsys.readouterr().out)["steps"] == 5
