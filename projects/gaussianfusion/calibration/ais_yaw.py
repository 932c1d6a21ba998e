"""The radar's yaw, from the echoes of the vessels that report their positions by AIS."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from tqdm import tqdm

from gaussianfusion.calibration.yaw_and_delay import Calibration
from gaussianfusion.datasets.recordings import Recording
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.geodesy import Origin
from gaussianfusion.geometry.poses import transform
from gaussianfusion.radar.deskew import place_turn
from gaussianfusion.radar.land_map import LandMap
from gaussianfusion.radar.plot_finding import find_plots
from gaussianfusion.radar.swept_turns import read_swept_turns
from gaussianfusion.sensors.ais import AisReport, Dimensions
from gaussianfusion.tracking.ais_scans import ais_measurements
from gaussianfusion.tracking.radar_yaw import YAWS, yaw_votes

_MAX_TURNS = 400  # that are read, spread over the recording
_MAX_GAP = 60.0  # seconds between two reports, across which a moving vessel is interpolated
_MAX_STILL_GAP, _STILL_METRES = 400.0, 30.0  # the same for one that has stayed within these metres
_UNDER_WAY = 1.5  # m/s
_BLOCK_SECONDS = 60.0  # One vessel through this long is one piece of evidence.
_MIN_BLOCKS = 4
_MIN_SUPPORT = 0.5  # of a block's mean vote, at the yaw that is found, for it to count
_MAX_ERROR = 1.0  # degrees
_RESAMPLES = 200


def _vessels_at(
    reports: Iterable[list[AisReport]], time: float, origin: Origin
) -> Iterator[tuple[tuple[int, bool], np.ndarray]]:
    """Of each vessel with reports on both sides of a time: its MMSI, whether it is a good mark,
    and its place (2,).

    Ships at anchor all swing the same way, and mostly have their antennas aft. Unless their sizes
    are known, they are all off to one side.
    """
    for own in reports:
        after = bisect.bisect(own, time, key=lambda report: report.time)
        if (
            not 0 < after < len(own)
            or len(pair := ais_measurements(own[after - 1 : after + 1], origin)) < 2
        ):
            continue
        gap, step = pair[1].time - pair[0].time, pair[1].place - pair[0].place
        if gap <= (_MAX_STILL_GAP if np.hypot(*step) < _STILL_METRES else _MAX_GAP):
            good = np.hypot(*step) > _UNDER_WAY * gap or own[after].hull != Dimensions()
            yield (own[0].mmsi, bool(good)), pair[0].place + step * (time - pair[0].time) / gap


def _blocks(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The mean votes (blocks, `YAWS`) of each vessel in each minute, and which are good marks."""
    navigation, radar = recording.navigation, recording.rig.radar
    reports = defaultdict(list)
    for report in sorted(recording.ais(), key=lambda report: report.time):
        reports[report.mmsi].append(report)
    if not (navigation and radar and reports):
        raise UserError(
            f"{recording.name}: finding the yaw by AIS takes a radar, navigation, and AIS in "
            "nmea.log or ais.csv. To use a camera instead, give the converted folder."
        )
    turns = [t for t in recording.turns if navigation.covers([t.sweep.start, t.sweep.end]).all()]
    if not turns:
        raise UserError(f"{recording.name}: no turn has both a position and a heading. Log both.")
    turns = turns[:: len(turns) // _MAX_TURNS + 1]
    votes, land, origin = defaultdict(list), LandMap(), None
    for swept in tqdm(read_swept_turns(turns, radar), "radar turns", len(turns)):
        sweep = swept.turn.sweep
        if origin != navigation.origin(sweep.end):
            land, origin = LandMap(), navigation.origin(sweep.end)
        assert origin is not None
        passage, middle = (
            navigation.trajectory(sweep.start, sweep.end, origin),
            (sweep.start + sweep.end) / 2,
        )
        antenna = transform(passage.at(middle), radar.position)[:2]
        turn = place_turn(swept.outlines, swept.turn, radar.sensor2body, passage, origin)
        plots = find_plots(turn, antenna, swept.cell, sweep.end - sweep.start, radar.beam_width)
        land.add_turn(plots, sweep.end, antenna, swept.turn.range)
        afloat = ~land.inland(plots.places) & ~plots.doubtful
        if vessels := dict(_vessels_at(reports.values(), middle, origin)):
            offsets = np.array(list(vessels.values())) - antenna
            rows = yaw_votes(offsets, plots.places[afloat] - antenna, plots.covariances[afloat])
            for (mmsi, good), row in zip(vessels, rows):
                votes[good, mmsi, middle // _BLOCK_SECONDS].append(row.astype(np.float32))
    means = np.array([np.mean(rows, 0) for rows in votes.values()]).reshape(-1, len(YAWS))
    return means, np.array([good for good, _, _ in votes], bool)


def _estimate(blocks: np.ndarray) -> tuple[float, float] | None:
    """The degrees that the blocks agree on, and half of that figure's 90% interval."""
    degrees, best, count = np.degrees(YAWS), blocks.sum(0).argmax(), len(blocks)
    if np.count_nonzero(blocks[:, best] > _MIN_SUPPORT) < _MIN_BLOCKS or best in (0, len(YAWS) - 1):
        return None
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    error = np.percentile(np.abs(degrees[(weights @ blocks).argmax(1)] - degrees[best]), 90)
    if error > _MAX_ERROR:
        return None
    return round(float(degrees[best]), 2) + 0.0, round(float(error), 2)


def calibrate_by_ais(recording: Recording) -> Calibration:
    blocks, good = _blocks(recording)
    if (found := _estimate(blocks[good]) or _estimate(blocks)) is None:
        advice = "The recording cannot tell. It takes some minutes of AIS vessels off the shore."
        return Calibration(None, None, None, None, advice)
    yaw, error = found
    advice = (
        f"Echoes lie {abs(yaw):g} degrees {'anticlockwise' if yaw > 0 else 'clockwise'} of AIS. "
        f"Add {yaw:g} to radar.yaw in rig.json, or give --radar-yaw {yaw:g}."
    )
    return Calibration(yaw, error, None, None, advice)
