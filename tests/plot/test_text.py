"""Users' text is drawn as it is, and their columns go by name."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import ibfast as ib
from ibfast.cli import main
from ibfast.training import _history

TEXTS = ["$", "$$", "$0-$50", "_neg", r"\$a", "_nolegend_"]
POINTS = np.random.default_rng(0).normal(size=(12, 2))


def drawn(ax):
    """An SVG file holds plain text whole, and typeset text in pieces."""
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.StringIO(), format="svg")
    return [text for text in TEXTS if f">{text}</text>" in file.getvalue()]


def test_classes():
    run = ib.train(ib.FullyConnected(1, outputs=6), POINTS, 2 * TEXTS, steps=5)
    assert drawn(ib.plot.boundary(run, POINTS, 2 * TEXTS, ax=Figure().subplots())) == TEXTS


def test_columns_are_matched_and_label_the_axes():
    X, y = pd.DataFrame(POINTS, columns=TEXTS[1:3]), POINTS[:, 0] > 0
    run = ib.train(ib.FullyConnected(1), X, y, steps=5)
    ax = ib.plot.boundary(run, X.iloc[:, ::-1], y, ax=Figure().subplots())
    assert (drawn(ax), ax.get_xlabel()) == (TEXTS[1:3], "$$")
    (first_class,) = (one for one in ax.collections if one.get_label() == "False")
    assert_array_equal(first_class.get_offsets(), POINTS[~y])


@pytest.mark.parametrize("shape", [(8,), (4, 4)])
def test_spectra(shape):
    ax = Figure().subplots()
    ax.plot([0, 1], label=r"$\beta$")
    ax.plot([0, 1], label="_hidden")
    for text in [*TEXTS[1:], TEXTS[0]]:
        ib.plot.spectrum(np.ones(shape), label=text, ax=ax)
    assert drawn(ax) == TEXTS
    own = {text.get_text(): text.get_parse_math() for text in ax.get_legend().get_texts()}
    assert own[r"$\beta$"]
    assert "_hidden" not in own


@pytest.mark.parametrize("command", ["train --steps 5 --net fc", "compare --net fc", "ccnn"])
def test_the_command_line(command, tmp_path):
    X = pd.DataFrame(POINTS, columns=["$a$$", "_b"])
    X.assign(label=np.where(POINTS[:, 0] > 0, "$", "$$")).to_csv(tmp_path / "$$.csv", index=False)
    assert main([*command.split(), str(tmp_path / "$$.csv"), "--out", str(tmp_path)]) == 0
    assert len(list(tmp_path.glob("*.png"))) == 1
    model = ib.load(next(tmp_path.glob("*.npz")))
    scores = getattr(model, "run", model).decision_function
    np.testing.assert_allclose(scores(X.iloc[:, ::-1]), scores(POINTS))


def test_a_history_without_directions_shows_its_end(monkeypatch):
    monkeypatch.setattr(_history, "_MOST_UNASKED", 0)
    net, (X, y) = ib.MatrixFactorization(), ib.entries([[1, 2], [2, np.nan]])
    run = ib.train(net, X, y, loss="squared", steps=20)
    lines = ib.plot.singular_values(run, ax=Figure().subplots()).lines
    assert_array_equal([line.get_ydata()[0] for line in lines], np.linalg.svdvals(run.direction))
    ax = ib.plot.convergence(ib.compare(net, X, y, run=run), ax=Figure().subplots())
    assert len(ax.lines[0].get_xdata()) == 1
