"""Convolution with one shared filter: circular beside five FFT libraries, and causal beside SciPy.

Every contestant starts from the filter's taps, which the peers get at full width. Peers keep their
plans, compiled code and, for pyFFTW, all their buffers between calls. Going forward, ibfast and
ducc0 also write into an array that they keep.
"""

import functools
import math
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal

from ibfast._bench._race import Work, Workload, close, load_jax, load_torch, require_axes, sizes
from ibfast._util.checks import Shape, require_memory
from ibfast.kernels import circular_conv, circular_conv_backward, convolve

_CACHE_LINE = 64
_MOST_DIRECT = 128  # taps, beyond which direct sums are far behind


def forward(shape: Shape, dtype: str = "float32", taps: int | None = None) -> Workload:
    return _workload(shape, dtype, taps, False)


def backward(shape: Shape, dtype: str = "float32", taps: int | None = None) -> Workload:
    return _workload(shape, dtype, taps, True)


def causal(shape: Shape, dtype: str = "float32", taps: int | None = None) -> Workload:
    """Along the last axis."""
    require_memory("the race", 30 * math.prod(shape) + 30 * (taps := taps or shape[-1]))
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(size).astype(dtype) for size in (shape, taps))
    spread = np.array(w, ndmin=x.ndim)
    peers: dict[str, Any] = {
        one.__name__: lambda one=one: lambda: [one(x, spread, axes=-1)[..., : shape[-1]]]
        for one in (scipy.signal.oaconvolve, scipy.signal.fftconvolve)
    }
    if taps <= _MOST_DIRECT:
        peers["lfilter"] = lambda: lambda: [scipy.signal.lfilter(w, np.ones(1, dtype), x)]
    work, agree = f"{sizes(shape)}, {dtype}, {taps} taps", close(100 * float(np.finfo(dtype).eps))
    return Workload("Causal convolution", work, lambda: [convolve(x, w, "causal")], peers, agree)


def _workload(shape: Shape, dtype: str, taps: int | None, back: bool) -> Workload:
    require_axes(shape, 2, 3)
    require_memory("the race", 30 * math.prod(shape))
    if (taps or 0) > min(shape[1:]):
        raise ValueError(f"taps is {taps}; expected at most the signal's {min(shape[1:])}")
    random, ndim = np.random.default_rng(0), len(shape) - 1
    drawn = shape, (taps,) * ndim if taps else shape[1:], shape
    x, w, grad = (random.standard_normal(size).astype(dtype) for size in drawn)
    arrays = [x, np.pad(w, [(0, n - k) for n, k in zip(shape[1:], w.shape, strict=True)]), grad]
    arrays, out, within = arrays[: 2 + back], _aligned(x), tuple(map(slice, w.shape))

    def ours() -> Any:
        if back:
            return circular_conv_backward(x, w, grad, ndim=ndim)
        return (circular_conv(x, w, ndim=ndim, out=out),)

    def agree(theirs: Any, own: Any) -> bool:
        first, *rest = map(np.asarray, theirs)
        cropped = [first, *(one[within] for one in rest)]
        return first.dtype == dtype and close(100 * float(np.finfo(dtype).eps))(cropped, own)

    peers = {name: functools.partial(prepare, arrays) for name, prepare in _PEERS.items()}
    if not back and w.size <= _MOST_DIRECT and taps:
        peers["torch.conv"] = functools.partial(_with_direct_sums, x, w)
    work = f"{'backward' if back else 'forward'}, {sizes(shape)}, {dtype}"
    # A real FFT takes about 2.5 n log2 n operations.
    flops = len(arrays) * 2.5 * x.size * math.log2(x[0].size)
    limits = {"moved": len(arrays) * x.nbytes, "flops": flops, "dtype": dtype}
    work += f", {taps} taps" * bool(taps)
    return Workload("Circular convolution", work, ours, peers, agree, limits)


def _aligned(like: Any) -> Any:
    room = np.empty(like.nbytes + _CACHE_LINE, np.uint8)
    return (
        room[-room.ctypes.data % _CACHE_LINE :][: like.nbytes].view(like.dtype).reshape(like.shape)
    )


