"""Convexified CNNs beside a CNN in PyTorch.

Each model trains in a process of its own, so that its peak memory is its own.
"""

import functools
import itertools
import json
import resource
import subprocess
import sys
import time

import numpy as np
import pytest

import ibfast as ib

EPOCHS, BATCH = 5, 64
# The data, the number of training images, the layers, and the test accuracy that is wanted.
CASES = [
    ("mnist", 10_000, 1, 0.979),
    ("mnist", 10_000, 2, 0.988),
    ("fashion", 10_000, 1, 0.9),
    ("fashion", 10_000, 2, 0.9),
    ("cifar10_part", 8_000, 1, 0.68),
    ("cifar10_part", 8_000, 2, 0.69),
    pytest.param("mnist", 60_000, 2, 0.992, marks=pytest.mark.long),
    pytest.param("fashion", 60_000, 2, 0.916, marks=pytest.mark.long),
]
# Sets of the UCR archive on which no default was chosen.
SIGNALS = """ACSF1 Adiac ArrowHead BME BeetleFly CBF Car Coffee Computers DiatomSizeReduction
ECGFiveDays EOGHorizontalSignal EOGVerticalSignal FaceAll FacesUCR FiftyWords Fish Ham Haptics
HouseTwenty InsectEPGRegularTrain InsectEPGSmallTrain ItalyPowerDemand LargeKitchenAppliances
Lightning2 Lightning7 MelbournePedestrian OSULeaf PhalangesOutlinesCorrect PigAirwayPressure
PigArtPressure PigCVP RefrigerationDevices Rock ScreenType ShapesAll SmallKitchenAppliances
Strawberry SwedishLeaf Trace Worms WormsTwoClass"""
LARGE = {"n_features": 2048, "mirror": True}
# For many grey images. They were chosen on the last 10,000 training images of Fashion-MNIST.
GREY = {"patch_size": 7, "pool_size": 4, "pool_stride": 3, "regions": 9, "radius": 500}


def train_ccnn(X, y, layers, **settings):
    return ib.ccnn.CCNNClassifier(layers, random_state=0, **settings).fit(X, y).predict


