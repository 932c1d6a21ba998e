"""Track all round a recording with radar, camera and AIS, and raise alarms. Not for navigation."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options
from gaussianfusion.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with a rig.json, or a Pohang sequence")
    add("model", metavar="MODEL", nargs="?", help="a checkpoint or a model.onnx, for the camera")
    add("--detector", metavar="NAME", help=f"instead, {options.DETECTOR_HELP}")
    add("--classes", nargs="+", default=(), metavar="NAME", help=options.CLASSES_HELP)
    add("--threshold", type=options.positive, help="default: the model's best; a detector's 0.5")
    add("--every", type=float, metavar="S", help="between frames (default: 0; with a detector 1)")
    add("--device", help="default: a GPU if there is one")
    add("--no-ais", dest="ais", action="store_false", help="leave AIS out")
    add("--radar-yaw", type=float, default=0.0, metavar="DEG", help="turn the radar to starboard")
    add("--radar-delay", type=float, default=0.0, metavar="S", help="how late its timestamps are")
    add(
        "--max-coast",
        type=options.positive,
        default=30.0,
        metavar="S",
        help="keep an unseen track (default: 30)",
    )
    add = parser.add_argument_group("alarms", argument_default=argparse.SUPPRESS).add_argument
    add("--cpa", type=options.positive, metavar="M", help="of a closer approach (default: 100)")
    add("--tcpa", type=options.positive, metavar="S", help="that is this soon (default: 180)")
    add("--lost-range", type=options.positive, metavar="M", help="of a lost target (default: 3704)")
    options.add_track_outputs(parser).add_argument(
        "--video", type=Path, default=None, metavar="FILE.mp4", help="draw tracks and alarms"
    )


def run(args: argparse.Namespace) -> str:
    if args.model and args.detector:
        raise UserError("Give either a MODEL or --detector NAME, and not both.")
    from gaussianfusion.converters.raw import read_raw
    from gaussianfusion.outputs.destinations import Destinations
    from gaussianfusion.pipeline.running import run_recording
    from gaussianfusion.tracking.alarms import AlarmLimits

    destinations = options.fields_of(Destinations, args)
    destinations.check()
    with_camera = bool(args.model or args.detector)
    recording = read_raw(args.rig, with_camera, args.ais, args.radar_yaw, args.radar_delay)
    find = None
    if with_camera:
        from gaussianfusion.pipeline.finders import finder_for

        find = finder_for(options.load_detector(args, args.model), recording)
    every = float(bool(args.detector)) if args.every is None else args.every
    limits = options.fields_of(AlarmLimits, args)
    return run_recording(recording, find, destinations, limits, args.video, every, args.max_coast)
