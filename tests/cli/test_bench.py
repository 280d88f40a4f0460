"""`ibfast bench` with few peers, and the check of their answers. No time is judged."""

import builtins
import json
import os
import re

import pandas as pd
import pytest

from ibfast._bench import Workload
from ibfast.cli import main

PEERS = ("torch", "jax", "ducc0", "pyfftw", "cvxpy", "blackjax")


@pytest.fixture(autouse=True)
def no_extras(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def without_peers(name, *rest, usual=builtins.__import__, **options):
        if name in PEERS:
            raise ModuleNotFoundError(name=name)
        return usual(name, *rest, **options)

    monkeypatch.setattr(builtins, "__import__", without_peers)


@pytest.mark.parametrize(
    ("words", "peers", "missing"),
    [
        (
            "conv --shape 3 20 --taps 4 --dtype float32",
            ["scipy.fft", "scipy.fft", "(oa|fft)convolve|lfilter"],
            "ducc0, jax, pyfftw, torch",
        ),
        (
            "solve langevin --shape 30 10",
            ["liblinear", "HiGHS", "NumPy", "NumPy"],
            "blackjax, cvxpy",
        ),
    ],
)
def test_it_races_what_is_installed(words, peers, missing, capsys, tmp_path):
    before = os.getenv("IBFAST_NUM_THREADS"), os.sched_getaffinity(0)
    assert main(["bench", *words.split(), "--out", "o", "--json"]) == 0
    assert before == (os.getenv("IBFAST_NUM_THREADS"), os.sched_getaffinity(0))
    figures, table = json.loads(capsys.readouterr().out), pd.read_csv("o/bench.csv")
    assert missing in figures["missing"]
    assert all(re.match(*pair) for pair in zip(peers, table["peer"], strict=True))
    assert table["work"].tolist() == [race["work"] for race in figures["races"]]
    assert table["work"].str.contains("3 x 20, float32, 4 taps|30 x 10").all()
    ratios = table["peer_seconds"] / table["seconds"]
    assert table["ratio"].tolist() == pytest.approx(ratios.tolist(), 2e-3)
    assert (tmp_path / "o/bench.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fft", "expected 'conv'"),
        ("solve --taps 3", "no race of solve takes --taps"),
        ("conv --shape 64", "a count and then"),
        ("conv --shape 4 8 --taps 9", "at most"),
        ("conv --shape 1e9 1e9", "GB"),
    ],
)
def test_mistakes(words, message, capsys):
    assert main(["bench", *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_peer_with_another_answer_does_not_race():
    peers = {"wrong": lambda: int, "right": lambda: lambda: sum(range(999)) // 498_501}
    with pytest.warns(UserWarning, match="wrong is left out"):
        assert Workload("", "", lambda: 1, peers, int.__eq__).race(set()).peer == "right"
