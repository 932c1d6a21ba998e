"""Train a ranger on simulated scenes without pictures. The defaults made the one that we ship."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options
from gaussianfusion.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", type=Path, metavar="OUT", help="a folder for ranger.onnx and ranger.npz")
    add(
        "--harbours",
        type=options.count,
        default=150,
        metavar="N",
        help="15 MB of memory each (default: 150)",
    )
    add("--steps", type=options.count, default=32000, metavar="N", help="default: 32000")
    add("--seed", type=options.whole, default=0, metavar="S", help="default: 0")


def run(args: argparse.Namespace) -> Path:
    from gaussianfusion.engine.ranger_training import train_ranger
    from gaussianfusion.export.onnx_graph import check_exporter
    from gaussianfusion.export.ranger_files import write_ranger

    if any(args.out.glob("ranger.*")):
        raise UserError(f"{args.out}: already holds a ranger. Name another folder.")
    check_exporter()
    args.out.mkdir(parents=True, exist_ok=True)
    write_ranger(train_ranger(args.harbours, args.steps, args.seed), args.out)
    return args.out
