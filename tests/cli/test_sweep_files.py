"""The command that runs a sweep file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import python

import ibfast as ib
from ibfast.cli import main
from ibfast.cli._batches import batching
from ibfast.cli._data import Data
from ibfast.cli._spec import parsed, read_spec

X, y = ib.datasets.make_separable(30, 6, margin=1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("specs").mkdir()
    np.savez("specs/two.npz", x=X, y=y)


def figures(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def spec(task="compare", fixed='net = "diag"', grid="depth = [1, 2], seed = [0, 1]"):
    text = f'task = "{task}"\ndata = {{ path = "two.npz", limit = 20 }}\n'
    Path("specs/s.toml").write_text(f"{text}fixed = {{ {fixed} }}\ngrid = {{ {grid} }}\n")
    return "sweep specs/s.toml --out o --workers 1"


def test_sweep_in_shards(capsys):
    assert figures(capsys, f"{spec()} --shard 1/2")["finished"] == 2
    shown = figures(capsys, f"{spec()} --shard 0/2")
    values = [ib.max_margin(X[:20], y[:20], ib.Lp(p)).value for p in (2, 2, 1, 1)]
    np.testing.assert_allclose(pd.read_parquet(shown["results"])["value"], values, rtol=1e-8)
    assert main(spec(fixed='net = "conv"').split()) == 2
    assert "a different fixed net" in capsys.readouterr().err


def test_warnings_are_counted():
    command = spec("train", "log-loss = -20", "steps = [1, 2, 10000]")
    result = python("-m", "ibfast", *command.split())
    assert result.stderr.startswith("ibfast: warning: 2 points warned; the first with Convergence")
    assert pd.read_parquet("o/results.parquet")["_warnings"].isna().tolist() == [False, False, True]


def test_training_runs_are_batched_and_keep_their_own_failures():
    grid = 'optimizer = ["gd", "sign"], step-size = [0.01, 100], seed = [0, 1]'
    command = spec("train", 'loss = "squared", steps = 50, log-loss = -99', grid)
    assert python("-m", "ibfast", *command.split()).returncode == 0
    table = pd.read_parquet("o/results.parquet")
    diverged = [False, False, True, True] + [False] * 4
    assert table["_error"].str.contains("DivergenceError", na=False).tolist() == diverged
    assert table["_warnings"].isna().tolist() == diverged
    run = ib.train(
        ib.Convolutional(2), X[:20], y[:20], loss="squared", optimizer=ib.GD(0.01), steps=50, seed=1
    )
    assert table["log_loss"][1] == pytest.approx(run.log_loss, rel=1e-12)
    assert python("-m", "ibfast", *command.split()).returncode == 0
    assert pd.read_parquet("o/results.parquet")["_seconds"][1] == table["_seconds"][1]


def test_which_points_share_a_batch():
    points = [{"step_size": 0.1}, {}, {"step_size": 0.1, "net": "fc"}, {"step_size": 1}]
    found = batching(points, {}, Data(X, y, None))
    assert [found.alone(point) for point in points] == [False, True, True, False]
    assert batching(points[1:3], {}, Data(X, y, None)) is None


def test_sweep_of_ccnn(capsys):
    shown = figures(capsys, spec("ccnn", "n-features = 32", "radius = [0.1, 3]"))
    tight, loose = pd.read_parquet(shown["results"])["objective"]
    assert loose < tight


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": "dept = [1]"}, "'dept' is unknown in grid; did you mean 'depth'?"),
        ({"task": "comapre"}, "did you mean 'compare'?"),
        ({"fixed": "records = 3"}, "'records' is unknown in fixed; it is an option of train"),
        ({"grid": 'test = ["two.npz"]'}, "it belongs in data"),
        ({"fixed": "test = 3"}, "test is 3; expected a file's name"),
        ({"fixed": 'net = "--help"'}, "net is '--help'; expected 'conv' or"),
        ({"fixed": "init = [1, 2]"}, "init has [1, 2] in place of a single value"),
        ({"fixed": "kernel-size = 2, kernel_size = 3"}, "twice"),
        ({"fixed": "classes = []"}, "expected at least one value"),
        ({"grid": "depth = [1.5]"}, "depth is 1.5; expected a whole number"),
        ({"fixed": "depth = 2"}, "both fixed and in grid"),
        ({"grid": "depth = [2, 0]"}, "depth is 0"),
        ({"grid": "depth = 2"}, "expected a list"),
        ({"grid": "depth = ["}, "s.toml"),
    ],
)
def test_a_bad_sweep_file_is_refused_before_any_work(capsys, changes, message):
    assert main(spec(**changes).split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("o").exists()


@pytest.mark.parametrize("text", ["--limit=4", "--", "-h", "--json", "-1e3", "", "a b", "@file"])
def test_text_stays_text(text):
    spec("train", f'classes = ["a", "{text}"], ignore = ["{text}"], label = "{text}"')
    found = read_spec(Path("specs/s.toml"))
    options = parsed(found.task, found.data | found.fixed)
    assert (options.classes, options.ignore, options.label) == (["a", text], [text], text)
    assert (options.limit, options.json) == (20, False)


def test_classes_that_look_like_flags(capsys):
    labels = np.where(np.arange(30) < 12, "other", np.where(y > 0, "--limit=4", "--"))
    np.savez("specs/two.npz", x=X, y=labels)
    command = spec("train", "log-loss = -1e1, tied = false", 'classes = [["--", "--limit=4"]]')
    (row,) = pd.read_parquet(figures(capsys, command)["results"]).itertuples()
    assert (list(row.classes), row.examples, row.converged) == (["--", "--limit=4"], 18, True)
