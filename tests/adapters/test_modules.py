"""PyTorch modules as models, beside PyTorch's own results."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib
from ibfast import langevin as lv

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint

RANDOM = np.random.default_rng(0)
X, TOKENS = RANDOM.normal(size=(12, 3)), RANDOM.integers(0, 5, (12, 3))
y = X[:, 0] > 0


class Net(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        torch.manual_seed(0)
        self.function, self.table = function, nn.Embedding(5, 3)
        self.first, self.last = nn.Linear(3, 3), nn.Linear(3, 1)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.last(torch.tanh(self.function(self, x)))


def assert_as_pytorch(module, data, reference=None):
    """At other weights than the module's own, which a stale checkpoint would use."""
    model, reference = ib.torch.Model(module), reference or module
    weights = [0.5 * layer for layer in model.weights]
    ours = model.forward(weights, data), model.gradient(weights, data, X[:, 1])
    assert ib.train(model, data, y, init=weights, steps=2).steps == 2
    assert all(parameter.grad is None for parameter in module.parameters())
    trained = [parameter for parameter in reference.parameters() if parameter.requires_grad]
    for parameter in trained:
        parameter.data *= 0.5
    outputs = reference(torch.tensor(data, dtype=None if data is TOKENS else torch.float32))[:, 0]
    theirs = torch.autograd.grad(outputs, trained, torch.tensor(X[:, 1]), materialize_grads=True)
    assert_allclose(ours[0], outputs.detach(), atol=1e-5)
    for found, wanted in zip(ours[1], theirs, strict=True):
        assert_allclose(found, wanted, atol=1e-5)


@pytest.fixture
def frozen():
    """A model with a frozen layer, the same without it, and that one's data."""
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 1)).double()
    module[0].requires_grad_(False)
    return ib.torch.Model(module), ib.torch.Model(module[2]), module[:2](torch.tensor(X)).numpy()


@pytest.mark.parametrize(
    "rule",
    [ib.AdamW(0.1, weight_decay=1), ib.GD(0.01, weight_decay=1), ib.Muon(0.1), ib.Steepest(1, 0.1)],
    ids=str,
)
def test_a_frozen_layer_is_a_constant_in_training(frozen, rule):
    whole, head, features = frozen
    ours = ib.train(whole, X, y, optimizer=rule, steps=5)
    theirs = ib.train(head, features, y, optimizer=rule, steps=5)
    assert_allclose(ours.decision_function(X), theirs.decision_function(features), atol=1e-12)


def test_a_frozen_layer_is_a_constant_everywhere_else(frozen):
    def results(model, data):
        potential = lv.NetworkLoss(model, data, y, prior_scale=1)
        chains = lv.sample(potential, potential.flatten(model.weights), lv.SGLD(0.01), steps=5)
        flowed = ib.flow(model, data, y, time=0.1).decision_function(data)
        return [*chains.last.flat, *flowed, ib.sharpness(model, model.weights, data, y)]

    whole, head, features = frozen
    assert lv.NetworkLoss(whole, X, y).dim == 3
    assert_allclose(results(whole, X), results(head, features), 1e-6)


def test_weights_stored_with_their_frozen_layers_still_predict(frozen):
    weights = [np.ones((2, 3)), np.zeros(2), np.ones((1, 2)), np.zeros(1)]
    assert_allclose(frozen[0].forward(weights, X), 2 * np.tanh(X.sum(1)))
    with pytest.raises(ValueError, match="only those that need a gradient"):
        ib.train(frozen[0], X, y, init=weights)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("data", [X, TOKENS], ids=["reals", "tokens"])
def test_checkpoints(reentrant, data):
    def network(call):
        def function(net, x):
            x = x if data is X else net.table(x).sum(1)
            return call(lambda x: net.first(x.float()).sin(), x)

        net = Net(function)
        net.table.requires_grad_(False)
        return net

    checkpointed = network(lambda part, x: checkpoint(part, x, use_reentrant=reentrant))
    assert_as_pytorch(checkpointed, data, network(lambda part, x: part(x)))


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda net, x: net.table(x).mean(1), TOKENS),
        (lambda net, x: net.table.weight[x[:, 0]] + net.first(x.float()), TOKENS),
        (lambda net, x: net.first(F.one_hot(x, 5).float()[:, :, 1]), TOKENS),
        (lambda net, x: net.first(torch.eye(5)[x][:, :, 1]), TOKENS),
        (lambda net, x: net.first(x.float()), X),
        (lambda net, x: net.first(x.to(torch.float32).type(torch.FloatTensor)), X),
        (lambda net, x: net.first(x.relu_() @ torch.ones(3, 3)), X),
        (lambda net, x: net.first(torch.from_numpy(np.float32(x.numpy()))), X),
        (lambda net, x: net.first(net.first(x)), X),
    ],
    ids=range(9),
)
def test_tokens_and_named_dtypes(function, data):
    assert_as_pytorch(Net(function), data)


