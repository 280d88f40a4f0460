"""ibfast demo"""

import argparse
from pathlib import Path

from ibfast import datasets
from ibfast._comparison import compare
from ibfast._optimizers import GD
from ibfast.cli import _options
from ibfast.cli._data import Data
from ibfast.cli._report import comparison_figures, print_table, run_figures
from ibfast.networks import MLP, Convolutional, FullyConnected
from ibfast.training import train

_NETWORKS = {
    "fully connected, depth 2": FullyConnected(2, width=32),
    **{f"convolutional, depth {depth}": Convolutional(depth) for depth in (2, 3, 4)},
}
_RULES = (GD(0.002), GD(0.002, normalized=True))
# Beyond depth 2 the limit depends on the start. Depth 4 ends sparser than depth 3 for seeds 1 to 4,
# and one frequency denser for seed 0.
_SEED = 1


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("demo", help="take five networks to their limit on real images")
    parser.add_argument(
        "--out", type=Path, default="ibfast-out", metavar="DIR", help="(default ibfast-out)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ibfast.plot import write_predictors

    options.out.mkdir(parents=True, exist_ok=True)
    data = Data(*datasets.demo(), test=datasets.demo("test"))
    print(f"Gradient descent on {len(data.X)} Fashion-MNIST images of trousers and dresses\n")
    trained = {
        name: train(net, data.X, data.y, steps=30_000, seed=_SEED)
        for name, net in _NETWORKS.items()
    }
    rows = {name: run_figures(result, data) for name, result in trained.items()}
    print_table(rows, ("log_loss", "margin", "test_accuracy", "frequencies", "simd"))

    print("\nGradient flow to its limit, beside the solver\n")
    limits = {name: compare(net, data.X, data.y, seed=_SEED) for name, net in _NETWORKS.items()}
    rows = {name: comparison_figures(result, data) for name, result in limits.items()}
    print_table(rows, ("test_accuracy", "frequencies", "distance", "residual"))
    print("\nA frequency counts if it has 1% of the strongest one's modulus. There are 784.")

    # Deeper networks have many limits, and descent need not head for the flow's.
    descents = [
        [
            train(net, data.X, data.y, optimizer=rule, steps=20_000, seed=_SEED)
            for rule in _RULES
            if net.depth == 2
        ]
        for net in _NETWORKS.values()
    ]
    titled = {f"{name}\n{rows[name]['frequencies']} frequencies": limits[name] for name in limits}
    relu = compare(MLP(2, width=32), data.X, data.y, seed=_SEED)
    neurons = comparison_figures(relu, data).get("neurons", 32)
    titled[f"two ReLU layers\n{neurons} neurons"] = relu
    write_predictors(options.out / "demo.png", titled, [*descents, []])
    print(f"Predictors, spectra and convergence: {options.out / 'demo.png'}")
    for result in titled.values():
        print(f"\n{result}")
