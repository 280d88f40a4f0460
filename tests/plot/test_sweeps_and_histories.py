"""Figures of many runs, and the legends and ticks of all figures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_equal

import ibfast as ib

SIZES, KINDS = [1e-3, 1e-2, 1e-1], ["$b$", "_a"]
VALUES = np.random.default_rng(0).uniform(1, 2, (3, 2, 5))
TABLE = pd.DataFrame(
    {"value": VALUES.ravel()},
    pd.MultiIndex.from_product([SIZES, KINDS, range(5)], names=["size", "kind", "seed"]),
).reset_index()
X, y = ib.datasets.make_separable(12, 2)


def new():
    return Figure(layout="constrained").subplots()


def test_medians_and_quartiles_over_the_other_settings():
    failed = pd.DataFrame({"size": [1e-2], "kind": "_a", "seed": 9})
    ax = ib.plot.sweep(pd.concat([TABLE, failed])[::-1], "size", "value", ax=new())
    low, middle, high = np.quantile(VALUES, [0.25, 0.5, 0.75], axis=(1, 2))
    assert_allclose(ax.lines[0].get_data(), [SIZES, middle])
    assert_allclose(
        np.unique(ax.collections[0].get_paths()[0].vertices[:, 1]), sorted([*low, *high])
    )
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")


def test_settings_that_are_words_and_results_that_are_truths():
    ax = ib.plot.sweep(TABLE.assign(good=TABLE["value"] > 1.5), "kind", "good", ax=new())
    assert_allclose(ax.lines[0].get_ydata(), (VALUES > 1.5).mean(axis=(0, 2)))
    assert [(t.get_text(), t.get_parse_math()) for t in ax.get_xticklabels()] == [
        (kind, False) for kind in KINDS
    ]


def test_heat_map():
    ax = ib.plot.sweep(TABLE[5:], "size", "kind", color="value", ax=new())
    expected = np.median(VALUES, axis=2).T[::-1]  # _a now comes first
    expected[1, 0] = np.nan
    assert_allclose(ax.images[0].get_array().filled(np.nan), expected)
    assert [text.get_text() for text in ax.get_yticklabels()] == KINDS[::-1]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["0.001", "0.01", "0.1"]


@pytest.mark.parametrize(("name", "message"), [("vlaue", "'value'"), ("kind", "single numbers")])
def test_what_cannot_be_drawn(name, message):
    with pytest.raises(ValueError, match=message):
        ib.plot.sweep(TABLE, "size", name, ax=new())


def test_histories():
    options = {"test": (X, -y), "steps": 30}
    runs = [ib.train(ib.Diagonal(2), X, y, optimizer=ib.GD(size), **options) for size in SIZES[:2]]
    ax = ib.plot.history(pd.Series([*runs, None]), ax=new())
    assert_equal(ax.lines[1].get_data(), (runs[1].history["step"], runs[1].history["log_loss"]))
    assert ax.lines[1].get_label() == "plain descent, step_size=0.01"
    ax = ib.plot.history(runs[0], "test_error", ax=ib.plot.history(runs[0], "error", ax=new()))
    assert [text.get_text() for text in ax.get_legend().texts] == ["error", "test error"]
    with pytest.raises(ValueError, match=r"key is 'direction'.*'log_norm'"):
        ib.plot.history(runs, "direction", ax=new())


@pytest.fixture(scope="module")
def short():
    run = ib.train(ib.Convolutional(2), X, y, init=1, optimizer=ib.GD(0.01), steps=6)
    return ib.compare(run.net, X, y, run=run)


@pytest.mark.parametrize("draw", [ib.plot.history, ib.plot.convergence])
def test_a_short_run_has_ticks(short, draw):
    ax = draw(short, ax=new())
    low, high = ax.dataLim.intervalx
    assert sum(low <= tick <= high for tick in ax.get_xticks()) >= 3


def test_a_long_run_has_decades_from_zero():
    ax = ib.plot.history(
        ib.train(ib.Diagonal(2), X, y, optimizer=ib.GD(0.01), steps=5000), ax=new()
    )
    assert ax.get_xscale() == "symlog"
    assert -1 < ax.get_xlim()[0] <= 0


@pytest.mark.parametrize("size", [(6.4, 4.8), (2.9, 2.8)])
def test_legends_lie_above_the_data(short, size):
    images = ib.compare(ib.Convolutional(2), *ib.datasets.make_separable(6, (4, 4)))
    for draw in (
        lambda ax: ib.plot.convergence(short, runs=[short.run] * 3, ax=ax),
        lambda ax: ib.plot.boundary(short, X, y, ax=ax),
        lambda ax: ib.plot.spectrum(short, ax=ax),
        lambda ax: ib.plot.spectrum(images, ax=ax),
    ):
        ax = draw(Figure(size, layout="constrained").subplots())
        ax.figure.draw_without_rendering()
        top = ax.transData.transform(ax.dataLim.get_points())[:, 1].max()
        assert top < ax.get_legend().get_window_extent().y0


def test_a_second_boundary_is_a_line():
    net = ib.MLP(2, width=20)
    lazy = ib.max_margin(X, y, ib.Tangent(net, net.init(2)))
    ax = ib.plot.boundary(ib.train(net, X, y, steps=50), X, y, label="rich", ax=new())
    drawn = len(ax.collections)
    (edge,) = ib.plot.boundary(lazy, X, y, label="$lazy", ax=ax).collections[drawn:]
    assert np.median(abs(lazy.decision_function(edge.get_paths()[0].vertices))) < 0.01
    assert {"rich", "$lazy"} < {text.get_text() for text in ax.get_legend().texts}


def test_the_boundary_of_classes_that_overlap_is_the_best_fit_s():
    noisy = np.where(np.arange(12) % 3, y, -y)
    result = ib.compare(ib.FullyConnected(1), X, noisy)
    assert not result.solution.separable.any()
    edge = ib.plot.boundary(result, X, noisy, label="fit", ax=new()).collections[2]
    assert_allclose(edge.get_paths()[0].vertices @ result.solution.offset, 0, atol=1e-9)
