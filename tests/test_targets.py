"""Repeats the tests of native code on the SIMD targets that this process is not using."""

from pathlib import Path

import pytest
from helpers import python

from ibfast import _native

NATIVE = [
    "kernels/test_conv_values.py",
    "kernels/test_layer.py",
    "networks",
    "training/test_geometries.py",
    "training/test_lanes.py",
    "training/test_many.py",
    "training/test_optimizers.py",
    "training/test_steps.py",
    "training/test_weights_and_noise.py",
    "kernels/test_sgld_step.py",
    "langevin/test_composed.py",
    "langevin/test_hmc.py",
    "langevin/test_potentials.py",
    "langevin/test_runs.py",
    "ccnn/test_features.py",
]


@pytest.mark.slow
@pytest.mark.parametrize("target", [name for name in _native.targets if name != _native.target])
def test_other_target(target):
    assert target in python("-m", "ibfast", "info", IBFAST_SIMD=target).stdout
    paths = [Path(__file__).parent / name for name in NATIVE]
    result = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *paths, IBFAST_SIMD=target)
    assert result.returncode == 0, result.stdout + result.stderr


def test_unknown_target_is_refused():
    assert "IBFAST_SIMD is 'mmx'" in python("-c", "import ibfast", IBFAST_SIMD="mmx").stderr
