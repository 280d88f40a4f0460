"""Models, losses, optimisers and sharpness, beside PyTorch's autograd and optimisers."""

import copy

import numpy as np
import pytest
from helpers import LogCosh, Relu, Rmsprop, flat, variant_data
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib

torch = pytest.importorskip("torch")
F = torch.nn.functional


class Brier(ib.Loss):
    def value(self, outputs, y):
        return np.square(outputs - self.wanted(outputs, y)).reshape(len(y), -1).sum(axis=1)

    def gradient(self, outputs, y):
        return 2 * (outputs - self.wanted(outputs, y))

    @staticmethod
    def wanted(outputs, y):
        return y if outputs.ndim == 1 else np.eye(outputs.shape[1])[y]


def losses_of(loss, f, y):
    """Each example's."""
    if loss == "squared" or isinstance(loss, LogCosh):
        each = (f - y) ** 2 / 2 if loss == "squared" else (f - y).cosh().log()
        return each.reshape(len(y), -1).sum(1)
    if isinstance(loss, Brier):
        return (f - y) ** 2 if f.ndim == 1 else ((f - F.one_hot(y, f.shape[1])) ** 2).sum(1)
    if f.ndim == 1:
        return {"exponential": torch.exp, "logistic": F.softplus, "hinge": lambda m: F.relu(1 + m)}[
            loss
        ](-y * f)
    if loss == "hinge":
        return F.relu(1 + f - f.gather(1, y[:, None])).sum(1) - 1
    softmax = F.cross_entropy(f, y, reduction="none")
    return softmax if loss == "logistic" else softmax.expm1()


def convolved(x, w):
    shifts = [x.roll(-k, 1) for k in range(len(w))]
    return torch.stack(shifts, -1) @ w / x.shape[1] ** 0.5


def with_ones(x):
    return F.pad(x, (0, 1), value=1)


MODELS = {
    "relu": (Relu(), lambda w, x: F.relu(x @ w[0]) @ w[1]),
    "relu, 3 outputs": (Relu(outputs=[3]), lambda w, x: F.relu(x @ w[0]) @ w[1]),
    "plain": (ib.FullyConnected(1, intercept=True), lambda w, x: with_ones(x) @ w[0]),
    "matrices": (
        ib.FullyConnected(2, width=4, outputs=3, intercept=True),
        lambda w, x: with_ones(x) @ w[0] @ w[1],
    ),
    "diagonal": (ib.Diagonal(2, intercept=True), lambda w, x: x @ (w[0] * w[1]) + w[2].prod()),
    "tied": (
        ib.Diagonal(3, tied=True, intercept=True),
        lambda w, x: x @ (w[0] ** 3 - w[1] ** 3) + w[2][0] ** 3 - w[2][1] ** 3,
    ),
    "convolution": (
        ib.Convolutional(3, intercept=True),
        lambda w, x: convolved(convolved(x, w[0]), w[1]) @ w[2] + w[3].prod(),
    ),
    "convolution, 3 outputs": (
        ib.Convolutional(2, outputs=3, intercept=True),
        lambda w, x: convolved(x, w[0]) @ w[1] + w[2].prod(0),
    ),
    "short filter": (
        ib.Convolutional(2, kernel_size=2, outputs=3),
        lambda w, x: convolved(x, w[0]) @ w[1],
    ),
}
LOSSES = ["exponential", "logistic", "hinge", "squared", LogCosh(), Brier()]
RULES = [
    (ib.GD(0.002, momentum=0.8), lambda w: torch.optim.SGD(w, 0.002, momentum=0.8)),
    (ib.Adam(0.01, eps=1e-3), lambda w: torch.optim.Adam(w, 0.01, eps=1e-3)),
    (Rmsprop(), lambda w: torch.optim.RMSprop(w, 0.001, eps=1e-3)),
]


