"""ibfast info"""

import argparse

import ibfast
from ibfast.cli import _options
from ibfast.cli._report import print_figures


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("info", help="show the version, SIMD target and threads")
    _options.add_json(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    print_figures(ibfast.info(), options.json)
