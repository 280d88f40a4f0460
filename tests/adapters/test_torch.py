"""The PyTorch adapters."""

import copy
import functools

import numpy as np
import pytest
import reference

import ibfast as ib

torch = pytest.importorskip("torch")

CASES = [
    ("circular_conv", (2, 7), (3,), {}),
    ("circular_conv", (5,), (2, 1, 8), {"origin": "center", "norm": None}),
    ("circular_conv", (2, 1, 3, 4), (2, 2, 3), {"ndim": 2}),
    ("conv_layer", (2, 3, 6), (2, 3, 4), {"origin": "center"}),
    ("conv_layer", (1, 2, 3, 4), (3, 2, 4, 2), {"norm": None}),
]


def draw(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype).requires_grad_() for shape in shapes]


@pytest.mark.parametrize(("name", "x", "w", "options"), CASES)
def test_derivatives(name, x, w, options):
    function, operands = functools.partial(getattr(ib.torch, name), **options), draw(x, w)
    assert torch.autograd.gradcheck(function, operands)
    assert torch.autograd.gradgradcheck(function, operands)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("name", "x", "w", "options"), CASES)
def test_precisions_and_devices(name, x, w, options, dtype):
    function, operands = getattr(ib.torch, name), draw(x, w, dtype=dtype)
    plain = {"circular_conv": reference.conv, "conv_layer": reference.layer}[name]
    wanted = plain(*(one.detach().double().numpy() for one in operands), **options)
    y = function(*operands, **options)
    y.sum().backward()
    assert y.dtype == operands[1].grad.dtype == dtype
    assert (
        abs(y.detach().double().numpy() - wanted).max()
        < 4 * torch.finfo(dtype).eps * abs(wanted).max()
    )
    assert function(*(one.to("meta") for one in operands), **options).shape == y.shape


def test_nothing_is_copied(monkeypatch):
    seen, kernel = [], ib.kernels.conv_layer

    def watched(x, w, **options):
        seen.extend([x, w, kernel(x, w, **options)])
        return seen[-1]

    monkeypatch.setattr(ib.kernels, "conv_layer", watched)
    x, w = draw((2, 3, 8), (4, 3, 2))
    y = ib.torch.conv_layer(x, w)
    assert [one.ctypes.data for one in seen] == [one.data_ptr() for one in (x, w, y)]


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("size", "kernel"), [((9,), 4), ((8,), 5), ((6, 7), 3), ((6, 7), (2, 6))])
def test_modules_stand_in(size, kernel, bias):
    options = {"padding": "same", "padding_mode": "circular", "bias": bias}
    theirs = getattr(torch.nn, f"Conv{len(size)}d")(3, 4, kernel, **options)
    ours = getattr(ib.torch, f"CircularConv{len(size)}d")(3, 4, kernel, bias)
    ours.load_state_dict(theirs.state_dict())
    (x,) = draw((2, 3, *size), dtype=torch.float32)
    torch.testing.assert_close(ours(x[0]), theirs(x[0]))
    gradients = [
        torch.autograd.grad(one(x).relu_().sum(), [x, *one.parameters()]) for one in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients)


def descend(optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        sum(
            one.float().square().sum()
            for group in optimizer.param_groups
            for one in group["params"]
        ).backward()
        optimizer.step()


def test_sgld_groups():
    first, second, frozen = draw((5, 3), (4,), (2,))
    before = [one.detach().numpy().copy() for one in (first, second, frozen)]
    groups = [{"params": [first]}, {"params": [second, frozen], "lr": 0.5, "temperature": 3}]
    optimizer = ib.torch.SGLD(groups, lr=0.1, seed=7)
    assert optimizer.step(lambda: (first.sum() + second.sum()).backward() or 4) == 4
    wanted = before[0].ravel() - 0.1 + np.sqrt(0.2) * reference.noise(15, 7, 0, 0)
    np.testing.assert_allclose(first.detach().ravel(), wanted)
    np.testing.assert_allclose(
        second.detach(), before[1] - 0.5 + np.sqrt(3) * reference.noise(4, 7, 1, 0)
    )
    np.testing.assert_array_equal(frozen.detach(), before[2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_sgld_samples_and_resumes(dtype):
    (x,) = draw((20000,), dtype=dtype)
    optimizer = ib.torch.SGLD([x], 0.1, seed=3)
    descend(optimizer, 30)
    assert x.detach().float().var() == pytest.approx(0.5 / 0.9, 0.05)
    resumed = ib.torch.SGLD([twin := x.detach().clone().requires_grad_()], 9)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    descend(optimizer, 3)
    descend(resumed, 3)
    assert torch.equal(x, twin)


def test_autograd_notices_a_step():
    (x,) = draw((3,))
    loss, x.grad = x.square().sum(), torch.ones_like(x)
    ib.torch.SGLD([x], 0.1).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_refusals():
    with pytest.raises(TypeError, match="x is array"):
        ib.torch.circular_conv(np.ones(3), torch.ones(3))
    with pytest.raises(ValueError, match="lr is -1"):
        ib.torch.SGLD(draw((3,)), -1)
    for dtype in (torch.float32, torch.float16):
        with pytest.raises(ValueError, match="w has shape"):
            ib.torch.conv_layer(*draw((2, 3, 8), (4, 2, 3), dtype=dtype))