def posed(name, loss, count=21):
    net, forward = MODELS[name]
    start = net.init((6,), scale=0.4)
    outputs = net.forward(start, np.ones((1, 6))).size
    kind = "squared" if loss == "squared" or isinstance(loss, LogCosh) else "logistic"
    return net, forward, start, *variant_data(ib.FullyConnected(outputs=outputs), (6,), kind, count)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_weighted_training_and_its_test_curve(name, loss):
    net, forward, start, X, y = posed(name, loss, count=75)
    weights = np.random.default_rng(1).integers(0, 3, 75) / 2
    inputs, targets, shares = map(torch.from_numpy, (X, y, weights))
    for ours, make in RULES:
        options = {"loss": loss, "optimizer": ours, "init": start, "sample_weight": weights}
        run = ib.train(net, X, y, steps=8, test=(X[:9] + 1, y[:9]), **options)
        tensors = [torch.tensor(layer, requires_grad=True) for layer in start]
        theirs, curves = make(tensors), []
        for step in range(9):
            total = losses_of(loss, forward(tensors, inputs), targets) @ shares
            tested = losses_of(loss, forward(tensors, inputs[:9] + 1), targets[:9]).sum()
            curves.append([total.item(), tested.item()])
            if step < 8:
                theirs.zero_grad()
                total.backward()
                theirs.step()
        assert_allclose(flat(run.weights), flat([w.detach() for w in tensors]), rtol=0, atol=1e-10)
        found = np.exp(run.history["log_loss"]), run.history["test_loss"]
        assert_allclose(np.transpose(found), curves, rtol=1e-10)
        assert_allclose(run.decision_function(X), forward(tensors, inputs).detach(), atol=1e-10)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_sharpness_and_the_langevin_potential(name, loss):
    net, forward, start, X, y = posed(name, loss)

    def total(point):
        parts = point.split([layer.size for layer in start])
        layers = [part.reshape(layer.shape) for part, layer in zip(parts, start, strict=True)]
        return losses_of(loss, forward(layers, torch.from_numpy(X)), torch.from_numpy(y)).sum()

    point = torch.from_numpy(flat(start))
    wanted = np.linalg.eigvalsh(torch.autograd.functional.hessian(total, point))[-1]
    assert ib.sharpness(net, start, X, y, loss=loss) == pytest.approx(wanted, rel=1e-9, abs=1e-9)

    potential = ib.langevin.NetworkLoss(net, X, y, loss=loss)
    assert potential.value(flat(start)) == pytest.approx(total(point).item(), 1e-12)
    gradient = torch.autograd.functional.jacobian(total, point)
    assert_allclose(potential.gradient(flat(start)), gradient, atol=1e-11)


@pytest.mark.parametrize("name", MODELS)
def test_forward_and_gradient(name):
    net, forward, start, X, slopes = posed(name, "squared")
    tensors = [torch.tensor(layer, requires_grad=True) for layer in start]
    (outputs := forward(tensors, torch.from_numpy(X))).backward(torch.from_numpy(slopes))
    assert_allclose(net.forward(start, X), outputs.detach(), atol=1e-13)
    for ours, tensor in zip(net.gradient(start, X, slopes), tensors, strict=True):
        assert_allclose(ours, tensor.grad.numpy(), atol=1e-12, strict=True)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_module_trains_as_in_pytorch_and_is_left_alone(outputs, tmp_path):
    nn = torch.nn
    module = nn.Sequential(
        *(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.ReLU(inplace=True), nn.Dropout()),
        *(nn.Flatten(), nn.Linear(12, outputs)),
    )
    module[0].bias.requires_grad = False
    before, model = copy.deepcopy(module), ib.torch.Model(module.eval())
    X, y = variant_data(ib.FullyConnected(outputs=outputs), (2, 6), count=20)
    rule = ib.Adam(0.01, eps=1e-3)
    with torch.no_grad():
        run = ib.train(model, X, y, loss="logistic", optimizer=rule, init=model.weights, steps=10)
    assert all(p.grad is None and p.dtype == torch.float32 for p in module.parameters())
    assert all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))

    theirs = torch.optim.Adam(before.double().eval().parameters(), 0.01, eps=1e-3)
    for _ in range(10):
        theirs.zero_grad()
        scores = before(torch.from_numpy(X)).squeeze(1)
        losses_of("logistic", scores, torch.from_numpy(y)).sum().backward()
        theirs.step()
    trained = [p.detach() for p in before.parameters() if p.requires_grad]
    assert_allclose(flat(run.weights), flat(trained), atol=1e-10)
    run.save(tmp_path / "run")
    assert_array_equal(ib.load(tmp_path / "run", net=model).predict(X), run.predict(X))


def test_a_modules_mistakes_are_named():
    X, y = ib.datasets.make_separable(8, 3)
    with pytest.raises(ValueError, match="degree is 1, which fails Euler"):
        ib.train(
            ib.torch.Model(torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Tanh()), degree=1),
            X,
            y,
        )
    with pytest.raises(TypeError, match=r"wrap it as ibfast\.torch\.Model"):
        ib.train(torch.nn.Linear(3, 1), X, y)
    with pytest.raises(ValueError, match="no parameters"):
        ib.torch.Model(torch.nn.ReLU())
