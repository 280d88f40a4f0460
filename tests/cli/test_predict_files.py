"""Predictions on the files that users have, and the file that comes out."""

import csv
import dataclasses
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import dump_svmlight_file

import ibfast as ib
from ibfast.cli import main

X, y = ib.datasets.make_separable(30, 6, margin=1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr()

    return run


def predictions(shown):
    return dict(np.loadtxt(io.StringIO(shown.out), int, delimiter=",", skiprows=1).tolist())


def test_split(run):
    np.savez("both.npz", x_train=X, y_train=y, x_test=-X[:7], y_test=-y[:7])
    run("train both.npz --net fc --out o")
    assert predictions(run("predict o/run.npz both.npz --split test")) == dict(enumerate(-y[:7]))
    shown = json.loads(run("predict o/run.npz both.npz --split test --json").out)
    assert (shown["examples"], shown["accuracy"]) == (7, 1)
    np.savez("one.npz", x=X, y=y)
    assert main(["predict", "o/run.npz", "one.npz", "--split", "test"]) == 2


@pytest.mark.filterwarnings("default:.*dropped")
def test_examples_keep_their_numbers_when_others_are_dropped(run):
    ib.train(ib.FullyConnected(1), X, y).save("run.npz")
    rows = [",".join(map(str, row)) + ",?\n" for row in X[:4]]
    Path("new.csv").write_text(
        "".join(["a,b,c,d,e,f,label\n", rows[0], "1,?,1,1,1,1,?\n", rows[2]])
    )
    shown = run("predict run.npz new.csv --missing drop")
    assert predictions(shown) == {0: y[0], 2: y[2]}
    assert "dropped 1 of 3 rows" in shown.err


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_sparse_file_may_omit_its_first_and_last_features(run, zero_based):
    middle = X * [0, 1, 1, 1, 1, 0]
    dump_svmlight_file(X, y, "training", zero_based=zero_based)
    dump_svmlight_file(middle, y, "other", zero_based=zero_based)
    shown = json.loads(run("train training --test other --net fc --out o --json").out)
    expected = ib.load("o/run.npz").predict(middle)
    assert shown["test_accuracy"] == np.mean(expected == y)
    assert predictions(run("predict o/run.npz other")) == dict(enumerate(expected))


def test_a_folder_of_images_without_labels(run):
    images = np.uint8(255 * np.eye(4).reshape(4, 2, 2))
    for at, image in enumerate(images):
        for folder in (Path(f"set/train/{at % 2}"), Path("set/test")):
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{at}.png")
    run("train set --net fc --out o")
    assert predictions(run("predict o/run.npz set --split test")) == {0: 0, 1: 1, 2: 0, 3: 1}


@pytest.mark.parametrize(
    "label", ["x;=1+1;y", "x\t@A1", "x\n+1", 'x;"=1', "x; -1", "x,=1", "=1;=2"]
)
def test_no_cell_is_a_formula_whatever_separates_them(run, label):
    ib.train(ib.FullyConnected(1), X, np.where(y > 0, label, "a-b; c")).save("run.npz")
    np.save("x.npy", X)
    text = run("predict run.npz x.npy").out
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    labels = {row["prediction"].replace("'", "") for row in csv.DictReader(io.StringIO(text))}
    assert labels == {label, "a-b; c"}


def test_a_run_s_feature_names_order_a_table_s_columns(run):
    trained = ib.train(ib.FullyConnected(1), X, y)
    dataclasses.replace(trained, feature_names=list("abcdef")).save("run.npz")
    np.savetxt("new.csv", X[:, ::-1], delimiter=",", header="f,e,d,c,b,a", comments="")
    assert predictions(run("predict run.npz new.csv")) == dict(enumerate(y))


def test_images_with_a_table_of_labels(run):
    Path("set").mkdir()
    for at in range(12):
        Image.fromarray(np.uint8([[255 * (at % 2), 255 * (1 - at % 2)]])).save(f"set/{at}.png")
    Path("y.csv").write_text("file,label\n" + "".join(f"{at}.png,{at % 2}\n" for at in range(12)))
    run("train set --labels y.csv --net fc --out o")
    assert ib.load("o/run.npz").predict([[[255, 0]], [[0, 255]]]).tolist() == [1, 0]


def test_places_in_a_matrix_are_no_serial_numbers(run):
    rows = "".join(f"{at},{at % 3},{at % 5}\n" for at in range(12))
    Path("ratings.csv").write_text("user_id,item_id,label\n" + rows)
    run("train ratings.csv --entries 12 3 --net matrix --loss squared --steps 5")