def train_cnn(X, y, layers):
    """Padded 3 x 3 layers with batch norm and pooling."""
    import torch
    from torch import nn

    mean, deviation = np.float32(X[:1000].mean()), np.float32(X[:1000].std())

    def tensor(images):
        images = ((images if images.ndim == 4 else images[..., None]) - mean) / deviation
        return torch.from_numpy(images).permute(0, 3, 1, 2)

    torch.manual_seed(0)
    images, labels = tensor(X), torch.from_numpy(y.astype(np.int64))
    net = nn.Sequential()
    for channels, width in itertools.pairwise((images.shape[1], *(32, 64, 128)[:layers])):
        # Pooling first leaves a quarter of the work to the rest.
        net.extend([nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.MaxPool2d(2)])
        net.extend([nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
    net.extend([nn.Flatten(), nn.Linear(net(images[:2])[0].numel(), 10)])
    net.to(memory_format=torch.channels_last)  # its quicker layout on a CPU
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, EPOCHS * -(-len(X) // BATCH))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(X)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    net.eval().requires_grad_(False)
    return lambda X: torch.cat([net(part) for part in tensor(X).split(500)]).argmax(1).numpy()


def measure(model, path, count, layers, settings):
    X, y = ib.datasets.load(path)
    train = {"ccnn": train_ccnn, "cnn": train_cnn}[model]
    train(X[:BATCH], y[:BATCH], 1)  # loads the libraries
    start = time.perf_counter()
    predict = train(X[:count], y[:count], layers, **settings)
    seconds = time.perf_counter() - start
    X, y = ib.datasets.load(path, split="test")
    accuracy = np.mean(predict(X) == y)
    return accuracy, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


@functools.cache
def apart(model, path, count, layers, **settings):
    arguments = json.dumps([model, str(path), count, layers, settings])
    return json.loads(subprocess.check_output([sys.executable, __file__, arguments]))


def verdict(found, wanted):
    accuracy, seconds, memory = found
    met = "met" if accuracy >= wanted else "MISSED"
    return f"{accuracy:.2%} ({wanted:.1%} {met})  {seconds:.0f} s  {memory / 1e9:.1f} GB"


@pytest.mark.parametrize(("name", "count", "layers", "wanted"), CASES)
def test_ccnn(data_path, report, name, count, layers, wanted):
    ours, peer = (
        apart("ccnn", data_path(name), count, layers),
        apart("cnn", data_path(name), count, 3),
    )
    report(
        "CCNN and CNN: test accuracy, time on one core, peak memory",
        f"{name}, {count} images, depth {layers}",
        f"{verdict(ours, wanted)}  |  CNN {peer[0]:.2%}  {peer[1]:.0f} s  |  "
        f"{peer[1] / ours[1]:.2f}x as fast",
    )


@pytest.mark.parametrize(
    ("name", "count", "wanted"), [("fashion", 10_000, 0.9), ("cifar10_part", 8_000, 0.68)]
)
def test_quick(data_path, report, name, count, wanted):
    found = apart("ccnn", data_path(name), count, 1, kernel="relu", quick=True)
    report(
        "CCNN with the relu kernel and quick=True, one core",
        f"{name}, {count} images",
        verdict(found, wanted),
    )


def beside_logistic_regression(report, name, X, y, X_test, y_test, scale=1):
    from scipy.stats import binomtest
    from sklearn.linear_model import LogisticRegression

    ours = train_ccnn(X, y, 1)(X_test) == y_test
    rows, test_rows = (one.reshape(len(one), -1) / scale for one in (X, X_test))
    model = LogisticRegression(solver="newton-cg", max_iter=3000)  # L-BFGS stalls on raw counts
    peer = model.fit(rows, y).predict(test_rows) == y_test
    # McNemar's test: whether chance explains who is right where the two differ.
    chance = binomtest(int((ours > peer).sum()), max(int((ours != peer).sum()), 1)).pvalue
    met = "met" if ours.sum() >= peer.sum() else "MISSED"
    report(
        "The default CCNN and logistic regression: test accuracy",
        f"{name}, {len(X)} examples",
        f"{ours.mean():.1%}  |  {peer.mean():.1%}  {met}, p = {chance:.2g}",
    )


def test_small_digits(report):
    from sklearn.datasets import load_digits

    X, y = load_digits().images, load_digits().target
    beside_logistic_regression(report, "8 x 8 digits", X[:898], y[:898], X[898:], y[898:])


@pytest.mark.parametrize("name", ["mnist", "fashion", "cifar10_part"])
def test_few_images(data_path, report, name):
    (X, y), test = (ib.datasets.load(data_path(name), split=one) for one in ("train", "test"))
    beside_logistic_regression(report, name, X[:300], y[:300], *test, scale=255)


@pytest.mark.parametrize("name", SIGNALS.split())
def test_few_signals(data_path, report, name):
    train, test = (ib.datasets.load(data_path(f"ucr/{name}"), split=s) for s in ("train", "test"))
    beside_logistic_regression(report, name, *train, *test)


@pytest.mark.long
def test_time_to_the_accuracy_of_the_cnn(data_path, report):
    path, settings = data_path("fashion"), {"kernel": "relu", "n_features": 768, "quick": True}
    settings |= GREY
    ours, peer = apart("ccnn", path, 60_000, 1, **settings), apart("cnn", path, 60_000, 3)
    met = "met" if ours[1] <= peer[1] else "MISSED"
    report(
        "CCNN on all of Fashion-MNIST, to the CNN's accuracy, one core",
        f"{settings} ",
        f"{verdict(ours, peer[0])}  |  {peer[1] / ours[1]:.2f}x as fast (1x {met})",
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("settings", "wanted", "limits"),
    [({}, 0.78, "15 min, 5 GB"), (LARGE, 0.81, "60 min, 8 GB")],
    ids=["defaults", "large"],
)
def test_all_of_cifar(data_path, report, two_cores, settings, wanted, limits):
    found = apart("ccnn", data_path("cifar10"), 50_000, 2, threads=2, **settings)
    report(
        "CCNN on all of CIFAR-10, two cores",
        f"{settings} ",
        f"{verdict(found, wanted)}  ({limits})",
    )


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[1]))))
