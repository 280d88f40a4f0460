"""The commands, as a user types them."""

import json

import numpy as np
import pytest
from helpers import python

import ibfast as ib
from ibfast.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = ib.datasets.make_separable(60, 16, margin=1)
    np.savez("two.npz", x=X[:40], y=y[:40])
    np.savez("more.npz", x=X[40:], y=y[40:])
    np.savez("short.npz", x=X[40:, :9], y=y[40:])
    three = np.where(np.arange(60) % 3 == 0, "other", np.where(y > 0, "yes", "no"))
    np.savez("three.npz", x_train=X[:40], y_train=three[:40], x_test=X[40:], y_test=three[40:])
    (tmp_path / "text.npz").write_text("not an archive")


def figures(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def test_demo(tmp_path):
    result = python("-m", "ibfast", "demo", "--out", "shown")
    assert (result.returncode, result.stderr) == (0, "")
    rows = [line.split() for line in result.stdout.splitlines() if ib.info()["simd"] in line]
    dense, two, three, four = (int(row[-2]) for row in rows)
    assert dense > 5 * two > 10 * max(three, four)
    assert all(float(row[-3].rstrip("%")) > 85 for row in rows)
    assert result.stdout.count("  Shown: ") == 5
    assert (tmp_path / "shown" / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_compare(capsys):
    shown = figures(capsys, "compare two.npz --net diag --depth 2 --out o")
    expected = ib.max_margin(*ib.datasets.load("two.npz"), ib.Lp(1)).value
    assert shown["value"] == pytest.approx(expected, rel=1e-9)
    assert (shown["examples"], shown["converged"]) == (40, True)
    assert max(shown["margin_gap"], shown["residual"], shown["distance"] / 100) < 1e-6
    assert ib.load(shown["comparison"]).distance == shown["distance"]
    assert main(["compare", "two.npz"]) == 0
    assert "Shown: the predictor has the least FourierLp(1)" in capsys.readouterr().out


def test_compare_answers_for_overlapping_classes(capsys):
    np.savez("mixed.npz", x=[[1.0], [3.0]], y=[0, 1])
    shown = figures(capsys, "compare mixed.npz")
    # exp(b) + exp(-3 b) is least at b = log(3) / 4.
    assert (shown["separable"], shown["least_loss"]) == (0, pytest.approx(3**0.25 + 3**-0.75))


@pytest.mark.parametrize("net", ["conv", "fc", "diag"])
def test_train_matches_the_library(capsys, net):
    shown = figures(capsys, f"train two.npz --net {net} --depth 3 --steps 3e2 --seed 4 --out o")
    run = ib.load(shown["run"])
    again = ib.train(run.net, *ib.datasets.load("two.npz"), steps=300, seed=4)
    assert (shown["examples"], shown["accuracy"], shown["test_accuracy"]) == (40, 1, None)
    assert shown["log_loss"] == run.log_loss == again.log_loss


def test_data_options(capsys):
    shown = figures(
        capsys, "train three.npz --net fc --classes no yes --limit 20 --image-shape 4 4"
    )
    assert shown["examples"] == 20
    assert shown["test_accuracy"] > 0.8
    assert figures(capsys, "train two.npz --net fc --test more.npz")["test_accuracy"] > 0.8


@pytest.mark.parametrize(
    ("words", "net", "optimizer"),
    [
        (
            "--kernel-size 3 --channels 2 --padding zeros "
            "--step-size 0.01 --momentum 0.5 --batch-size 8",
            ib.Convolutional(kernel_size=3, channels=2, padding="zeros"),
            ib.GD(0.01, momentum=0.5, batch_size=8),
        ),
        (
            "--net diag --tied --optimizer sign --step-size 0.01",
            ib.Diagonal(tied=True),
            ib.Steepest(np.inf, 0.01),
        ),
        (
            "--net fc --width 3 --outputs 2 --optimizer adam --step-size 0.01 --eps 0",
            ib.FullyConnected(width=3, outputs=2),
            ib.Adam(0.01, eps=0),
        ),
    ],
)
def test_architectures_and_optimisers(capsys, words, net, optimizer):
    shown = figures(capsys, f"train two.npz --steps 50 --out o {words}")
    run = ib.train(net, *ib.datasets.load("two.npz"), optimizer=optimizer, steps=50)
    assert shown["log_loss"] == run.log_loss
    assert figures(capsys, "predict o/run.npz two.npz")["accuracy"] == shown["accuracy"]


def test_colour_images_and_real_targets(capsys):
    X = np.random.default_rng(0).standard_normal((20, 4, 5, 3))
    np.savez(
        "real.npz", x_train=X[:10], y_train=X[:10, 0, 0, 0], x_test=X[10:], y_test=X[10:, 0, 0, 0]
    )
    shown = figures(capsys, "compare real.npz --loss squared --channel-axis -1 --out o")
    assert shown["converged"]
    assert shown["error"] < 1e-6 < shown["test_error"]
    assert figures(capsys, "predict o/comparison.npz real.npz")["test_error"] == shown["test_error"]


@pytest.mark.parametrize(
    "classes", [("-ve", "+ve"), ("-high", "-low"), ("-", "-1e3x"), ("-a=b", "-")]
)
def test_values_may_begin_with_a_dash(capsys, classes):
    X, y = ib.datasets.load("two.npz")
    labels = np.where(np.arange(40) < 10, "other", np.where(y > 0, *classes))
    np.savez("-signs.npz", x=X, y=labels)
    words = f"--classes {' '.join(classes)} --log-loss -1e1"
    shown = figures(capsys, f"train -signs.npz --net fc {words} --out -o")
    assert shown["examples"] == 30
    assert -100 < shown["log_loss"] <= -10
    assert set(ib.load("-o/run.npz").classes) == set(classes)


def test_short_help(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["train", "two.npz", "--classes", "a", "-h"])
    assert "--classes" in capsys.readouterr().out


def test_info(capsys):
    assert figures(capsys, "info") == ib.info()


def test_a_missed_level_is_one_warning():
    result = python("-m", "ibfast", "train", "two.npz", "--steps", 2, "--log-loss", -99)
    assert result.returncode == 0
    assert result.stderr.startswith("ibfast: warning: the log loss")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "required"),
        ("train missing.npz", 2, "missing.npz: No such file"),
        ("train text.npz", 2, "not an .npz file"),
        ("train three.npz", 2, "('no', 'other', 'yes'); give --outputs 3, or else pick two"),
        ("train two.npz -depth 3", 2, "unrecognized arguments: -depth 3"),
        ("train two.npz --depth 0", 2, "depth is 0"),
        ("train two.npz --steps many", 2, "--steps"),
        ("train two.npz --net fc --channels 2", 2, "--channels does not apply to --net fc"),
        ("train two.npz --optimizer adam", 2, "needs --step-size"),
        ("train two.npz --net rnn", 2, "invalid choice"),
        ("train two.npz --limit 0", 2, "--limit is 0"),
        ("train two.npz --test short.npz", 2, "have shape (9,); expected (16,)"),
        ("train two.npz --test three.npz", 2, "expected -1, 1"),
        ("train two.npz --out two.npz", 2, "two.npz: File exists"),
        ("train two.npz --step-size 50", 1, "diverged at step"),
    ],
)
def test_failure_is_one_line(capsys, command, status, message):
    assert main(command.split()) == status
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
