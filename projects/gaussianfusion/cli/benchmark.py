"""Time each stage beside its baseline, with random weights."""

import argparse

from gaussianfusion.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=["frames", "association", "training", "metric", "onnx"],
        default=["frames", "association"],
        help="default: frames and association; the others take a minute or more each",
    )
    parser.add_argument("--repeats", type=options.count, default=5, help="default: 5")


def run(args: argparse.Namespace) -> str:
    from gaussianfusion.deploy.benchmark import benchmark

    return benchmark(args.parts, args.repeats)
