"""Sample weights and label noise."""

import numpy as np
import pytest
from helpers import assert_same_run, flat, variant_data
from numpy.testing import assert_allclose

import ibfast as ib


@pytest.mark.parametrize("loss", ["exponential", "logistic", "hinge", "squared"])
@pytest.mark.parametrize("net", [ib.Convolutional(2), ib.FullyConnected(2, outputs=3)], ids=str)
def test_weights_are_repeats(net, loss):
    X, y = variant_data(net, (7,), loss, count=101)
    counts = np.random.default_rng(0).integers(0, 4, 101)
    X[counts == 0] *= 1e200
    options = {"loss": loss, "optimizer": ib.GD(1e-3), "steps": 30}
    weighted = ib.train(net, X, y, sample_weight=counts, **options)
    repeated = ib.train(net, X.repeat(counts, 0), y.repeat(counts, 0), **options)
    assert_allclose(flat(weighted.weights), flat(repeated.weights), atol=1e-13)
    assert_allclose([weighted.log_loss, weighted.margin], [repeated.log_loss, repeated.margin])


def test_a_run_keeps_its_own_copy_of_the_weights(tmp_path):
    net, X, y, weights = ib.Diagonal(1), np.eye(3), [1, -1, 1], np.array([2.0, 0, 1])
    run = ib.train(net, X, y, sample_weight=weights, steps=1)
    (one_of_many,) = ib.train_many(net, X, y, {"seed": [0]}, sample_weight=weights, steps=1)
    weights[:] = 7
    run.save(tmp_path / "run.npz")
    for one in (run, one_of_many, ib.load(tmp_path / "run.npz")):
        assert one._weighted
        assert list(one._sample_weight) == [2, 0, 1]
    assert ib.train(net, X, y, init=run, steps=1)._sample_weight is None


def test_a_heavy_example_counts_far_from_the_margin():
    options = {"optimizer": ib.GD(1, normalized=True), "init": [[0, 100]], "steps": 1}
    run = ib.train(ib.Diagonal(1), np.eye(2), [1, 1], sample_weight=[1, np.exp(100)], **options)
    assert_allclose(run.predictor, [0.5, 100.5])


def moves(y, outputs, noise, loss, seed=0, **options):
    """Minus the loss's slopes at outputs of zero, as (steps, examples, outputs)."""
    net, count = ib.FullyConnected(1, outputs=outputs), len(y)
    options |= {"optimizer": ib.GD(1e-12), "steps": 2000, "records": 2001, "keep": "weights"}
    start = [0 * net.init(count)[0]]
    run = ib.train(
        net, np.eye(count), y, loss=loss, label_noise=noise, init=start, seed=seed, **options
    )
    return np.diff(run.history["weights"], axis=0).reshape(2000, count, outputs) / 1e-12, run


def test_noise_on_real_targets_is_normal_and_independent():
    y = np.arange(10.0).reshape(5, 2)
    seen, run = moves(y, 2, 0.5, "squared")
    noise = (seen - y).reshape(2000, -1) / 0.5
    assert abs(noise.mean(axis=0)).max() < 0.09
    assert_allclose(np.cov(np.hstack([noise[1:], noise[:-1]]).T), np.eye(20), atol=0.12)
    assert np.mean(noise**4) == pytest.approx(3, abs=0.25)
    assert np.exp(run.log_loss) == pytest.approx(np.square(y).sum() / 2, 1e-7)  # without the noise
    assert not np.allclose(seen, moves(y, 2, 0.5, "squared", seed=1)[0])


def test_noise_on_labels_picks_another_class():
    signs = np.array([1, -1, 1, 1, -1])
    assert_allclose((moves(signs, 1, 0.2, "hinge")[0][..., 0] * signs < 0).mean(0), 0.2, atol=0.04)
    chosen = moves(np.arange(4), 4, 0.3, "logistic")[0] > 0
    assert_allclose(chosen.mean(axis=0), 0.1 + 0.6 * np.eye(4), atol=0.04)


def test_noise_does_not_depend_on_threads():
    X, y = variant_data(ib.Diagonal(), (200,), "squared", count=900)
    options = {"loss": "squared", "optimizer": ib.GD(1e-4), "label_noise": 1, "steps": 20}
    assert_same_run(*(ib.train(ib.Diagonal(2), X, y, threads=n, **options) for n in (1, 3)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": [1, 2]}, r"shape \(2,\); expected \(3,\)"),
        ({"sample_weight": [1, -2, 1]}, "-2 in row 1"),
        ({"sample_weight": [1, np.nan, 1]}, "NaN"),
        ({"sample_weight": [0, 0, 0]}, "all zeros"),
        ({"label_noise": 0.1}, "needs a step_size"),
        ({"label_noise": -1}, "label_noise is -1"),
        ({"label_noise": 1, "optimizer": ib.GD(1)}, "it is a chance"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        ib.train(ib.Diagonal(), np.eye(3), [0, 1, 1], **options)