def test_a_cast_to_float32_costs_no_digits():
    plain, cast = (Net(f) for f in (lambda n, x: n.first(x), lambda n, x: n.first(x.float())))
    models = ib.torch.Model(plain), ib.torch.Model(cast)
    assert_array_equal(*(model.forward(model.weights, X) for model in models))


def test_ties_buffers_and_parametrisations():
    tied = Net(lambda net, x: net.other(net.first(x) * net.gain), other=nn.Linear(3, 3))
    tied.other.weight = tied.first.weight
    tied.register_buffer("gain", torch.tensor([1.0, 2, 3]))
    assert_as_pytorch(tied, X)
    parametrisations = nn.utils.parametrizations
    for wrap in (
        parametrisations.weight_norm,
        parametrisations.spectral_norm,
        nn.utils.weight_norm,
    ):
        net = Net(lambda net, x: net.first(x))
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            wrap(net.first)
        assert_as_pytorch(net.eval(), X)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("wrap", [torch.jit.script, lambda m: torch.compile(m, backend="eager")])
def test_compiled_modules(wrap):
    layer = nn.Linear(3, 1)
    assert_as_pytorch(nn.Sequential(wrap(copy.deepcopy(layer))), X, layer)


def test_sequence_models():
    encoder = nn.TransformerEncoderLayer(3, 1, 4, dropout=0, batch_first=True)
    assert_as_pytorch(Net(lambda net, x: net.body(net.table(x))[:, -1], body=encoder), TOKENS)
    recurrent = Net(
        lambda net, x: net.body(net.table(x), torch.zeros(1, len(x), 3))[1][0],
        body=nn.GRU(3, 3, batch_first=True),
    )
    assert_as_pytorch(recurrent, TOKENS)


def test_a_padding_row_is_a_constant():
    net = Net(lambda net, x: net.table(x).sum(1), table=nn.Embedding(5, 3, padding_idx=0))
    assert_as_pytorch(net, TOKENS)
    assert not ib.train(ib.torch.Model(net), TOKENS, y, steps=3).weights[0][0].any()


def test_classes_that_the_data_lack():
    module = nn.Sequential(nn.Embedding(5, 4), nn.Flatten(), nn.Linear(12, 7)).double()
    model, labels = ib.torch.Model(module), 2 * (TOKENS[:, 0] % 3) + 1
    run = ib.train(model, TOKENS, labels, loss="logistic", init=model.weights, steps=0)
    wanted = F.cross_entropy(module(torch.tensor(TOKENS)), torch.tensor(labels), reduction="sum")
    assert np.exp(run.log_loss) == pytest.approx(wanted.item())
    assert run.classes.tolist() == list(range(7))
    assert ib.train(model, TOKENS, labels, loss="logistic", steps=100).score(TOKENS, labels) == 1
    with pytest.raises(ValueError, match="or whole numbers from 0 to 6"):
        ib.train(model, TOKENS, labels + 2)
    with pytest.raises(ValueError, match="X has fractions"):
        run.predict(TOKENS + 0.5)
    with pytest.raises(ValueError, match=r"the module fails on X .* out of range"):
        run.predict(TOKENS + 5)


@pytest.mark.parametrize(
    ("function", "part"),
    [
        (lambda net, x: net.part(x), nn.BatchNorm1d(3)),
        (lambda net, x: net.part(x), nn.Dropout(0.001)),
        (lambda net, x: net.part(x), nn.RReLU()),
        (lambda net, x: F.dropout(x, 0.1, net.training), None),
        (lambda net, x: net.part(x, x, x)[0], nn.MultiheadAttention(3, 1, dropout=0.1)),
        (lambda net, x: net.part(x), nn.TransformerEncoderLayer(3, 1, 4)),
    ],
    ids=range(6),
)
def test_training_mode_is_refused_where_it_matters(function, part):
    net = Net(function, part=part)
    nn.init.zeros_(net.last.weight)  # which hides the mode at the module's own weights
    with pytest.raises(ValueError, match=r"training mode.*module\.eval\(\)"):
        ib.train(ib.torch.Model(net), X, y, steps=1)
    assert_as_pytorch(net.eval(), X)


def test_what_cannot_be_trained_is_named():
    aliased, hooked, outside = Net(None, other=nn.Linear(3, 3)), Net(None), nn.Linear(3, 3)
    aliased.other.weight.data = aliased.first.weight.data
    hooked.first.bias.register_hook(torch.zeros_like)
    for module, message in [
        (Net(lambda net, x: F.dropout(x)).eval(), "change from call to call"),
        (Net(lambda net, x: net.first(x).detach()), "the module's first.weight. Autograd misses"),
        (Net(lambda net, x: outside(x)), "plain list or a lambda"),
        (Net(lambda net, x: net.table(x)), "the module fails on X"),
        (aliased, "same memory"),
        (hooked, "gradient hook"),
    ]:
        with pytest.raises(ValueError, match=message):
            ib.train(ib.torch.Model(module), X, y, steps=1)


def test_a_used_model_is_copied_and_pickled(frozen):
    model = frozen[0]
    wanted = model.forward(model.weights, X)
    model.gradient(model.init(3), X, X[:, 0])
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.forward(twin.weights, X), wanted)
