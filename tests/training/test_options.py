"""Single precision, rates, the mean, classes under the squared loss, and sparse steps."""

import numpy as np
import pytest
from helpers import Relu, assert_same_run, flat
from numpy.testing import assert_allclose, assert_array_equal
from stacks import by_torch, random_stack

import ibfast as ib
from ibfast import langevin as lv
from ibfast.layers import Activation, Dense

X, Y = ib.datasets.make_separable(40, 16, margin=1)
TANH = ib.Sequential(Dense(6, bias=True), Activation("tanh"), Dense(1))
NETS = [
    ib.Diagonal(2, intercept=True),
    ib.Convolutional(3),
    ib.Convolutional(2, kernel_size=3, outputs=2),
    ib.FullyConnected(2, outputs=2),
    ib.GroupConvolutional(ib.groups.dihedral(8)),
    ib.MLP(3, width=20),
    ib.ConvNet(kernel_size=3, pool="max", activation="gelu"),
    TANH,
    Relu(),
]
RULES = [
    ib.GD(),
    ib.GD(0.002, momentum=0.5, batch_size=16),
    ib.Adam(0.003, eps=1e-3),
    ib.Muon(0.003),
    ib.Steepest(3, 0.01),
    ib.Mirror(ib.Hyperbolic(1), 0.001),
    ib.SAM(0.002, 0.01),
]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
@pytest.mark.parametrize("net", NETS, ids=str)
def test_float32_follows_float64_and_continues_exactly(net, rule, tmp_path):
    options = {"optimizer": rule, "records": [4], "init": 0.3}
    run = ib.train(net, X, Y, steps=8, dtype="float32", **options)
    assert {layer.dtype for layer in run.weights} == {np.dtype(np.float32)}
    if not isinstance(rule, ib.Muon):  # whose steps lift singular values that are only rounding
        assert_allclose(
            flat(run.weights), flat(ib.train(net, X, Y, steps=8, **options).weights), atol=1e-4
        )
    ib.train(net, X, Y, steps=4, dtype=np.float32, **options).save(tmp_path / "half")
    options["init"] = ib.load(tmp_path / "half", net=net)
    assert_same_run(ib.train(net, X, Y, steps=4, dtype="float32", **options), run)


@pytest.mark.parametrize("seed", range(4))
def test_automatic_steps_pass_kinks_in_float32(seed):
    random = np.random.default_rng(seed)
    points, labels = random.normal(size=(16, 5)), random.random(16) > 0.5
    run = ib.train(ib.MLP(2, width=30), points, labels, log_loss=-100, dtype="float32")
    assert run.margin > 99


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
@pytest.mark.parametrize("net", NETS, ids=str)
def test_a_rate_of_zero_freezes(net, rule):
    start = net.init((16,), scale=0.3)
    rates = [0] + [1] * (len(start) - 1)
    run = ib.train(net, X, Y, optimizer=rule, steps=5, init=start, rates=rates)
    assert_array_equal(run.weights[0], start[0])
    assert not np.allclose(run.weights[1], start[1])


@pytest.mark.parametrize("seed", range(9))
def test_rates_and_the_mean_are_pytorchs(seed):
    torch = pytest.importorskip("torch")
    net, inputs = random_stack(seed, activations=["tanh", "gelu"])
    start, random = net.init(inputs.shape[1:], scale="he"), np.random.default_rng(seed)
    targets = random.standard_normal(net.forward(start, inputs).shape)
    rates = [*random.choice([0, 0.5, 1, 3], len(start) - 1), 1]
    tensors = [torch.tensor(array, requires_grad=True) for array in start]
    groups = [{"params": one, "lr": 1e-3 * rate} for one, rate in zip(tensors, rates, strict=True)]
    settings = {"weight_decay": 0.1} | ({"eps": 1e-3} if seed % 2 else {"momentum": 0.9})
    theirs = (torch.optim.AdamW if seed % 2 else torch.optim.SGD)(groups, **settings)
    for _ in range(5):
        theirs.zero_grad()
        residuals = by_torch(net, tensors, inputs) - torch.tensor(targets).reshape(len(inputs), -1)
        (residuals.square().sum(1).mean() / 2).backward()
        theirs.step()
    ours = (ib.AdamW if seed % 2 else ib.GD)(1e-3, **settings)
    options = {"loss": "squared", "reduction": "mean", "rates": rates, "init": start}
    run = ib.train(net, inputs, targets, optimizer=ours, steps=5, **options)
    assert_allclose(flat(run.weights), flat([one.detach() for one in tensors]), atol=1e-10)


def test_the_mean_is_over_the_total_weight():
    weights, options = np.arange(40) % 3, {"steps": 0, "test": (X[:7], Y[:7]), "keep": "sharpness"}
    total, mean = (
        ib.train(TANH, X, Y, sample_weight=weights, reduction=how, **options)
        for how in ("sum", "mean")
    )
    assert total.log_loss - mean.log_loss == pytest.approx(np.log(39))
    assert total.history["test_loss"] == pytest.approx(7 * mean.history["test_loss"])
    assert total.history["sharpness"] == pytest.approx(39 * mean.history["sharpness"])


