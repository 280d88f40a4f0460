"""DataFrames: columns go by name, and rows in another order are refused."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import assert_same_run
from numpy.testing import assert_array_equal

import ibfast as ib
from ibfast import langevin as lv

X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "c"])
y, SHUFFLED = X["a"] > X["c"], X[["c", "a", "b"]]
NET = ib.Diagonal(2)
FITS = {
    "train": lambda X, y, **more: ib.train(NET, X, y, steps=50, **more),
    "many": lambda X, y, **more: ib.train_many(NET, X, y, [more], steps=50)[0],
    "flow": lambda X, y, **more: ib.flow(NET, X, y, time=1, **more),
    "mlp": lambda X, y, **more: ib.train(ib.MLP(2, width=4), X, y, steps=50, **more),
    "smooth flow": lambda X, y, **more: ib.flow(
        ib.MLP(2, width=2, activation="square"), X, y, time=0.1, **more
    ),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@each_fit
def test_columns_go_by_name(fit, tmp_path):
    fit(X, y, test=(SHUFFLED, y)).save(tmp_path / "run")
    run, plain = ib.load(tmp_path / "run"), fit(X.to_numpy(), y, test=(X.to_numpy(), y))
    assert (run.feature_names, plain.feature_names) == (["a", "b", "c"], None)
    assert_array_equal(run.history["test_loss"], plain.history["test_loss"])
    for same in (SHUFFLED, pa.table(SHUFFLED), X.to_numpy(), pd.DataFrame(X.to_numpy())):
        np.testing.assert_allclose(run.decision_function(same), plain.decision_function(X), 1e-12)
    assert run.score(SHUFFLED, y) == plain.score(X, y)
    for same in (SHUFFLED, X.to_numpy()):
        assert_same_run(longer := fit(same, y, init=run), fit(X.to_numpy(), y, init=plain))
        assert longer.feature_names == ["a", "b", "c"]


@each_fit
def test_other_columns_are_refused(fit):
    run, other = fit(X, y), X.rename(columns={"b": "z"})
    for call in (
        lambda: run.predict(other),
        lambda: fit(other, y, init=run),
        lambda: fit(X, y, test=(other, y)),
    ):
        with pytest.raises(ValueError, match=r"lacks 'b' and has the unknown 'z'.*np\.asarray"):
            call()
    assert_array_equal(run.predict(np.asarray(other)), run.predict(X))


def test_many_runs_each_keep_their_own_order():
    runs = [ib.train(NET, frame, y, steps=5) for frame in (X, SHUFFLED)]
    continued = ib.train_many(NET, X, y, {"init": runs}, steps=5)
    for frame, run in zip((X, SHUFFLED), continued, strict=True):
        assert_same_run(run, ib.train(NET, frame, y, steps=10))


def test_numbered_and_repeated_names():
    numbered = pd.DataFrame(X.to_numpy())
    run = FITS["train"](numbered, y)
    assert_array_equal(run.predict(numbered[[2, 0, 1]]), run.predict(X))
    repeated = X.set_axis(["a", "a", "b"], axis=1)
    run = FITS["train"](repeated, y)
    assert run.score(repeated, y) == 1
    with pytest.raises(ValueError, match="repeats a name"):
        run.predict(repeated.iloc[:, ::-1])


def test_several_targets_go_by_name():
    net, targets = ib.FullyConnected(1, outputs=3), 2 * X
    run = ib.train(net, X, targets, loss="squared", steps=200, test=(X, 2 * SHUFFLED))
    assert run.score(X, 2 * SHUFFLED) == pytest.approx(1)
    assert run.history["test_loss"][-1] < 1e-9


@each_fit
def test_rows_in_another_order_are_refused(fit):
    run, backwards = fit(X, y), y[::-1]
    for call in (
        lambda: fit(X, backwards),
        lambda: fit(X, y, test=(X, backwards)),
        lambda: run.score(X, backwards),
    ):
        with pytest.raises(ValueError, match=r"another order.*y\.loc\[X\.index\]"):
            call()
    assert_same_run(fit(X, backwards.loc[X.index]), run)
    assert_same_run(fit(X.set_axis(X.index + 5), y), run)  # other labels say nothing of the order


def test_compare_matches_columns_by_name():
    result = ib.compare(NET, X, y)
    assert result.run.feature_names == ["a", "b", "c"]
    assert ib.compare(NET, SHUFFLED, y, run=result.run).converged
    assert ib.compare(NET, SHUFFLED, y, init=result.run).distance < 1e-5
    assert not ib.compare(NET, SHUFFLED.values, y, run=result.run).converged
    with pytest.raises(ValueError, match="lacks 'b'"):
        ib.compare(NET, X.rename(columns={"b": "d"}), y, run=result.run)


def test_sample_weights_in_another_order_are_refused():
    with pytest.raises(ValueError, match="sample_weight has the index of X in another order"):
        ib.train(NET, X, y, sample_weight=X["b"].abs().sort_values())


@pytest.mark.parametrize(
    "call",
    [
        lambda y: ib.max_margin(X, y, ib.Lp(2)),
        lambda y: ib.max_margin(X, y, ib.VariationNorm()),
        lambda y: ib.interpolate(X, y, ib.Lp(2)),
        lambda y: ib.stationarity(X, y, [1, 0, -1], ib.Lp(2)),
        lambda y: ib.regularization_path(X, y, ib.Lp(2), [1]),
        lambda y: ib.compare(NET, X, y, run=ib.train(NET, X.values, y.values, steps=0)),
        lambda y: ib.weight_stationarity(NET, NET.init(3), X, y),
        lambda y: lv.LogisticRegression(X, y),
        lambda y: lv.LinearRegression(X, y, noise_scale=1),
        lambda y: lv.ZeroOneLoss(X, y, smoothing=1),
        lambda y: lv.NetworkLoss(NET, X, y),
    ],
)
def test_solvers_and_potentials_refuse_rows_in_another_order(call):
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        call(y[::-1])
