"""Two threads beside one, and jobs of ten times the usual size."""

import time
import tracemalloc

import numpy as np
import pytest

import ibfast as ib
from ibfast import langevin as lv


def convolution(size, threads):
    x = np.random.default_rng(0).standard_normal((size * 64, 4096), np.float32)
    out = np.empty_like(x)
    return lambda: ib.circular_conv(x, x[0], out=out, threads=threads)


def long_convolution(size, threads):
    x = np.random.default_rng(0).standard_normal(size * 100_000)
    return lambda: ib.circular_conv(x, x, threads=threads)


def layer(size, threads):
    x = np.random.default_rng(0).standard_normal((size * 32, 16, 32, 32), np.float32)
    return lambda: ib.conv_layer_backward(x, x[:16], x, threads=threads)


def training(size, threads):
    data, rule = ib.datasets.make_separable(size * 200, 784), ib.GD(1e-3, normalized=True)
    return lambda: ib.train(ib.Convolutional(3), *data, optimizer=rule, steps=2000, threads=threads)


def many_runs(size, threads):
    data, seeds = ib.datasets.make_separable(32, 64), {"seed": range(size * 48)}
    options = {"optimizer": ib.GD(0.003, normalized=True), "records": 0, "threads": threads}
    return lambda: ib.train_many(ib.Convolutional(3), *data, seeds, **options)


def chains(size, threads):
    well, sampler = lv.Polynomial([1, 0, -2, 0, 1]), lv.SGLD(0.01)
    return lambda: lv.sample(
        well, [1], sampler, steps=5000, thin=5000, chains=size * 1024, threads=threads
    )


def features(size, threads):
    X, y = ib.datasets.demo()
    model, images = (
        ib.ccnn.CCNNClassifier(random_state=0, threads=threads).fit(X, y),
        np.tile(X, (size * 2, 1, 1)),
    )
    compute, chunks = model.layers_[0]._map.compute, np.split(images[..., None], size)
    return lambda: [compute(chunk, np.int16, threads)[1] for chunk in chunks]  # as fit does


def solver(size, threads):
    data = ib.datasets.make_separable(size * 2000, 64)
    return lambda: ib.max_margin(*data, ib.FourierLp(1), threads=threads)


def flow(size, threads):
    data = ib.datasets.make_separable(32, size * 256)
    return lambda: ib.flow(ib.Convolutional(2), *data, threads=threads)


@pytest.mark.parametrize("job", [convolution, layer, training, many_runs, chains, features])
def test_two_threads(race, two_cores, job):
    race("Two threads", job.__name__, job(10, 2), {"one thread": job(10, 1)}, target=1.7, rounds=9)


@pytest.mark.long
@pytest.mark.parametrize(
    "job", [convolution, long_convolution, layer, training, chains, features, solver, flow]
)
def test_ten_times(report, job):
    def cost(work):
        times = []
        for _ in range(4):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        tracemalloc.start()  # it sees NumPy's arrays, but not the native scratch
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([min(times), peak])

    seconds, memory = cost(job(10, 1)) / cost(job(1, 1))
    report(
        "Growth at ten times the size", job.__name__, f"time {seconds:.1f}x, arrays {memory:.1f}x"
    )