@pytest.mark.parametrize("loss", ["exponential", "logistic", "hinge", "squared"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_sharpness_is_pytorchs(loss, outputs):
    torch = pytest.importorskip("torch")
    net = ib.Sequential(Dense(3, bias=True), Activation("gelu"), Dense(outputs))
    start, labels = net.init(16, scale=0.5), np.arange(40) % max(outputs, 2)
    weights, chosen = np.linspace(0.5, 2, 40), torch.tensor(labels)[:, None]

    def total(vector):
        parts = vector.split([array.size for array in start])
        f = by_torch(net, [p.reshape(a.shape) for p, a in zip(parts, start, strict=True)], X)
        wanted = torch.zeros(40, outputs).scatter(1, chosen, 1) if outputs > 1 else 2 * chosen - 1
        scores = f if outputs > 1 else torch.hstack([0 * f, f])
        lags = scores - scores.gather(1, chosen)
        each = {
            "exponential": lags.exp().sum(1),
            "logistic": lags.logsumexp(1),
            "hinge": (1 + lags).relu().sum(1),
            "squared": (f - wanted).square().sum(1) / 2,
        }
        return each[loss] @ torch.tensor(weights)

    hessian = torch.autograd.functional.hessian(total, torch.tensor(flat(start)))
    found = ib.sharpness(net, start, X, labels.astype(str), loss=loss, sample_weight=weights)
    assert found == pytest.approx(float(torch.linalg.eigvalsh(hessian)[-1]), rel=1e-10)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("make", [ib.FullyConnected, ib.MLP])
def test_classes_under_the_squared_loss_are_one_hot(make, outputs):
    net, places = make(2, width=30, outputs=outputs), np.arange(40) % max(outputs, 2)
    labels, values = (
        np.array(["a", "b", "c"])[places],
        np.eye(3)[places] if outputs > 1 else 2 * places - 1,
    )
    options = {"loss": "squared", "optimizer": ib.GD(0.003), "steps": 50}
    run = ib.train(net, X, labels, test=(X[:9], labels[:9]), **options)
    assert_allclose(flat(run.weights), flat(ib.train(net, X, values, **options).weights))
    assert run.history["error"][-1] == pytest.approx(np.mean(run.predict(X) != labels))
    assert run.history["test_error"][-1] == pytest.approx(1 - run.score(X[:9], labels[:9]))


@pytest.mark.parametrize(
    "net", [ib.Diagonal(1), ib.FullyConnected(1, outputs=3), ib.MLP(2)], ids=str
)
def test_the_error_is_that_of_predict_even_at_ties(net):
    labels = (
        np.minimum(np.arange(40) % 5, net.outputs if net.outputs == 1 else 2)
        if hasattr(net, "outputs")
        else Y
    )
    for start in ([0 * array for array in net.init(16)], 0.3):
        seen = []
        run = ib.train(
            net,
            X,
            labels,
            init=start,
            steps=9,
            callback=lambda so_far, seen=seen: seen.append(1 - so_far.score(X, labels)),
        )
        assert_allclose(run.history["error"], seen[: len(run.history["error"])], atol=1e-12)


def test_a_schedule_may_return_a_tensor():
    torch = pytest.importorskip("torch")
    runs = (
        ib.train(
            TANH, X, Y, optimizer=ib.GD(lambda step, kind=kind: kind(0.5 ** (step + 8))), steps=3
        )
        for kind in (float, np.float32, torch.tensor)
    )
    assert len({run.log_loss for run in runs}) == 1


@pytest.mark.parametrize("settings", [{"depth": 2}, {"depth": 3}, {"symmetric": True}])
@pytest.mark.parametrize("width", [1, 5, 11])
def test_steps_on_entries_are_those_on_one_hot_matrices(settings, width):
    random, net = np.random.default_rng(0), ib.MatrixFactorization(width=width, **settings)
    shape = (9, 9) if net.symmetric else (9, 13)
    entries, values = ib.entries(
        np.where(random.random(shape) < 0.4, random.normal(size=shape), np.nan)
    )
    dense = np.zeros(entries.shape)
    dense[np.arange(len(dense)), entries.rows, entries.columns] = 1
    options = {
        "loss": "squared",
        "optimizer": ib.GD(0.05),
        "steps": 9,
        "keep": ["gradient", "predictor"],
    }
    sparse, full = (ib.train(net, examples, values, **options) for examples in (entries, dense))
    for key, wanted in full.history.items():
        assert_allclose(sparse.history[key], wanted, atol=1e-12, err_msg=key)


def test_a_network_loss_holds_arrays_fixed():
    weights = TANH.init(16, scale=0.3)
    whole, part = lv.NetworkLoss(TANH, X, Y), lv.NetworkLoss(TANH, X, Y, fixed={0: weights[0]})
    x = part.flatten(weights)
    assert_array_equal(flat(part.weights(x)), flat(weights))
    assert part.value(x) == whole.value(flat(weights))
    assert_array_equal(part.gradient(x), whole.gradient(flat(weights))[96:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rates": [1, 1]}, "expected 3, one for each array"),
        ({"rates": [0, 0, 0]}, "some factor above 0"),
        ({"rates": [1, -1, 1]}, "at least 0"),
        ({"rates": 0.5}, "expected a list"),
        ({"dtype": "float16"}, "'float64' or 'float32'"),
        ({"dtype": "nonsense"}, "'float64' or 'float32'"),
        ({"reduction": "none"}, "'sum' or 'mean'"),
        ({"init": "xavier"}, "a scale, 'he'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ib.train(TANH, X, Y, **options)
