"""The memory and time that reading a CSV file takes, each in a process of its own."""

import subprocess
import sys

import numpy as np
import pytest

TARGET = 4  # the peak, in sizes of the array
# Libraries load with the first small file, and do not count.
READ = """
import sys, time, pathlib, ibfast as ib
def memory(kind):
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(kind + ":")[2].split()[0])
ib.datasets.load(sys.argv[1])
before, start = memory("VmRSS"), time.process_time()
X, y = ib.datasets.load(sys.argv[2])
print(time.process_time() - start, memory("VmHWM") - before, X.nbytes)
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("shape", "form", "labels", "ids"),
    [
        ((5000, 784), "%d", ("0", "1"), ""),
        ((10000, 400), "%.6f", ("0", "1"), ""),
        ((10000, 400), "%.18e", ("≤50K", ">50K"), ""),
        ((400000, 8), "%.4f", ("no", "yes"), ""),
        ((600000, 2), "%.4f", ("0", "1"), ""),
        ((600000, 2), "%.4f", ("no", "yes"), ""),
        ((600000, 2), "%.4f", ("no", "yes"), "{},"),
        ((600000, 2), "%.4f", ("no", "yes"), "case-{},"),
    ],
)
def test_csv(tmp_path, report, shape, form, labels, ids):
    X = 40 * np.random.default_rng(0).standard_normal(shape)
    row = ",".join([form] * shape[1])
    for name, count in (("small", 4), ("large", len(X))):
        with open(tmp_path / name, "w", encoding="utf-8") as file:
            file.write((ids and "id,") + "".join(f"x{i}," for i in range(shape[1])) + "label\n")
            file.writelines(
                f"{ids.format(i)}{row % tuple(X[i])},{labels[i % 2]}\n" for i in range(count)
            )
    command = [sys.executable, "-c", READ, tmp_path / "small", tmp_path / "large"]
    seconds, peak, size = map(float, subprocess.check_output(command).split())
    report(
        "Reading CSV",
        f"{shape[0]} x {shape[1]}, as {ids.format(1)}{form},{labels[1]}",
        f"{seconds:5.2f} s, peak {peak / 1e6:4.0f} MB, {peak / size:4.1f}x the array  "
        f"target {TARGET}x {'met' if peak < TARGET * size else 'MISSED'}",
    )
