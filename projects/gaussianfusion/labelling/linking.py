"""Boxes to tracks, by their bearings from north: the ship's own turning then does not matter."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussianfusion.geometry.boxes import wrap_angle
from gaussianfusion.labelling.sightings import Sighting

MAX_GAP = 3.5
"""Seconds for which a track may go unseen."""
_GATE = 12.0


def _cost(track: list[Sighting], new: Sighting) -> float:
    """A squared distance in deviations."""
    last = track[-1]
    elapsed = new.time - last.time
    earlier = next((s for s in reversed(track) if last.time - s.time > 0.4), None)
    rate = (
        0.0
        if earlier is None
        else wrap_angle(last.azimuth - earlier.azimuth) / (last.time - earlier.time)
    )
    # What looks large is near or long, and either way its box can move fast.
    pace = (0.012 + 1.2 * last.height) * (1 if earlier is None else 0.3) + 0.03 * (
        "cam2world" not in new.frame
    )
    slack = 0.004 + (0.3 if last.cut or new.cut else 0.08) * last.width + pace * elapsed
    growth = 0.08 + 0.06 * elapsed + 0.002 / last.height
    return float(
        (wrap_angle(new.azimuth - last.azimuth - rate * elapsed) / slack) ** 2
        + (np.log(new.height / last.height) / growth) ** 2
        + (np.log(new.width / last.width) / (growth + (last.cut or new.cut) + 0.1 * elapsed)) ** 2
        + elapsed
        + 1e3 * (new.box.kind != last.box.kind)
    )


def link(frames: list[list[Sighting]]) -> list[list[Sighting]]:
    """The tracks of one sequence, from its frames in order of time. Given ids are kept."""
    given: dict[int, list[Sighting]] = {}
    linked: list[list[Sighting]] = []
    live: list[list[Sighting]] = []
    for sightings in filter(None, frames):
        free = [sighting for sighting in sightings if sighting.box.track_id < 0]
        for sighting in sightings:
            if sighting.box.track_id >= 0:
                given.setdefault(sighting.box.track_id, []).append(sighting)
        live = [track for track in live if sightings[0].time - track[-1].time <= MAX_GAP]
        costs = np.array([[_cost(t, s) for s in free] for t in live]).reshape(len(live), len(free))
        pairs = {
            c: r
            for r, c in zip(*linear_sum_assignment(np.minimum(costs, _GATE)))
            if costs[r, c] < _GATE
        }
        for column, sighting in enumerate(free):
            if column in pairs:
                live[pairs[column]].append(sighting)
            else:
                linked.append([sighting])
                live.append(linked[-1])
    tracks = given | dict(enumerate(linked, max(given, default=-1) + 1))
    for number, track in tracks.items():
        for sighting in track:
            sighting.track = number
    return list(tracks.values())


def nearby(times: np.ndarray, time: float, seconds: float, most: int = 12) -> np.ndarray:
    """Indices of at most `most` sorted times, spread evenly within `seconds` of one."""
    first, last = np.searchsorted(times, [time - seconds, time + seconds + 1e-6])
    return np.unique(np.linspace(first, last - 1, min(most, last - first)).round().astype(int))
