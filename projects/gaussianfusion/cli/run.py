"""Track all round with radar, camera and AIS, live or recorded. Not for navigation."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gaussianfusion.cli import options
from gaussianfusion.errors import UserError
from gaussianfusion.process import stopping_on

if TYPE_CHECKING:
    from gaussianfusion.converters.source_files import SourceFiles
    from gaussianfusion.datasets.recordings import Recording
    from gaussianfusion.pipeline.finders import Finder
    from gaussianfusion.pipeline.publishing import RunSettings


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"should be like 8080 or 0.0.0.0:8080, not {text}")
    return host or "127.0.0.1", int(port)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with a rig.json, or a Pohang sequence")
    add("model", metavar="MODEL", nargs="?", help="a checkpoint or a model.onnx, for the camera")
    add("--detector", metavar="NAME", help=f"instead, {options.DETECTOR_HELP}")
    add("--classes", nargs="+", default=(), metavar="NAME", help=options.CLASSES_HELP)
    add("--threshold", type=options.positive, help=options.THRESHOLD_HELP)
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
    add = options.add_track_outputs(parser).add_argument
    add("--video", type=Path, metavar="FILE.mp4", help="draw tracks and alarms")
    add("--web", type=_address, metavar="[HOST:]PORT", help="serve a page (default: 127.0.0.1)")
    add("--record", type=Path, default=None, metavar="DIR", help="keep what the sensors give")
    add("--record-every", type=float, default=0.0, metavar="S", help="between its pictures")


def run(args: argparse.Namespace) -> str:
    if args.model and args.detector:
        raise UserError("Give either a MODEL or --detector NAME, and not both.")
    from gaussianfusion.converters.raw import sources_of
    from gaussianfusion.outputs.destinations import Destinations
    from gaussianfusion.pipeline.publishing import RunSettings
    from gaussianfusion.tracking.alarms import AlarmLimits

    args.every = float(bool(args.detector)) if args.every is None else args.every
    args.realtime = "realtime" in args or "web" in args  # A page is for watching.
    args.destinations = options.fields_of(Destinations, args)
    args.destinations.check()
    args.limits = options.fields_of(AlarmLimits, args)
    settings = options.fields_of(RunSettings, args)
    files = sources_of(args.rig, _has_model(args))
    if files and files.live:
        return _run_live(args, files, settings)
    return _replay(args, settings)


def _has_model(args: argparse.Namespace) -> bool:
    return bool(args.model or args.detector)


def _finder(args: argparse.Namespace, recording: Recording) -> Finder | None:
    if not _has_model(args):
        return None
    from gaussianfusion.pipeline.finders import finder_for

    return finder_for(options.load_detector(args, args.model), recording)


def _replay(args: argparse.Namespace, settings: RunSettings) -> str:
    from gaussianfusion.converters.raw import plain_folder, read_raw
    from gaussianfusion.pipeline.running import run_recording

    with plain_folder(args.rig, _has_model(args), args.record) as folder:
        recording = read_raw(folder, _has_model(args), args.ais, args.radar_yaw, args.radar_delay)
        find = _finder(args, recording)
        with stopping_on("SIGTERM") as stop:
            return run_recording(recording, find, settings, stop)


def _check_ports(plotter: str | None, sources: list[str]) -> None:
    """Of two programs that listen on one port, only one gets what is sent to this computer."""
    if not plotter or not plotter.startswith(("udp://127.", "udp://localhost")):
        return
    port = plotter.rpartition(":")[2]
    if any(source.startswith("udp://") and source.endswith(f":{port}") for source in sources):
        raise UserError(
            f"--nmea {plotter}: the navigation's source listens on that port, and would take the "
            "targets from the plotter. Give the plotter another port."
        )


def _run_live(args: argparse.Namespace, files: SourceFiles, settings: RunSettings) -> str:
    from gaussianfusion.converters.recording import Options
    from gaussianfusion.datasets.recorder import check_is_new
    from gaussianfusion.datasets.recordings import Recording
    from gaussianfusion.pipeline.live import LiveRun

    if _has_model(args) and "camera" not in files.live:
        raise UserError(f"{args.rig}: a model needs pictures. Give camera.source in rig.json.")
    if args.record:
        check_is_new(args.record)
    _check_ports(settings.destinations.nmea, files.live.get("navigation", []))
    with_camera = _has_model(args) or bool(args.record or settings.web or settings.video)
    intake, rig = files.live_intake(with_camera), files.rig
    if rig.radar:
        corrections = Options(radar_yaw=args.radar_yaw, radar_delay=args.radar_delay)
        rig = rig.model_copy(update=dict(radar=corrections.applied_to(rig.radar)))
    boat = Recording(files.folder.resolve().name, rig)
    with stopping_on("SIGTERM", "SIGINT", "SIGHUP") as stop:
        find = _finder(args, boat)
        run = LiveRun(boat.name, boat.rig, intake, find, settings)
        return run.run(stop, args.record, args.record_every)