def _spectral(there: Any, back: Any, x: Any, w: Any, grad: Any = None) -> Any:
    """The result or both gradients, from a library's real FFT, multiplying in place."""
    scale, signal = math.prod(w.shape) ** -0.5, there(x)
    if grad is None:
        signal *= there(w).conj() * scale
        return (back(signal),)
    upstream = there(grad)
    signal *= upstream.conj()
    upstream *= there(w) * scale
    return back(upstream), back(signal.sum(0) * scale)


def _through(fft: Any, shape: Shape) -> Any:
    if len(shape) == 1:
        return functools.partial(_spectral, fft.rfft, lambda a: fft.irfft(a, shape[0]))
    return functools.partial(_spectral, fft.rfft2, lambda a: fft.irfft2(a, shape))


def _with_scipy(arrays: list[Any]) -> Work:
    return functools.partial(_through(scipy.fft, arrays[1].shape), *arrays)


def _with_torch(arrays: list[Any]) -> Work:
    torch = load_torch()
    return functools.partial(_through(torch.fft, arrays[1].shape), *map(torch.from_numpy, arrays))


def _with_direct_sums(x: Any, w: Any) -> Work:
    torch = load_torch()
    signal, taps = torch.from_numpy(x[:, None]), torch.from_numpy(w[None, None] / x[0].size ** 0.5)
    conv, room = (torch.conv1d, torch.conv2d)[w.ndim - 1], (0, len(w) - 1) * w.ndim
    return lambda: (conv(torch.nn.functional.pad(signal, room, "circular"), taps)[:, 0],)


def _with_jax(arrays: list[Any]) -> Work:
    jax = load_jax()
    function, operands = jax.jit(_through(jax.numpy.fft, arrays[1].shape)), jax.device_put(arrays)
    return lambda: jax.block_until_ready(function(*operands))


def _with_ducc(arrays: list[Any]) -> Work:
    import ducc0

    x, w = arrays[:2]
    if w.ndim == 1 and len(arrays) == 2:
        out, flip = _aligned(x), -np.arange(w.size)
        return lambda: (ducc0.fft.convolve_axis(x, out, 1, w[flip] / math.sqrt(w.size)),)
    # convolve_axis has neither a second axis nor a gradient for its filter.
    axes = tuple(range(-w.ndim, 0))
    return functools.partial(
        _spectral,
        lambda a: ducc0.fft.r2c(a, axes),
        lambda a: ducc0.fft.c2r(a, axes, w.shape[-1], False, 2, allow_overwriting_input=True),
        *arrays,
    )


def _with_fftw(arrays: list[Any]) -> Work:
    import pyfftw

    axes, scale = tuple(range(-arrays[1].ndim, 0)), arrays[1].size ** -1.5

    def plans(array: Any) -> tuple[Any, Any]:
        half = (*array.shape[:-1], array.shape[-1] // 2 + 1)
        spectrum, real = pyfftw.empty_aligned(half, np.result_type(array, 1j)), _aligned(array)
        there = pyfftw.FFTW(real, spectrum, axes, flags=["FFTW_MEASURE"])
        back = pyfftw.FFTW(spectrum, _aligned(array), axes, "FFTW_BACKWARD", flags=["FFTW_MEASURE"])
        real[...] = array
        return there, back

    theres, backs = zip(*map(plans, arrays), strict=True)
    signal, taps, *upstream = (plan.output_array for plan in theres)
    wanted = backs[:0:-1] if upstream else backs[:1]
    results = [plan.output_array for plan in wanted]

    def work() -> Any:
        for plan in theres:
            plan.execute()
        if upstream:
            np.multiply(np.conjugate(signal, out=signal), upstream[0], out=signal)
            np.multiply(upstream[0], taps * scale, out=upstream[0])
            np.multiply(signal.sum(0).conj(), scale, out=taps)
        else:
            np.multiply(signal, taps.conj() * scale, out=signal)
        for plan in wanted:
            plan.execute()
        return results

    return work


_PEERS = {
    "torch.fft": _with_torch,
    "ducc0": _with_ducc,
    "pyFFTW": _with_fftw,
    "scipy.fft": _with_scipy,
    "JAX": _with_jax,
}
