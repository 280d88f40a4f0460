"""Figures show the numbers that they claim to."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ibfast as ib


def test_spectrum_of_a_signal():
    ax = Figure().subplots()
    assert ib.plot.spectrum(7 * np.cos(2 * np.pi * 3 * np.arange(16) / 16), ax=ax) is ax
    heights = [segment[1, 1] for segment in ax.collections[0].get_segments()]
    assert_allclose(heights, np.sqrt(0.5) * (np.arange(9) == 3), atol=1e-15)


def test_spectrum_of_an_image_has_zero_frequency_in_the_middle():
    mesh = ib.plot.spectrum(np.ones((4, 7)), ax=Figure().subplots()).collections[0]
    row, column = np.unravel_index(mesh.get_array().argmax(), (4, 7))
    assert_allclose(mesh.get_coordinates()[row, column], [-0.5, -0.5])


def test_predictor_of_a_run():
    run = ib.train(ib.Diagonal(2), *ib.datasets.make_separable(5, 9), steps=20)
    assert_allclose(
        ib.plot.predictor(run, ax=Figure().subplots()).lines[0].get_ydata(), run.direction
    )


def test_spectrum_of_a_comparison_rings_the_solution():
    X, y = ib.datasets.make_separable(8, 12)
    run = ib.train(ib.Convolutional(2), X, y, steps=50)
    result = ib.compare(run.net, X, y, run=run)
    stems, rings = ib.plot.spectrum(result, ax=Figure().subplots()).collections
    trained, solved = run.direction, result.solution.predictor
    assert_allclose([s[1, 1] for s in stems.get_segments()], abs(np.fft.rfft(trained)) / 12**0.5)
    expected = abs(np.fft.rfft(solved, norm="ortho")) / np.linalg.norm(solved)
    assert_allclose(rings.get_offsets()[:, 1], expected, atol=1e-12)


def test_convergence_shows_that_only_the_flow_arrives():
    X, y = ib.datasets.make_separable(32, 64)
    net, rules = ib.Convolutional(2), (ib.GD(0.01), ib.GD(0.01, normalized=True))
    result, runs = ib.compare(net, X, y), [ib.train(net, X, y, optimizer=rule) for rule in rules]
    flow, plain, normalised = ib.plot.convergence(result, runs=runs, ax=Figure().subplots()).lines
    assert_allclose(flow.get_ydata(), result.history["distance"])
    assert plain.get_ydata()[-1] > normalised.get_ydata()[-1] > 1e3 * flow.get_ydata()[-1]


def test_boundary():
    X, y = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1], [3, 3]]), ["a", "b", "b", "a", "a"]
    found = ib.max_margin(X, y, ib.VariationNorm())
    ax = ib.plot.boundary(found, X, y)
    assert ax.get_legend_handles_labels()[1] == ["a", "b", "support"]
    assert len(ax.lines) == 4
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X[:4])
    run = ib.train(ib.FullyConnected(1, outputs=3), X, [0, 1, 2, 1, 0], steps=50)
    assert len(ib.plot.boundary(run, X, [0, 1, 2, 1, 0]).get_legend_handles_labels()[1]) == 4
    with pytest.raises(ValueError, match="one or two features"):
        ib.plot.boundary(found, np.eye(3), [0, 1, 1])


def test_fitted_curve():
    X, y = np.arange(4.0)[:, None], [0, 2, 5, 1]
    curve = ib.plot.boundary(ib.interpolate(X, y, ib.VariationNorm(bias=True)), X, y).lines[0]
    np.testing.assert_allclose(np.interp(X[:, 0], *curve.get_data()), y, atol=0.05)


def test_spectrum_of_filters():
    net, waves = ib.ConvNet(channels=2), np.cos(np.outer([3, 3], np.arange(16)) * np.pi / 8)
    run = ib.train(net, np.eye(16)[:2], [0, 1], steps=0, init=[waves[:, None], np.ones((2, 16))])
    stems = ib.plot.spectrum(run).collections[0].get_segments()
    np.testing.assert_allclose([stem[1, 1] for stem in stems], np.eye(9)[3] / 2**0.5, atol=1e-12)


@pytest.mark.parametrize("shape", [(16,), (4, 4)])
def test_spectra_on_one_axes_are_told_apart(shape):
    ax, random = Figure().subplots(), np.random.default_rng(0)
    ib.plot.spectrum(random.normal(size=shape), ax=ax)
    ib.plot.spectrum(np.ones(shape), label="flat", ax=ax)
    ib.plot.spectrum(random.normal(size=shape), ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts][-2:] == ["flat", "trained, 3"]
    assert len({tuple(drawn.get_edgecolor()[0]) for drawn in ax.collections[1:]}) == 2
    assert len(shape) == 2 or ax.get_ylim()[1] > 1  # the height of the flat one's only stem


def test_runs_of_one_optimiser_are_told_apart():
    X, y = ib.datasets.make_separable(4, 6)
    net, rules = ib.Diagonal(2), [ib.Adam(0.1), ib.Adam(0.01), ib.Adam(0.01), ib.GD(0.01)]
    runs = [ib.train(net, X, y, optimizer=rule, steps=5) for rule in rules]
    ax = ib.plot.convergence(ib.compare(net, X, y), runs=runs, ax=Figure().subplots())
    assert ax.get_legend_handles_labels()[1] == [
        "flow",
        "Adam, step_size=0.1",
        "Adam, step_size=0.01 (1)",
        "Adam, step_size=0.01 (2)",
        "plain descent",
    ]


@pytest.mark.parametrize("padding", ["circular", "zeros"])
def test_small_filters_fill_their_picture(padding):
    X, y = ib.datasets.demo()
    run = ib.train(ib.ConvNet(kernel_size=(3, 5), channels=1, padding=padding), X, y, steps=1)
    drawn = ib.plot.predictor(run, ax=Figure().subplots()).images[0].get_array()
    assert_allclose(drawn, run.weights[0] / np.linalg.norm(run.weights[0]))


def test_each_neurons_spectrum():
    net, phases = ib.MLP(2, width=4), 2 * np.pi * np.arange(8) / 8
    first = np.c_[np.sin(3 * phases), 1e-3 * phases, 1 + np.cos(phases), np.cos(4 * phases)]
    run = ib.train(net, *ib.datasets.make_separable(4, 8), init=[first, np.ones(4)], steps=0)
    drawn = ib.plot.neuron_spectra(run, ax=Figure().subplots()).images[0].get_array()
    assert_allclose(drawn, [[2 / 3, 1 / 3, 0, 0, 0], *np.eye(5)[3:]], atol=1e-12)
    with pytest.raises(ValueError, match="expected an MLP"):
        ib.plot.neuron_spectra(ib.train(ib.Diagonal(2), [[1]], [1], steps=0))


def test_a_settled_deep_network_is_what_is_drawn():
    X, y = ib.datasets.make_separable(8, 2)
    result = ib.compare(ib.MLP(3, width=12), X, y, steps=500)
    rings = ib.plot.boundary(result, X, y, ax=Figure().subplots()).collections[-1]
    assert_allclose(rings.get_offsets(), X[result.solution.support])
    line = ib.plot.convergence(result, ax=Figure().subplots()).lines[-1]
    reached = result.run.history["normalized_margin"][-1]
    assert line.get_ydata()[0] == pytest.approx(reached / (1 - result.margin_gap))
