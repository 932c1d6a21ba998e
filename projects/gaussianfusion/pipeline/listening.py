"""`gfpp check RIG`: what each sensor gives, and what is missing."""

from collections.abc import Iterable

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets.recordings import Recording
from gaussianfusion.pipeline import health
from gaussianfusion.pipeline.intake import Intake
from gaussianfusion.sensors.ais import AisReport, decode_sentences
from gaussianfusion.sensors.clocks import local_time
from gaussianfusion.sensors.navigation import Navigation
from gaussianfusion.sensors.nmea import ais_sentences
from gaussianfusion.sensors.readings import CameraImage, NmeaLine, PolarTurn
from gaussianfusion.sensors.rig import Rig

_WAIT_SECONDS = 0.1
_PROGRESS = "{l_bar}{bar}| {n:.0f}/{total:.0f} s"
_NOTHING = dict(
    camera="No picture came.",
    radar="No whole turn came. Is the radar transmitting, and on this computer's network?",
    navigation="No sentence came. Check the address, or the serial port's baud.",
)


def _camera_line(rig: Rig, times: np.ndarray) -> str:
    camera = rig.require_camera()
    rate = f", {(len(times) - 1) / np.ptp(times):.1f} a second" if np.ptp(times) else ""
    return f"camera: {len(times)} pictures of {camera.width} x {camera.height}{rate}"


def _radar_line(ranges: list[float], periods: list[float]) -> str:
    reach = " to ".join(dict.fromkeys(f"{metres:,.0f}" for metres in (min(ranges), max(ranges))))
    return f"radar: {len(ranges)} turns of {np.median(periods):.1f} s, out to {reach} m"


def _navigation_lines(navigation: Navigation | None, reports: Iterable[AisReport]) -> list[str]:
    fixes = navigation.fixes if navigation else None
    if not navigation or fixes is None or not len(fixes.times):
        return ["position: MISSING. Send RMC, GGA, GLL or GNS."]
    latitude, longitude = fixes.values[-1, :2]
    lines = [f"position: {len(fixes.times)} fixes, the last at {latitude:.5f}, {longitude:.5f}"]
    if navigation.knows_heading(fixes.times).any():
        lines.append(f"heading: from {navigation.compass}")
    elif navigation.bus.lacks_variation:
        lines.append("heading: MISSING. It is magnetic. Give navigation.variation in rig.json.")
    else:
        lines.append("heading: MISSING. Send HDT, THS or HDG. A course is not a heading.")
    tilts = navigation.knows_attitude(fixes.times).any()
    lines.append(f"roll and pitch: {'measured' if tilts else 'none; they are optional'}")
    vessels = len({report.mmsi for report in reports})
    return [*lines, f"AIS: {f'{vessels} vessels' if vessels else 'none; it is optional'}"]


def describe_recording(recording: Recording) -> str:
    times, turns = recording.camera.times, recording.turns
    periods = [turn.sweep.end - turn.sweep.start for turn in turns]
    lines = [
        _camera_line(recording.rig, times) if len(times) else "camera: none",
        _radar_line([turn.range for turn in turns], periods) if turns else "radar: none",
    ]
    return "\n".join(lines + _navigation_lines(recording.navigation, recording.ais()))


def listen(rig: Rig, intake: Intake, seconds: float) -> str:
    camera, times = health.CameraHealth(-np.inf, 0), []
    turns: list[PolarTurn] = []
    sentences: list[NmeaLine] = []
    with intake, tqdm(desc="listening", total=seconds, bar_format=_PROGRESS) as progress:
        start = local_time()
        while (passed := local_time() - start) < seconds:
            progress.update(passed - progress.n)
            for reading in intake.take(_WAIT_SECONDS):
                if isinstance(reading, CameraImage):
                    times.append(reading.time - intake.clock.offset)
                    camera.add(times[-1], reading.image)
                elif isinstance(reading, PolarTurn):
                    turns.append(reading._replace(image=reading.image.any(keepdims=True)))
                elif isinstance(reading, NmeaLine):
                    sentences.append(reading)
        faults, state = intake.faults, camera.state(local_time())
    lines = {sensor: f"{sensor}: none; rig.json gives it no source" for sensor in _NOTHING}
    for sensor in intake.sensors:
        lines[sensor] = f"{sensor}: MISSING. {faults.get(sensor, _NOTHING[sensor])}"
    if times:
        lines["camera"] = _camera_line(rig, np.array(times))
        if state != health.OK:
            lines["camera"] += f". It is {state.upper()}."
    if turns:
        lines["radar"] = _radar_line([t.range for t in turns], [t.period for t in turns])
        lines["radar"] += f", with {np.mean([t.coverage for t in turns]):.0%} of their spokes"
        if not any(turn.image.any() for turn in turns):
            lines["radar"] += ". They are BLANK."
    if sentences:
        lines["navigation"] = "\n".join(_sentence_lines(sentences, intake))
    return "\n".join(lines.values())


def _sentence_lines(sentences: list[NmeaLine], intake: Intake) -> list[str]:
    clock = intake.clock
    damaged = clock.navigation.bus.reader.damaged
    lines = [f"navigation: {len(sentences)} sentences, of which {damaged} are damaged"]
    if fault := intake.faults.get("navigation"):
        lines[0] += f". One of its sources is MISSING. {fault}"
    ais = [(line.time, text) for line in sentences for text in ais_sentences(line.text)]
    lines += _navigation_lines(clock.navigation, decode_sentences(ais))
    if clock.is_set:
        lines.append(f"clock: GNSS time is {clock.offset:+.1f} s from this computer's, and is used")
    return lines
