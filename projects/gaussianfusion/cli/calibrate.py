"""Estimate the radar's yaw from AIS, or its yaw, its delay and the camera's height from boxes."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        metavar="DIR|RIG",
        help="a converted folder, whose labels are the default boxes; or a recording with AIS",
    )
    options.add_box_options(parser, required=False)


def run(args: argparse.Namespace) -> dict:
    from gaussianfusion.calibration.yaw_and_delay import calibrate_folder
    from gaussianfusion.converters.raw import is_raw, plain_folder, read_raw

    if is_raw(args.folder) and not (args.boxes or args.detector):
        from gaussianfusion.calibration.ais_yaw import calibrate_by_ais

        with plain_folder(args.folder, with_camera=False) as folder:
            return calibrate_by_ais(read_raw(folder, with_camera=False))._asdict()
    return calibrate_folder(args.folder, options.box_source(args))._asdict()
