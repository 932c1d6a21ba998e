"""Options that several commands share."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from gaussianfusion.errors import UserError

if TYPE_CHECKING:
    from mmengine.config import Config


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"should be above 0, not {text}")
    return float(text)


def whole(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError(f"should be 0 or more, not {text}")
    return int(text)


def count(text: str) -> int:
    positive(text)
    return int(text)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", help="a path, or a packaged name such as small/gfpp_dynamic")
    add("--data", type=Path, metavar="DIR", help="a converted folder (default: data/pohang)")
    add("--work-dir", type=Path, metavar="W", help="for outputs (default: work_dirs/<config>)")
    add("--amp", action="store_true", help="mixed precision, on a GPU")
    add("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="override the config")
    add("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    add("--local-rank", "--local_rank", type=int, help=argparse.SUPPRESS)


def run_config(args: argparse.Namespace) -> "Config":
    """The config that `add_run_options` describes."""
    from gaussianfusion.io.infos import list_splits

    if args.data is not None:
        list_splits(args.data)  # Fails before the seconds that torch takes to import.

    from mmengine.config import DictAction

    from gaussianfusion.engine.config import read_config

    for option in args.cfg_options:
        if "=" not in option:
            raise UserError(f"--cfg-options {option}: no value. Write KEY=VALUE.")
    parsed = argparse.Namespace()
    DictAction([], "options")(None, parsed, args.cfg_options)
    cfg = read_config(args.config, parsed.options)
    cfg.launcher = args.launcher
    if args.data is not None:
        cfg.data_root = str(args.data)
    if args.work_dir is not None:
        cfg.work_dir = str(args.work_dir)
    if args.amp:
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
        cfg.test_cfg.fp16 = True
    return cfg
