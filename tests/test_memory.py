"""Many calls, and very large ones."""

import os
import textwrap

import numpy as np
import psutil
import pytest
from helpers import python

import ibfast as ib


def test_memory_stays_flat_over_many_lengths():
    script = """
        import numpy as np, psutil, ibfast as ib
        x, sizes = np.ones((1, 1, 3000)), []
        for call, length in enumerate(np.random.default_rng(0).integers(1, 3000, 100_000)):
            part = x[..., :length]
            ib.circular_conv(part, part) if call % 4 else ib.conv_layer_backward(part, part, part)
            if call in (10_000, 99_999):
                sizes.append(psutil.Process().memory_info().rss)
        print(sizes[1] - sizes[0])
    """
    assert int(python("-c", textwrap.dedent(script)).stdout) < 3e6


@pytest.mark.parametrize(
    ("x", "w"),
    [
        ((1, 256, 128, 128), (256, 256, 7, 7)),
        ((64, 16, 64, 64), (16, 16, 31, 31)),
        ((1, 64, 65536), (64, 64, 1024)),
        ((1, 16, 64, 64, 64), (16, 16, 9, 9, 9)),
        ((1, 256, 128, 128), (256, 1, 31, 31)),
        ((1, 1, 2**22), (1, 1, 8192)),
    ],
    ids=str,
)
def test_a_layers_scratch_is_a_few_times_its_data(x, w):
    script = f"""
        import resource, sys, numpy as np, ibfast as ib
        def peak():
            unit = 1 if sys.platform == "darwin" else 1024
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        x, w, layer = np.ones({x}, "f4"), np.ones({w}, "f4"), ib.conv_layer
        options, before = dict(padding="same", groups=x.shape[1] // w.shape[1], threads=2), peak()
        ib.conv_layer_backward(x, w, layer(x, w, **options), **options)
        data = 2 * x.nbytes + w.nbytes  # the size of the arguments and y, and of the results
        print((peak() - before - data) / data)
    """
    assert float(python("-c", textwrap.dedent(script)).stdout) < 4


@pytest.mark.skipif(
    not os.environ.get("IBFAST_TEST_HUGE") or psutil.virtual_memory().available < 12e9,
    reason="needs 12 GB, and IBFAST_TEST_HUGE=1",
)
def test_more_than_two_to_the_31_elements():
    rows, w = (
        np.random.default_rng(0).standard_normal((2, 4096), np.float32),
        np.ones((257 * 1024, 1, 1), np.float32),
    )
    w[-1] = 3
    y = ib.circular_conv(rows, w, norm=None)
    assert y.size > 2**31
    np.testing.assert_array_equal(y[-1], 3 * rows)
    before = y[-1].copy()
    ib.sgld_step(y, np.zeros(y.shape, y.dtype), step_size=0.5, seed=0, step=0)
    assert (y[-1] - before).std() == pytest.approx(1, 0.05)
