"""The commands that work on a saved model or on a sweep file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import python

import ibfast as ib
from ibfast.cli import main

X, y = ib.datasets.make_separable(30, 6, margin=1)
FRAME = pd.DataFrame(X, columns=list("abcdef"))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(kind=np.where(y > 0, "=1+1", "-minus")).to_csv("table.csv")
    Path("specs").mkdir()
    np.savez("specs/two.npz", x=X, y=y)


def figures(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("task", "saved"), [("compare", "comparison"), ("train", "run")])
def test_predict_matches_columns_by_name_and_writes_inert_text(capsys, task, saved):
    model = figures(capsys, f"{task} table.csv --label kind --net fc --out o")[saved]
    assert figures(capsys, f"predict {model} table.csv")["accuracy"] == 1
    FRAME[list("fedcba")].rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",")
    shown = figures(capsys, f"predict {model} new.csv --out p")
    assert (shown["examples"], shown["accuracy"]) == (30, None)
    written = pd.read_csv(shown["predictions"])["prediction"]
    assert written.tolist() == np.where(y > 0, "'=1+1", "'-minus").tolist()
    FRAME.drop(columns="c").to_csv("new.csv")
    assert main(["predict", model, "new.csv"]) == 2
    assert "lacks the training data's columns 'c'" in capsys.readouterr().err


def test_ccnn_then_predict(capsys):
    images, labels = ib.datasets.demo()
    np.savez("images.npz", x=images.reshape(-1, 784), y=labels)
    np.save("bare.npy", images)
    options = "--image-shape 28 28 --layers 2 --n-features 32 64 --out o"
    shown = figures(capsys, f"ccnn images.npz {options}")
    model = ib.ccnn.CCNNClassifier(2, n_features=[32, 64], random_state=0).fit(images, labels)
    assert (shown["objective"], shown["converged"]) == (model.layers_[1].objective, True)
    assert main(["predict", shown["model"], "bare.npy"]) == 0
    rows = capsys.readouterr().out.splitlines()[1:]
    assert [row.split(",")[1].strip('"') for row in rows] == list(map(str, model.predict(images)))


def test_predictions_are_utf_8_in_any_locale():
    ib.train(ib.FullyConnected(1), X, np.where(y > 0, "茶", "café")).save("run.npz")
    shown = python("-m", "ibfast", "predict", "run.npz", "specs/two.npz", PYTHONIOENCODING="ascii")
    assert shown.stdout.count("茶") == (y > 0).sum(), shown.stderr
