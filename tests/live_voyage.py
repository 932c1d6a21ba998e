"""A recording, served in real time on loopback, and `gfpp run` listening to it.

The fixes have the recording's own times, as if the computer's clock were years off. Run it as
`python tests/live_voyage.py RIG MODEL OUT` for the frames' delay and the agreement with a replay.
"""

import contextlib
import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import cv2
import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from gaussianfusion.converters.raw import read_raw
from gaussianfusion.radar.polar import top_view_to_polar
from mock_sensors import RtspSender, TcpSender, UdpSender, h264_packets, navico_packets, resampled
from track_scores import confirmed, read_lines
from workboat import sentence

GFPP = sys.executable, "-m", "gaussianfusion.cli"
LEAD = 3.0  # seconds from the start of the servers to the recording's first turn


def _sentences(navigation):
    for moment in np.arange(np.ceil(navigation.fix_times[0]), navigation.fix_times[-1], 0.1).round(
        1
    ):
        pose, clock = navigation.pose(moment), datetime.fromtimestamp(moment, UTC)
        degrees = pymap3d.ned2geodetic(*pose[:2, 3], 0, *navigation.origin(moment), 0)[:2]
        north, east = (f"{100 * (value // 1) + 60 * (value % 1):.6f}" for value in degrees)
        yaw, pitch, roll = Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX", degrees=True)
        stamp = f"{clock:%H%M%S.%f}"[:9]
        bodies = [
            f"GPRMC,{stamp},A,{north},N,{east},E,,,{clock:%d%m%y},,",
            f"GPHDT,{yaw % 360:.2f},T",
        ]
        if navigation.knows_attitude(moment):
            bodies.append(f"PASHR,{stamp},{yaw % 360:.2f},T,{roll:.2f},{pitch:.2f},0,,,,1,1")
        yield moment, "".join(f"{sentence(body)}\r\n" for body in bodies).encode()


def _spokes(turns):
    for turn in turns:
        image = cv2.imread(str(turn.path), 0)
        polar = top_view_to_polar(image, 2048) if len(image) == image.shape[1] else resampled(image)
        times = np.linspace(turn.sweep.start, turn.sweep.end, 65)[1:]
        yield from zip(times, navico_packets(polar, turn.range))


@contextlib.contextmanager
def served(source, folder):
    """Writes a live rig into `folder`. Yields the senders, and how far the present is ahead."""
    recording, folder = read_raw(source, with_camera=True), Path(folder)
    rig = recording.rig.model_dump(mode="json", exclude_defaults=True)
    size, times = (rig["camera"]["width"], rig["camera"]["height"]), recording.camera.times
    pictures = zip(times, h264_packets(map(recording.picture, range(len(times))), size))
    contents = map(list, (pictures, _spokes(recording.turns), _sentences(recording.navigation)))
    pictures, spokes, sentences = contents
    ahead = time.time() + LEAD - recording.turns[0].sweep.start

    def due(schedule):
        return [(moment + ahead, content) for moment, content in schedule]

    folder.mkdir(parents=True)
    senders = dict(
        camera=RtspSender(due(pictures), size, folder),
        radar=UdpSender(due(spokes)),
        navigation=TcpSender(due(sentences)),
    )
    mount = {k: v for k, v in rig["radar"].items() if k in ("position", "yaw", "pitch", "roll")}
    rig.update(radar=mount, navigation={})
    with contextlib.ExitStack() as stack:
        for sensor, sender in senders.items():
            rig[sensor]["source"] = stack.enter_context(sender).address
        (folder / "rig.json").write_text(json.dumps(rig))
        yield senders, ahead


@contextlib.contextmanager
def running(*arguments, **settings):
    """`gfpp run`, which must end well at SIGTERM."""
    with subprocess.Popen([*GFPP, "run", *map(str, arguments)], **settings) as process:
        try:
            yield process
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()


def agreement(live, replay):
    """For the replay's confirmed tracks: deviations to the nearest live one at the same time."""
    origin, times, distances = replay[-1]["origin"], np.array([line["time"] for line in live]), []
    for line in replay:
        other = live[np.abs(times - line["time"]).argmin()]
        _, places, velocities = confirmed(other, origin)
        for track, place in zip(*confirmed(line, origin)[:2]):
            gaps = places + velocities * (line["time"] - other["time"]) - place
            gaps = np.column_stack([gaps.real, gaps.imag])
            squares = (gaps @ np.linalg.inv(track["covariance"]) * gaps).sum(1)
            distances.append(np.sqrt(squares.min(initial=np.inf)))
    return np.array(distances)


def measure(source, model, out):
    if not (out / "replay.jsonl").exists():
        subprocess.run([*GFPP, "run", source, model, "--out", out / "replay.jsonl"], check=True)
    replay, delays, rest = read_lines(out / "replay.jsonl"), [], ""
    outputs = "--out", out / "live.jsonl", "--nmea", out / "live.nmea", "--record", out / "day"
    (out / "live.jsonl").touch()
    with (
        served(source, out / "boat") as (_, ahead),
        running(out / "boat", model, *outputs),
        (out / "live.jsonl").open() as lines,
    ):
        while time.time() - ahead < replay[-1]["time"]:
            *whole, rest = (rest + lines.read()).split("\n")
            for line in map(json.loads, whole):
                if "picture_time" in line:
                    delays.append(time.time() - ahead - line["picture_time"])
            time.sleep(0.005)
    settled = [line for line in replay if line["time"] > replay[0]["time"] + 20]
    distances = agreement(read_lines(out / "live.jsonl"), settled)
    print(f"{len(delays)} frames; delays at 50, 99, 100%: {np.percentile(delays, [50, 99, 100])}")
    print(f"{np.mean(distances < 2.146):.1%} of {len(distances)} are within the 90% ellipse")


if __name__ == "__main__":
    measure(*map(Path, sys.argv[1:]))
