"""ibfast compare"""

import argparse

from ibfast._comparison import compare
from ibfast.cli import _options
from ibfast.cli._report import comparison_figures, print_figures


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("compare", help="check a network's limit against the theory")
    _options.add_data(parser)
    _options.add_network(parser)
    parser.add_argument("--tol", type=float, default=1e-6, help="of the certificate (default 1e-6)")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    net, data = _options.network(options), _options.two_class_data(options)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    settings = {name: getattr(options, name) for name in ("loss", "init", "seed", "tol")}
    result = compare(net, data.X, data.y, **settings)
    figures = comparison_figures(result, data)
    if options.out:
        from ibfast.plot._pages import write_predictors

        stem = options.out / "comparison"
        figures |= {"comparison": f"{stem}.npz", "figure": f"{stem}.png"}
        result.save(figures["comparison"])
        write_predictors(figures["figure"], {f"{options.net}, depth {options.depth}": result}, [()])
    print_figures(figures, options.json)
    if not options.json:
        print(f"\n{result}")
