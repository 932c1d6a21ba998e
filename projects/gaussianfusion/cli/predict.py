"""Detect in a converted recording, with a trained model or with no training at all."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options
from gaussianfusion.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="MODEL", nargs="?", help="a checkpoint, a model.onnx, or a config")
    add("checkpoint", metavar="CHECKPOINT", nargs="?", type=Path, help="if MODEL is a config")
    add("--detector", metavar="NAME", help=f"instead, {options.DETECTOR_HELP}")
    add("--classes", nargs="+", default=(), metavar="NAME", help=options.CLASSES_HELP)
    add("--data", type=Path, default=Path("data/pohang"), metavar="DIR")
    add("--split", help="default: every frame")
    add("--out", type=Path, required=True, metavar="targets.jsonl")
    add("--video", type=Path, metavar="FILE.mp4", help="also draw camera view and top view")
    add("--threshold", type=options.positive, help=options.THRESHOLD_HELP)
    add("--every", type=float, metavar="S", help="between frames (default: 0; with a detector 1)")
    add("--device", help="default: a GPU if there is one")


def run(args: argparse.Namespace) -> str:
    if bool(args.config) == bool(args.detector):
        raise UserError("Give either a checkpoint or --detector NAME.")
    from gaussianfusion.datasets.infos import list_splits
    from gaussianfusion.pipeline.prediction import predict

    list_splits(args.data)
    model = options.load_detector(args, args.config, args.checkpoint, args.data)
    every = float(bool(args.detector)) if args.every is None else args.every
    return predict(model, args.data, args.out, args.split, every, args.video, upright=True)
