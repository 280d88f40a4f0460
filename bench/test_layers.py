"""Layers with channels, and a training step with bounded kernels, beside PyTorch."""

import functools

import numpy as np
import pytest
import scipy.fft
import torch
from torch import nn

import ibfast as ib

torch.set_num_threads(1)


def through_fft(x, w, contract):
    size, taps = x.shape[-1], w.shape[-1]
    placed = nn.functional.pad(w, (0, size - taps) * 2).roll([-((taps - 1) // 2)] * 2, (2, 3))
    return torch.fft.irfft2(contract(torch.fft.rfft2(x), torch.fft.rfft2(placed).conj()))


def by_einsum(x, w):
    return torch.einsum("bihw,oihw->bohw", x, w)


def by_frequency(x, w):
    """With each frequency's matrices contiguous, as a batched product likes them."""
    product = x.permute(2, 3, 0, 1).contiguous() @ w.permute(2, 3, 1, 0).contiguous()
    return product.permute(2, 3, 0, 1)


@pytest.mark.parametrize("taps", [9, 15, 32])
def test_layer(race, taps):
    """Every contestant goes forward and backward through autograd, ibfast too."""
    torch.manual_seed(0)
    x, grad = torch.randn(32, 16, 32, 32, requires_grad=True), torch.randn(32, 16, 32, 32)
    layer = nn.Conv2d(16, 16, taps, padding="same", padding_mode="circular", bias=False)
    w = layer.weight

    def both(forward):
        return lambda: (y := forward(), *torch.autograd.grad(y, (x, w), grad))

    ours = both(lambda: ib.torch.conv_layer(x, w, norm=None, origin="center"))
    peers = {
        "nn.Conv2d": both(lambda: layer(x)),
        "torch.fft": both(lambda: through_fft(x, w, by_einsum)),
        "torch.fft, bmm": both(lambda: through_fft(x, w, by_frequency)),
    }
    for peer in peers.values():
        for theirs, own in zip(peer(), ours(), strict=True):
            assert (theirs - own).abs().max() < 1e-4 * own.abs().max()
    flops = (5 * 32 + 3 * 16) * 16 * 2.5 * 1024 * 10 + 3 * 8 * 32 * 16 * 16 * 514  # FFTs, products
    limits = {"moved": 5 * x.nbytes, "flops": flops, "dtype": "float32"}
    race(
        "conv_layer, 32 x 16 x 32 x 32", f"kernel {taps}", ours, peers, target=2, rounds=7, **limits
    )


def zero_padded(x, w, contract):
    """A "same" layer through `torch.fft`, on the least good grid that keeps the ends apart."""
    size, half = x.shape[-1], w.shape[-1] // 2
    grid = [scipy.fft.next_fast_len(size + half, real=True)] * 2
    spectra = contract(torch.fft.rfft2(x, grid), torch.fft.rfft2(w.flip(2, 3), grid))
    return torch.fft.irfft2(spectra, grid)[..., half : half + size, half : half + size]


def race_same_padding(race, table, row, shape, taps, groups, target):
    """Race `conv_layer`, and then the adapter, against the peers going forward."""
    torch.manual_seed(0)
    x, w = torch.randn(shape), torch.randn(shape[1], shape[1] // groups, taps, taps)
    last = [one.contiguous(memory_format=torch.channels_last) for one in (x, w)]
    options = {"padding": taps // 2, "groups": groups}
    contract = by_frequency if groups == 1 else lambda x, w: x.mul_(w[:, 0])
    peers = {
        "conv2d": lambda: nn.functional.conv2d(x, w, **options),
        "conv2d, NHWC": lambda: nn.functional.conv2d(*last, **options),
        "torch.fft": lambda: zero_padded(x, w, contract),
    }
    if groups == 1 and taps < 5:  # many times slower than the others
        del peers["torch.fft"]
    ours = {"": functools.partial(ib.conv_layer, x.numpy(), w.numpy(), norm=None, **options)}
    if groups == 1:
        ours[", in PyTorch"] = lambda: ib.torch.conv2d(*last, **options)
    wanted = peers["conv2d, NHWC"]()
    for work in (peers | ours).values():
        assert (torch.as_tensor(work()) - wanted).abs().max() < 1e-5 * wanted.abs().max()
    for name, work in ours.items():
        race(table + name, row, work, peers, target=target, rounds=7)


@pytest.mark.parametrize(
    ("channels", "size", "taps", "target"),
    [(32, 56, 31, 4), (128, 28, 13, 1.5), (256, 14, 13, 1.5), (96, 56, 7, 1), (384, 14, 7, 1)],
)
def test_depthwise(race, channels, size, taps, target):
    row, shape = f"{channels} x {size} x {size}, kernel {taps}", (16, channels, size, size)
    race_same_padding(race, "Depthwise layers, batch 16", row, shape, taps, channels, target)


@pytest.mark.parametrize(
    ("batch", "channels", "size", "taps"),
    [
        (1, 64, 56, 3),
        (1, 256, 14, 3),
        (1, 64, 32, 5),
        (1, 128, 64, 7),
        (1, 32, 32, 15),
        (8, 64, 32, 3),
        (8, 64, 16, 5),
        (8, 32, 32, 9),
        (32, 16, 32, 3),
        (32, 128, 8, 3),
        (32, 32, 16, 7),
        (32, 16, 32, 15),
    ],
)
def test_dense(race, batch, channels, size, taps):
    row = f"{batch} x {channels} x {size} x {size}, kernel {taps}"
    race_same_padding(race, "Dense layers", row, (batch, channels, size, size), taps, 1, 0.9)


def by_conv2d(X, first, last):
    padded = nn.functional.pad(X[:, None], (0, 7, 0, 7), "circular")
    return nn.functional.conv2d(padded, first).flatten(1) @ last.ravel() / 28


def by_fft(X, first, last):
    spectra = torch.fft.rfft2(X[:, None]) * torch.fft.rfft2(first[:, 0], (28, 28)).conj()
    return torch.fft.irfft2(spectra).flatten(1) @ last.ravel() / 28


def by_predictor(X, first, last):
    """ibfast's own shortcut: the layers are multiplied out before they meet the data."""
    spectrum = (torch.fft.rfft2(first[:, 0], (28, 28)) * torch.fft.rfft2(last)).sum(0)
    return X.flatten(1) @ (torch.fft.irfft2(spectrum).ravel() / 28)


@pytest.mark.parametrize(
    ("row", "forms", "steps"),
    [("layer by layer", [by_conv2d, by_fft], 100), ("predictor first", [by_predictor], 1000)],
)
def test_bounded_step(race, dataset, row, forms, steps):
    X, y = dataset("mnist01_jagadeesan")
    net = ib.Convolutional(kernel_size=8, channels=4)
    start, rows = (
        net.init(X.shape[1:]),
        torch.tensor(np.where(y == y.max(), X.T, -X.T).T).double().contiguous(),
    )

    def ours():
        return ib.train(
            net, X, y, optimizer=ib.GD(1e-4), steps=steps, init=start, records=2
        ).weights

    def peer(margins):
        def run():
            layers = [torch.tensor(layer, requires_grad=True) for layer in start]
            for _ in range(steps):
                gradients = torch.autograd.grad(margins(rows, *layers).neg().exp().sum(), layers)
                with torch.no_grad():
                    torch._foreach_add_(layers, gradients, alpha=-1e-4)
            return layers

        for theirs, own in zip(run(), ours(), strict=True):
            np.testing.assert_allclose(theirs.detach(), own, atol=1e-9)
        return run

    peers = {form.__name__: peer(form) for form in forms}
    race(
        "A step with 4 kernels of 8 x 8, 128 images",
        row,
        ours,
        peers,
        target=10,
        per=steps,
        rounds=5,
        moved=rows.nbytes,
    )
