"""Options that several commands share."""

import argparse
import dataclasses
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gaussianfusion.errors import UserError

if TYPE_CHECKING:
    from mmengine.config import Config

    from gaussianfusion.inference.detector import Detector
    from gaussianfusion.labelling.box_source import BoxSource
    from gaussianfusion.labelling.sightings import BoxDetector

DETECTOR_HELP = "a 2D detector: a name such as facebook/detr-resnet-50, a best.pth or a model.onnx"
THRESHOLD_HELP = "the least score (default: the best in training; 0.5 for a model that is not ours)"
CLASSES_HELP = "default: all, but of COCO's classes only boat"


class Printout(NamedTuple):
    """A command's result: `text` for a person at a terminal, and `data` as JSON for a program."""

    text: str
    data: dict


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"should be above 0, not {text}")
    return float(text)


def whole(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError(f"should be 0 or more, not {text}")
    return int(text)


def grey(text: str) -> int:
    if not 0 <= int(text) < 255:
        raise argparse.ArgumentTypeError(f"should be from 0 to 254, not {text}")
    return int(text)


def count(text: str) -> int:
    positive(text)
    return int(text)


def add_cfg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="override the config"
    )


def cfg_options(args: argparse.Namespace) -> dict:
    from mmengine.config import DictAction

    for option in args.cfg_options:
        if "=" not in option:
            raise UserError(f"--cfg-options {option}: no value. Write KEY=VALUE.")
    parsed = argparse.Namespace()
    DictAction([], "options")(None, parsed, args.cfg_options)
    return parsed.options


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="MODEL", help="a checkpoint; or a config, by path or packaged name")
    add("checkpoint", metavar="CHECKPOINT", type=Path, nargs="?", help="if MODEL is a config")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="a converted folder (default: data/pohang)")
    add("--work-dir", type=Path, metavar="W", help="for outputs (default: work_dirs/<config>)")
    add("--amp", action="store_true", help="mixed precision, on a GPU")
    add_cfg_options(parser)
    add("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    add("--local-rank", "--local_rank", type=int, help=argparse.SUPPRESS)


def run_config(args: argparse.Namespace) -> Config:
    """The config that `add_run_options` describes. Without `args.config` it is the checkpoint's."""
    from gaussianfusion.datasets.infos import list_splits

    if args.data is not None:
        list_splits(args.data)  # Fails before the seconds that torch takes to import.

    from gaussianfusion.engine.config import read_config
    from gaussianfusion.engine.trained import checkpoint_config

    if args.config is None:
        cfg = checkpoint_config(args.checkpoint, cfg_options(args))
    else:
        cfg = read_config(args.config, cfg_options(args), vars(args).get("overlay"))
    cfg.launcher = args.launcher
    if args.data is not None:
        cfg.data_root = str(args.data)
    if args.work_dir is not None:
        cfg.work_dir = str(args.work_dir)
    if args.amp:
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
        cfg.test_cfg.fp16 = True
    return cfg


def first_process(args: argparse.Namespace) -> bool:
    """Whether this is the one that prints the result, of the processes that a launcher started."""
    return args.launcher == "none" or os.environ["RANK"] == "0"


def given(args: argparse.Namespace, *without: str) -> dict:
    """The options that the user gave, for a command whose defaults live in the code it calls."""
    return {key: value for key, value in vars(args).items() if key not in ("run", *without)}


def add_box_options(parser: argparse.ArgumentParser, required: bool) -> None:
    add = parser.add_mutually_exclusive_group(required=required).add_argument
    add(
        "--boxes",
        type=Path,
        metavar="PATH",
        help="an export of CVAT, Label Studio, Roboflow or Ultralytics, COCO JSON, or PoLaRIS",
    )
    add(
        "--detector",
        metavar="NAME",
        help=DETECTOR_HELP,
    )
    add = parser.add_argument
    add("--classes", nargs="+", default=(), metavar="NAME", help=CLASSES_HELP)
    add("--sequence", metavar="NAME", help="the one that the boxes are of, or to detect in")
    add("--threshold", type=positive, help=THRESHOLD_HELP)
    add("--every", type=float, default=1.0, metavar="S", help="between its frames (default: 1)")


def box_source(args: argparse.Namespace) -> BoxSource:
    from gaussianfusion.labelling.box_source import BoxSource

    return BoxSource(
        args.boxes, args.sequence, args.detector, args.classes, args.threshold, args.every
    )


def fields_of[T](kind: type[T], args: argparse.Namespace) -> T:
    """A dataclass from those options that are its fields."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in vars(args).items() if name in names})


def _target_number(text: str) -> int:
    if not 0 <= int(text) <= 900:
        raise argparse.ArgumentTypeError(f"should be from 0 to 900, not {text}")
    return int(text)


def add_track_outputs(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("outputs", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--out", type=Path, metavar="tracks.jsonl")
    add("--geojson", type=Path, metavar="FILE")
    add("--nmea", metavar="FILE|PORT|udp://HOST:PORT", help="TTM sentences for a chart plotter")
    add("--baud", type=count, metavar="N", help="of a serial port (default: as it is set)")
    add("--first-number", type=_target_number, metavar="N", help="of its targets (default: 0)")
    add("--own-ship", action="store_true", help="also send the own ship's RMC and HDT")
    add("--realtime", action="store_true", help="go at the recording's pace")
    return group


def load_detector(
    args: argparse.Namespace, model: str, checkpoint: Path | None = None, store: Path | None = None
) -> Detector | BoxDetector:
    """The 2D detector that `--detector` names, or else the trained model.

    The 2D detector keeps its boxes in the folder `store`.
    """
    if args.detector:
        from gaussianfusion.labelling.box_detectors import StoringDetector, open_detector

        settings = args.detector, args.classes, args.threshold, args.device
        return StoringDetector(store, *settings) if store else open_detector(*settings)
    from gaussianfusion.inference.detector import Detector

    return Detector(model, checkpoint, args.device, args.threshold)
