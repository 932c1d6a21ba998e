"""Time each stage beside the plain baseline, with random weights."""

import argparse

from gaussianfusion.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", default="gfpp_dynamic", help="default: gfpp_dynamic")
    parser.add_argument("--repeats", type=options.count, default=5, help="default: 5")


def run(args: argparse.Namespace) -> str:
    from gaussianfusion.engine.benchmark import benchmark

    return benchmark(args.config, args.repeats)
