"""What users have saved must open in every later release. Never remake these files; add more."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import LogCosh, Relu, Rmsprop, flat

import ibfast as ib
from ibfast import langevin as lv
from ibfast._optimizers import Recipe
from ibfast._util.formats import SCHEMAS
from ibfast.ccnn._layer import FeatureMap, Layer, Plan
from ibfast.sweeps._identity import digest

FOLDER = Path(__file__).parent / "format1"
X, y = np.array([[2, 1, 0, -1], [1, 3, 1, 0], [-1, 0, 2, 1], [0, -2, 1, 3.0]]), list("aabb")
WELL, SAMPLER = lv.Polynomial([1, 0, -2, 0, 1]), lv.SGHMC(0.05)


@pytest.mark.parametrize(
    ("name", "net", "rule"),
    [
        ("run", ib.Convolutional(kernel_size=2, channels=2), ib.Adam(0.01, batch_size=2)),
        ("fourier_run", ib.Convolutional(3), ib.GD()),
        ("automatic_run", ib.FullyConnected(2), ib.GD()),
        ("momentum_run", ib.Convolutional(2), ib.GD(0.01, momentum=0.9)),
        ("adam_run", ib.FullyConnected(2, width=3, outputs=2), ib.Adam(0.01)),
        ("minibatch_run", ib.Diagonal(2, tied=True), ib.GD(0.01, batch_size=3)),
        ("sign_run", ib.Diagonal(1), ib.Steepest(np.inf, 0.01)),
        (
            "normalized_run",
            ib.Diagonal(2),
            ib.GD(0.1, normalized=True, momentum=0.5, weight_decay=0.1),
        ),
    ],
)
def test_runs_continue(name, net, rule):
    run = ib.load(FOLDER / f"{name}.npz")
    assert (run.net, list(run.predict(X)), list(run.history["step"])) == (net, y, [0, 1, 30])
    continued = ib.train(net, X, y, optimizer=rule, init=run, steps=5)
    whole = ib.train(net, X, y, optimizer=rule, steps=35)
    np.testing.assert_allclose(flat(continued.weights), flat(whole.weights), 1e-6)
    recovered, true = run._optimizer, whole._optimizer
    assert (recovered.kind, recovered.memory) == (true.kind, true.memory)
    assert recovered.settings.items() <= true.settings.items()


@pytest.mark.parametrize(
    ("name", "net", "options"),
    [
        (
            "own_run",
            Relu(width=3),
            {"loss": LogCosh(), "optimizer": Rmsprop(3), "label_noise": 0.1},
        ),
        ("intercept_run", ib.Convolutional(2, intercept=True), {"loss": "hinge"}),
    ],
)
def test_runs_of_format_2_continue(name, net, options):
    run, targets = ib.load(FOLDER.with_name("format2") / f"{name}.npz", net=net), [1, -1, -1, 1]
    continued = ib.train(net, X, targets, init=run, steps=5, **options)
    whole = ib.train(net, X, targets, steps=15, **options)
    np.testing.assert_allclose(flat(continued.weights), flat(whole.weights), 1e-6)
    np.testing.assert_allclose(run.decision_function(X), net.forward(run.weights, X))


def test_columns_and_sample_weights_of_format_3():
    folder, frame = FOLDER.with_name("format3"), pd.DataFrame(X, columns=list("pqrs"))
    run, targets = ib.load(folder / "named_run.npz"), frame[["p", "q"]] * 2
    assert (run.feature_names, list(run._sample_weight)) == (list("pqrs"), [1, 2, 3, 1])
    assert run.score(frame.iloc[:, ::-1], targets.iloc[:, ::-1]) == pytest.approx(1, abs=1e-6)
    model = ib.load(folder / "numbered_classifier.npz")
    scores = model.decision_function(pd.DataFrame(X).iloc[:, ::-1])
    np.testing.assert_allclose(scores, [-11.37772, -11.09248, 10.55011, 11.92009], atol=1e-4)
    with pytest.raises(ValueError, match="another scale"):
        model.predict(255 * X)


def test_layers_in_float32_of_format_3():
    run = ib.load(FOLDER.with_name("format3") / "sequential_run.npz")
    assert repr(run.net).startswith("Sequential(Embedding(3, 2), Activation('tanh'), Dense(4, bias")
    assert {array.dtype for array in run.weights} == {np.dtype(np.float32)}
    np.testing.assert_allclose(
        run.decision_function([[0, 1]]), [[8.367866, -0.817011, -11.256344]], 1e-6
    )
    options = {"loss": "logistic", "reduction": "mean", "dtype": "float32", "rates": [1, 2, 0, 1]}
    tokens = [[0, 1], [1, 2], [2, 0]]
    more, whole = (
        ib.train(
            run.net, tokens, list("abc"), optimizer=ib.Adam(0.1), init=init, steps=steps, **options
        )
        for init, steps in ((run, 5), ("he", 25))
    )
    np.testing.assert_allclose(flat(more.weights), flat(whole.weights), atol=1e-4)


def test_a_ray_and_a_flow_with_decay_of_format_3():
    ray, decayed = (ib.load(FOLDER.with_name("format3") / f"{n}.npz") for n in ("ray", "decayed"))
    assert "2 of the 5 examples can be separated" in str(ray)
    assert list(ray.solution.predict([[1, 0], [-1, 0], [9, -1]])) == list("baa")
    assert ray.solution.offset == pytest.approx([np.log(2) / 2, 0])
    assert "Shown: the weights have the least loss plus 0.5 / 2" in str(decayed)
    assert ib.compare(ib.Diagonal(2), X, y, run=decayed.run).converged


def test_a_settled_run_and_comparison_of_format_3():
    folder, cubes = FOLDER.with_name("format3"), ib.NeuronNorm(3)
    run, result = (ib.load(folder / f"settled_{name}.npz") for name in ("run", "comparison"))
    assert ib.weight_stationarity(run.net, run.weights, X, y, penalty=cubes).residual < 1e-6
    assert "Nothing is forecast" in str(ib.compare(run.net, X, y, run=run))
    assert ib.weight_stationarity(result.run.net, result.solution.weights, X, y).residual < 1e-6
    assert (result.solution.predict(X) == y).all()
    assert "Evidence for it: the run's weights at step" in str(result)


def test_every_field_is_in_its_schema():
    kinds = [ib.Run, ib.Solution, ib.Certificate, ib.Comparison, Recipe, Layer, FeatureMap, Plan]
    kinds += [lv.Chains, lv.Minimum, lv.HittingTimes, lv.LearningCoefficient]
    fields = {kind.__name__: {field.name for field in dataclasses.fields(kind)} for kind in kinds}
    assert fields == {kind: set(names) for kind, names in SCHEMAS.items()}


def test_sweep_folders_still_know_their_runs_networks_and_optimisers():
    known = {
        "547f03294b584c076768afa6f819b59e": ib.load(FOLDER / "run.npz"),
        "b9ba6bdeb6177bf6f2303c53468604a1": ib.load(FOLDER / "comparison.npz"),
        "5bf9d69cebc7723da3c8569d6ba08234": ib.Convolutional(3),
        "23740d5d2d245973b7f8352c64171843": ib.Adam(0.1),
    }
    assert list(map(digest, known.values())) == list(known)


def test_solution_and_comparison():
    solution, comparison = (ib.load(FOLDER / f"{name}.npz") for name in ("solution", "comparison"))
    assert solution.dual.sum() == pytest.approx(ib.Schatten(1)(solution.predictor))
    assert "Shown: the predictor has the least Hyperbolic(0.1)" in str(comparison)
    np.testing.assert_allclose(comparison.run.predict(X), [1, 2, 3, 4], 1e-6)
    assert comparison.history["distance"][-1] < 1e-6
    np.testing.assert_allclose(comparison.solution.predict(X), [1, 2, 3, 4], 1e-6)
    np.testing.assert_allclose(solution.decision_function(X), X @ solution.predictor.T)
    with pytest.raises(ValueError, match="without its classes"):
        solution.predict(X)


def test_langevin():
    continued = lv.sample(WELL, ib.load(FOLDER / "chains.npz"), SAMPLER, steps=5)
    np.testing.assert_allclose(
        continued.last, lv.sample(WELL, [1], SAMPLER, steps=15, chains=2).last
    )
    minimum = ib.load(FOLDER / "minimum.npz")
    np.testing.assert_allclose(minimum.value, WELL.value(minimum.x), atol=1e-14)
    assert list(ib.load(FOLDER / "hitting_times.npz").steps) == [13, 84]


def test_classifier():
    scores = ib.load(FOLDER / "classifier.npz").decision_function(X)
    np.testing.assert_allclose(scores, [-2.480755, -1.645949, 1.935993, 2.190711], 1e-4)


def test_classifier_of_two_layers_on_colour_images():
    model = ib.load(FOLDER / "image_classifier.npz")
    images = np.random.default_rng(0).integers(256, size=(30, 12, 12, 3))
    scores = [[-0.0810064, -0.1651572, 0.2461636], [-0.2609383, 0.6949315, -0.4339932]]
    np.testing.assert_allclose(model.decision_function(images[:2]), scores, 1e-4)
    np.testing.assert_allclose(
        model.transform(images[:1]), [[-0.029535, -0.025944, -0.073227]], 1e-3
    )


def test_classifier_with_regions_mirror_images_and_all_features():
    model = ib.load(FOLDER.with_name("format2") / "image_classifier.npz")
    images = np.random.default_rng(0).integers(256, size=(30, 12, 12, 3))
    scores = [[5.709447, -2.855708, -2.853739], [-0.563813, 1.091429, -0.527615]]
    np.testing.assert_allclose(model.decision_function(images[:2]), scores, atol=1e-3)


def test_tuned_chains_and_a_learning_coefficient():
    chains = ib.load(FOLDER.with_name("format2") / "tuned_chains.npz")
    continued = lv.sample(lv.Quadratic([1, 100]), chains, lv.HMC(), steps=2000)
    np.testing.assert_allclose(continued.draws.std(axis=(0, 1)), [1, 0.1], 0.1)
    found = ib.load(FOLDER.with_name("format2") / "learning_coefficient.npz")
    assert [found.value, found.trace.mean()] == 2 * [pytest.approx(2.99236, abs=1e-5)]


def test_sweep_folder(tmp_path):
    out = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    table = ib.sweep(
        lambda n, X: {"total": -1.0}, {"n": [0, 1, 2]}, fixed={"X": X}, version="first", out=out
    )
    assert list(table["total"]) == [0, 11, -1]
    np.testing.assert_array_equal(table["row"][1], X[1])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.npz")), ids=lambda path: path.stem)
def test_any_damage_is_named_or_harmless(path, tmp_path):
    whole, damaged, refused = path.read_bytes(), tmp_path / "damaged.npz", 0
    for at in range(0, len(whole), len(whole) // 150):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            damaged.write_bytes(content)
            try:
                found = ib.load(damaged)
            except ValueError as error:
                refused += "damaged.npz" in str(error)
            else:
                assert repr(found) == repr(ib.load(path))
    assert refused > 200
