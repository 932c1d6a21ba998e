"""Time each stage beside its baseline, with random weights."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options

PARTS = ["frames", "onnx", "tracks", "ranger", "run", "association", "training", "stereo", "metric"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=PARTS,
        help="default: all, which takes about five minutes on two cores",
    )
    parser.add_argument("--repeats", type=options.count, default=5, help="default: 5")
    parser.add_argument("--data", type=Path, metavar="DIR", help="also time its training loader")


def run(args: argparse.Namespace) -> str:
    from gaussianfusion.experiments.timing import benchmark

    return benchmark(args.parts, args.repeats, args.data)
