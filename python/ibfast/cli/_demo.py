"""ibfast demo"""

import argparse
from pathlib import Path

from ibfast import datasets
from ibfast.cli import _options
from ibfast.cli._report import print_table, run_figures
from ibfast.networks import Convolutional, FullyConnected
from ibfast.training import train

_NETWORKS = {
    "fully connected, depth 2": FullyConnected(2, width=32),
    **{f"convolutional, depth {depth}": Convolutional(depth) for depth in (2, 3, 4)},
}


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("demo", help="train four networks on real images")
    parser.add_argument(
        "--out", type=Path, default="ibfast-out", metavar="DIR", help="(default ibfast-out)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ibfast.plot._pages import write_predictors

    options.out.mkdir(parents=True, exist_ok=True)
    data = _options.Data(*datasets.demo(), test=datasets.demo("test"))
    print(f"Gradient descent on {len(data.X)} Fashion-MNIST images of trousers and dresses\n")
    runs = {name: train(net, data.X, data.y, steps=30_000) for name, net in _NETWORKS.items()}
    rows = {name: run_figures(result, data) for name, result in runs.items()}
    print_table(rows, ("log_loss", "margin", "test_accuracy", "frequencies", "simd"))
    print("\nA frequency counts if it has 1% of the strongest one's modulus. There are 784.")
    titled = {f"{name}\n{rows[name]['frequencies']} frequencies": runs[name] for name in runs}
    write_predictors(options.out / "demo.png", titled)
    print(f"Predictors and spectra: {options.out / 'demo.png'}")
