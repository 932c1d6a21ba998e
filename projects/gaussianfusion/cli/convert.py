"""Convert a dataset or a recording to infos."""

import argparse
import importlib
from pathlib import Path

from gaussianfusion.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_subparsers(dest="format", required=True, metavar="FORMAT")

    def add_format(name: str, summary: str) -> argparse.ArgumentParser:
        # Options that are not given are left out, so that defaults live in the converters.
        command = formats.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        command.add_argument("source", type=Path, metavar="SRC")
        command.add_argument("--out", type=Path, required=True, metavar="DIR")
        return command

    add = add_format("astyx", "Astyx HiRes2019").add_argument
    add("--classes", nargs="+", metavar="NAME", help="Astyx's names (default: all as one class)")
    add = add_format("benchmark", "the thesis's JSON: <split>.json beside <split>/").add_argument
    add("--radar-range", type=options.positive, metavar="M", help="default: 1654.8")


def run(args: argparse.Namespace) -> Path:
    given = {key: value for key, value in vars(args).items() if key not in ("format", "run")}
    importlib.import_module(f"gaussianfusion.converters.{args.format}").convert(**given)
    return args.out
