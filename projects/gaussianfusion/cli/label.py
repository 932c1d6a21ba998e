"""Lift 2D boxes to 3D labels, by LiDAR, radar or the waterline."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    options.add_box_options(parser, required=True)
    add = parser.add_argument
    add("--merge", action="store_true", help="make all classes one, named obstacle")
    add("--out", type=Path, metavar="DIR", help="leave DIR as it is, and write here")
    add("--val", nargs="+", default=(), metavar="SEQUENCE", help="default: about 15%% of them")
    add("--test", nargs="+", default=(), metavar="SEQUENCE", help="default: about 15%% of them")


def run(args: argparse.Namespace) -> str:
    from gaussianfusion.labelling.workflow import label

    return label(args.folder, options.box_source(args), args.out, args.merge, args.val, args.test)
