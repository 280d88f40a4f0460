"""The stand-ins for PyTorch's convolutions, beside the originals."""

import numpy as np
import pytest

import ibfast as ib

torch = pytest.importorskip("torch")
close, F = torch.testing.assert_close, torch.nn.functional
pytestmark = pytest.mark.filterwarnings(
    "ignore:Using padding='same'", "ignore::DeprecationWarning:torch", "ignore::FutureWarning"
)


@pytest.fixture
def calls(monkeypatch):
    """The shapes of the inputs that reach ibfast's kernel."""
    seen, kernel = [], ib.kernels.conv_layer
    monkeypatch.setattr(
        ib.kernels, "conv_layer", lambda x, w, **rest: seen.append(x.shape) or kernel(x, w, **rest)
    )
    return seen


def choose(monkeypatch, ours):
    monkeypatch.setattr(ib.torch._drop_in, "_is_faster", lambda *_: ours)


def with_gradients(layer, x):
    y = layer(x := x.clone().requires_grad_())
    return y, torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize("seed", range(60))
def test_random_modules(seed, ours, monkeypatch, calls):
    choose(monkeypatch, ours)
    torch.manual_seed(seed)
    rng, ndim = np.random.default_rng(seed), seed % 3 + 1

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def sizes(low, high):
        return tuple(rng.integers(low, high, ndim).tolist())

    groups, padding = pick(1, 1, 3), pick("same", "same", "valid", 1, sizes(0, 4))
    arguments = (
        *(groups * pick(1, 2, 5) for _ in range(2)),
        sizes(1, 5),
        1 if padding == "same" else sizes(1, 4),
        padding,
        sizes(1, 3),
        groups,
        pick(True, False),
        pick("zeros", "zeros", "circular", "circular", "reflect", "replicate"),
    )
    layers = [getattr(one, f"Conv{ndim}d")(*arguments).double() for one in (ib.torch, torch.nn)]
    layers[0].load_state_dict(layers[1].state_dict())
    x = torch.randn(*pick((), (1,), (3,)), arguments[0], *sizes(7, 12), dtype=torch.float64)
    close(*(with_gradients(layer, x) for layer in layers))
    assert len(calls) == ours


@pytest.mark.parametrize(
    ("x", "w", "ours"),
    [
        ((4, 16, 56, 56), (16, 1, 31, 31), True),
        ((4, 8, 2048), (8, 8, 255), True),
        ((4, 64, 14, 14), (64, 64, 1, 1), False),
        ((1, 256, 7, 7), (256, 256, 3, 3), False),
        ((1, 1, 8), (1, 1, 3), False),
        ((4, 32, 28, 28), (32, 1, 3, 3), False),
    ],
)
def test_the_choice(x, w, ours, calls):
    torch.manual_seed(0)
    x, w, name = torch.randn(x), torch.randn(w) / 30, f"conv{len(x) - 2}d"
    options = {"padding": "same", "groups": x.shape[1] // w.shape[1]}
    found, wanted = (getattr(one, name)(x, w, **options) for one in (ib.torch, F))
    close(found, wanted, rtol=0, atol=2e-5)
    assert len(calls) == ours


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_code_chooses_too(dynamic, calls):
    layers = torch.nn.Sequential(ib.torch.Conv1d(8, 8, 255, padding=127), ib.torch.Conv1d(8, 64, 1))
    compiled = torch.compile(layers.double(), fullgraph=True, dynamic=dynamic, backend="aot_eager")
    x = torch.randn(4, 8, 2048, dtype=torch.float64)
    found = compiled(x)
    assert calls[:1] == [x.shape]
    close(found, layers(x))


def test_channels_last_stays_so(monkeypatch):
    choose(monkeypatch, True)
    x, w = torch.randn(2, 3, 5, 6), torch.randn(4, 3, 2, 2)
    last = [one.contiguous(memory_format=torch.channels_last) for one in (x, w)]
    for operands in [(x, w), (last[0], w), (x, last[1])]:
        close(ib.torch.conv2d(*operands), F.conv2d(*operands), check_stride=True)


@pytest.mark.parametrize(
    "wrong",
    [
        {"stride": 2, "padding": "same"},
        {"padding": "causal"},
        {"padding": -1},
        {"groups": 3},
        {"dilation": 99},
        {"bias": torch.ones(1)},
        {"bias": torch.ones(8, dtype=torch.float64)},
        {"weight": torch.ones(8, 8, 255, dtype=torch.float64)},
        {"input": torch.ones(4, 8, 300, 300), "weight": torch.ones(8, 8, 15, 15)},
    ],
)
def test_errors_are_pytorchs(wrong):
    arguments = {"input": torch.ones(4, 8, 2048), "weight": torch.ones(8, 8, 255)} | wrong
    with pytest.raises(RuntimeError) as theirs:
        F.conv1d(**arguments)
    with pytest.raises(RuntimeError) as ours:
        ib.torch.conv1d(**arguments)
    assert str(ours.value) == str(theirs.value)


def test_a_circular_filter_may_wrap_many_times():
    layer, x = ib.torch.CircularConv1d(1, 1, 9, False), torch.ones(1, 1, 2)
    close(layer(x), layer.weight.sum() * x)
