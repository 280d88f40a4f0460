"""The PyTorch adapters."""

import copy
import functools

import numpy as np
import pytest
import reference

import ibfast as ib

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")  # within forward mode

CASES = [
    ("circular_conv", (2, 7), (3,), {}),
    ("circular_conv", (5,), (2, 1, 8), {"origin": "center", "norm": None}),
    ("circular_conv", (2, 1, 3, 4), (2, 2, 3), {"ndim": 2}),
    ("conv_layer", (2, 3, 6), (2, 3, 4), {"origin": "center"}),
    ("conv_layer", (1, 2, 3, 4), (3, 2, 4, 2), {"norm": None}),
]
GENERAL = [
    ("circular_conv", (2, 3, 2), (2, 2, 3), {"ndim": 3}),
    *[("convolve", (2, 5), (4,), {"mode": mode}) for mode in ("full", "same", "valid", "causal")],
    ("convolve", (2, 1), (2, 4, 3), {"mode": "valid", "ndim": 2}),
    ("convolve", (1, 3), (4, 2), {"mode": "same", "ndim": 2}),
    ("conv_layer", (1, 4, 6), (2, 2, 3), {"padding": "causal", "groups": 2, "dilation": 2}),
    ("conv_layer", (1, 1, 5), (2, 1, 3), {"stride": 2, "dilation": 3, "origin": "center"}),
    ("conv_layer", (1, 2, 3, 4), (1, 2, 2, 2), {"padding": [(0, 3), 1], "stride": (2, 1)}),
]


def draw(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    options = {"generator": generator, "dtype": dtype if dtype.is_complex else None}
    return [torch.randn(shape, **options).to(dtype).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize(("name", "x", "w", "options"), CASES + GENERAL)
def test_derivatives(name, x, w, options, dtype):
    function = functools.partial(getattr(ib.torch, name), **options)
    operands, fast = draw(x, w, dtype=dtype), {"fast_mode": True}
    assert torch.autograd.gradcheck(function, operands, check_forward_ad=True, **fast)
    assert torch.autograd.gradgradcheck(function, operands, check_fwd_over_rev=True, **fast)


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


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize(("name", "x", "w", "options"), CASES + GENERAL)
def test_the_way_for_other_devices(name, x, w, options, dtype):
    class Elsewhere(torch.Tensor):
        is_cpu = False

    x, w = (one.detach() for one in draw(x, w, dtype=dtype))
    found = getattr(ib.torch, name)(x.as_subclass(Elsewhere), w, **options)
    assert isinstance(found, Elsewhere)
    np.testing.assert_allclose(
        found, getattr(ib, name)(x.numpy(), w.numpy(), **options), atol=1e-13
    )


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


@pytest.mark.parametrize("bias", [2, (1, 1), "same", 0.5, None])
def test_a_stride_is_not_taken_for_bias(bias):
    with pytest.raises(TypeError, match="expected True or False"):
        ib.torch.CircularConv2d(3, 4, 3, bias)
    assert ib.torch.CircularConv1d(3, 4, 3, 0).bias is None
    assert ib.torch.CircularConv1d(3, 4, 3, np.True_).bias is not None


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


@pytest.mark.parametrize("options", [{"weight_decay": 0.3}, {"maximize": True, "weight_decay": 2}])
def test_cold_sgld_is_sgd(options):
    (ours,), (theirs,) = draw((5,)), draw((5,))
    descend(ib.torch.SGLD([{"params": [ours], **options}], 0.1, temperature=0), 4)
    descend(torch.optim.SGD([theirs], 0.1, **options), 4)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_has_the_counters_noise(dtype):
    x, wanted = torch.zeros(50, dtype=dtype), np.zeros(50, np.float32)
    x.grad, optimizer = torch.zeros_like(x), ib.torch.SGLD([x], 0.5, seed=2**40)
    optimizer.state[x]["step"] = 2**33
    optimizer.step()
    ib.sgld_step(wanted, np.zeros(50), step_size=0.5, seed=2**40, step=2**33)
    assert torch.equal(x, torch.from_numpy(wanted).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_keeps_small_steps(dtype):
    """The variance of an Ornstein-Uhlenbeck process, from a start where a step is below an ulp."""
    x, rate, steps = torch.full((4000,), 16.0, dtype=dtype), 1e-5, 200
    x.grad, optimizer = torch.zeros_like(x), ib.torch.SGLD([x], rate, weight_decay=20)
    for _ in range(steps):
        optimizer.step()
        stored, optimizer = optimizer.state_dict(), ib.torch.SGLD([x], 1)
        optimizer.load_state_dict(stored)
    kept = (1 - 20 * rate) ** steps
    rounding = (8 * torch.finfo(dtype).eps) ** 2 / 12
    assert x.double().mean() == pytest.approx(16 * kept, abs=0.005)
    assert x.double().var() == pytest.approx((1 - kept**2) / 20 + rounding, 0.08)
    x.fill_(1)
    optimizer.step()
    assert x.double().mean() == pytest.approx(1, abs=0.005)


def test_sgld_resumes_a_state_without_the_later_options():
    (x,), (twin,) = draw((4,)), draw((4,))
    resumed = ib.torch.SGLD([x], 9, weight_decay=1)
    group = {"lr": 0.1, "temperature": 1.0, "seed": 3, "params": [0]}
    resumed.load_state_dict({"state": {}, "param_groups": [group]})
    descend(resumed, 2)
    descend(ib.torch.SGLD([twin], 0.1, seed=3), 2)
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
    with pytest.warns(UserWarning, match="no momentum"):
        ib.torch.SGLD([{"params": draw((3,)), "momentum": 0.9}], 1)
    for device in ("cpu", "meta"):
        with pytest.raises(ValueError, match="w has shape"):
            ib.torch.conv_layer(*(one.to(device) for one in draw((2, 3, 8), (4, 2, 3))))
