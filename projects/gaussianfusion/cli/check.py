"""Validate a converted folder and draw samples of it; or say what each sensor of a rig gives."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR|RIG")
    add("--seconds", type=options.positive, default=8.0, help="to listen to a rig (default: 8)")
    add("--show-dir", type=Path, metavar="OUT", help="for the pictures (default: DIR/check)")
    add("--pictures", type=options.whole, default=6, metavar="N", help="a split (default: 6)")


def run(args: argparse.Namespace) -> str:
    from gaussianfusion.converters.raw import is_raw
    from gaussianfusion.datasets.turn_files import TURN_INDEX

    if args.folder.exists() and is_raw(args.folder) and not (args.folder / TURN_INDEX).exists():
        return _check_rig(args.folder, args.seconds)
    from gaussianfusion.calibration.inspection import inspect

    return inspect(args.folder, args.show_dir or args.folder / "check", args.pictures)


def _check_rig(source: Path, seconds: float) -> str:
    from gaussianfusion.converters.raw import plain_folder, read_raw, sources_of
    from gaussianfusion.pipeline.listening import describe_recording, listen

    files = sources_of(source, with_camera=True)
    if files and files.live:
        return listen(files.rig, files.live_intake(with_camera=True), seconds)
    with plain_folder(source, with_camera=True) as folder:
        return describe_recording(read_raw(folder, bool(files and files.rig.camera)))
