"""ibfast train"""

import argparse

from ibfast.cli import _options
from ibfast.cli._report import print_figures, run_figures
from ibfast.training import GD, train


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("train", help="train a linear network on two classes")
    _options.add_data(parser)
    _options.add_network(parser)
    add = parser.add_argument
    add("--steps", type=_options.count, default=10_000, metavar="N", help="(default 10000)")
    add("--log-loss", type=float, metavar="LEVEL", help="stop once the log loss is this low")
    add("--step-size", type=float, metavar="SIZE", help="a fixed step (default: chosen each step)")
    add("--normalized", action="store_true", help="divide the fixed step by the loss")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    net, optimizer = _options.network(options), GD(options.step_size, normalized=options.normalized)
    data = _options.two_class_data(options)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    result = train(
        net,
        data.X,
        data.y,
        loss=options.loss,
        optimizer=optimizer,
        steps=options.steps,
        log_loss=options.log_loss,
        init=options.init,
        seed=options.seed,
    )
    figures = run_figures(result, data)
    if options.out:
        from ibfast.plot._pages import write_predictors

        figures |= {"run": str(options.out / "run.npz"), "figure": str(options.out / "run.png")}
        result.save(figures["run"])
        write_predictors(figures["figure"], {f"{options.net}, depth {options.depth}": result})
    print_figures(figures, options.json)
