"""Which cluster is the object: by the size it implies, the waterline, its rivals, and time."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gaussianfusion.labelling.linking import nearby
from gaussianfusion.labelling.sightings import Candidate, Sighting

MIN_CONFIDENCE = 0.5
_DIP_NOISE, _HEAVE = np.radians(0.35), 0.25
_MAX_WATERLINE_ERROR = 0.12
_TOP_SPEED, _SUPPORT_SECONDS = 10.0, 3.2
_ENOUGH_TRACKS, _BOXES_A_TRACK = 50, 10


class HeightPrior(NamedTuple):
    """Heights are log-normal, with long tails."""

    median: float  # metres
    spread: float

    def log_odds(self, heights: np.ndarray) -> np.ndarray:
        """Against a class that could be of any size."""
        misfit = np.log(heights / self.median) / self.spread
        return np.log(ANY_HEIGHT.spread / self.spread) - 2.5 * np.log1p(misfit**2 / 4)


ANY_HEIGHT = HeightPrior(4.0, 1.3)
KNOWN_HEIGHTS = dict(
    car=HeightPrior(1.5, 0.12),
    person=HeightPrior(1.7, 0.12),
    truck=HeightPrior(2.4, 0.3),
    bus=HeightPrior(3.1, 0.2),
)


def _waterline_noise(sighting: Sighting, dips: np.ndarray) -> np.ndarray:
    above = sighting.frame["water_plane"][3]
    return np.hypot(_DIP_NOISE + 0.03 * sighting.height, dips * _HEAVE / above)


def _scores(sighting: Sighting, prior: HeightPrior) -> np.ndarray:
    ranges, scores = np.array([c[:2] for c in sighting.candidates]).reshape(-1, 2).T
    scores = scores + prior.log_odds(ranges * sighting.height)
    if (dip := sighting.dip) is not None:
        dips = sighting.frame["water_plane"][3] / ranges
        scores += 0.5 - 4 * np.log1p(((dip - dips) / _waterline_noise(sighting, dips)) ** 2 / 7)
    return scores


def _chances(scores: np.ndarray) -> np.ndarray:
    return softmax(np.append(scores, 0))[:-1]


def fit_heights(tracks: list[list[Sighting]], prior: HeightPrior) -> HeightPrior:
    """A class's heights from its own boxes: right clusters agree on them, and wrong ones do not."""
    # Objects count, not boxes: a few boats, long in view, would set the whole class's height.
    tracks = [own for track in tracks if (own := [s for s in track if s.candidates])]
    if len(tracks) < _ENOUGH_TRACKS:
        return prior
    sightings = [s for track in tracks for s in track[:: -(-len(track) // _BOXES_A_TRACK)]]
    sightings = sightings[:: max(1, len(sightings) // 1000)]
    logs = np.concatenate([np.log([c.range * s.height for c in s.candidates]) for s in sightings])
    for _ in range(12):
        weights = np.concatenate([_chances(_scores(sighting, prior)) for sighting in sightings])
        middle = _weighted_median(logs, weights)
        spread = 1.48 * _weighted_median(np.abs(logs - middle), weights)
        prior = HeightPrior(np.exp(middle), float(np.clip(spread, 0.1, ANY_HEIGHT.spread)))
    return prior


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(weights[order].cumsum(), weights.sum() / 2)])


def weigh(sightings: list[Sighting], priors: dict[str, HeightPrior]) -> None:
    """Add size and waterline to the scores of one frame, and let boxes compete for clusters."""
    scores = [_scores(s, priors.get(s.box.kind, ANY_HEIGHT)) for s in sightings]
    best = [
        (s, s.candidates[v.argmax()], v.max(), _chances(v).max())
        for s, v in zip(sightings, scores)
        if len(v)
    ]
    for sighting, own in zip(sightings, scores):
        ranges = np.array([candidate.range for candidate in sighting.candidates])
        for rival, held, score, chance in best:
            shared = min(rival.right, sighting.right) - max(rival.left, sighting.left)
            if rival is not sighting and shared > 0.3 * sighting.width:
                same = np.abs(np.log(ranges / held.range)) < 0.02 + rival.height
                own -= 3 * chance * same * (own < score)
        sighting.candidates = [c._replace(score=float(v)) for c, v in zip(sighting.candidates, own)]


def choose(track: list[Sighting]) -> None:
    """Settle each sighting's cluster. Clutter comes and goes; an object is there in every turn."""
    times = np.array([sighting.time for sighting in track])
    places = [np.array([s.on_chart(c.range) for c in s.candidates]).reshape(-1, 2) for s in track]
    scores = [np.array([candidate.score for candidate in s.candidates]) for s in track]
    chances = list(map(_chances, scores))
    for index, sighting in enumerate(track):
        total, ranges = scores[index].copy(), np.array([c.range for c in sighting.candidates])
        turns = {sighting.frame.get("radar_time", sighting.time)}
        for other in nearby(times, sighting.time, _SUPPORT_SECONDS):
            # Frames that share a radar turn are one piece of evidence.
            if (turn := track[other].frame.get("radar_time", times[other])) not in turns:
                turns.add(turn)
                reach = _TOP_SPEED * (abs(times[other] - sighting.time) + 0.5) + 0.03 * ranges
                gaps = np.linalg.norm(places[index][:, None] - places[other], axis=-1)
                total += np.log(0.55 + 1.2 * (gaps < reach[:, None]) @ chances[other])
        _settle(sighting, _chances(total), ranges)


def _settle(sighting: Sighting, chances: np.ndarray, ranges: np.ndarray) -> None:
    if len(chances):
        # Two sensors, or two parts of a hull, at one range are the same answer.
        alike = np.abs(np.log(ranges / ranges[:, None])) < np.clip(2 * sighting.height, 0.05, 0.1)
        best = int((chances * (alike @ chances)).argmax())
        if (confidence := alike[best] @ chances) >= MIN_CONFIDENCE:
            lidar = chances * alike[best] * [c.source == "lidar" for c in sighting.candidates]
            best = int(lidar.argmax()) if lidar.max() > 0.01 else best
            sighting.chosen, sighting.confidence = sighting.candidates[best], float(confidence)
            return
    dip = sighting.dip
    if (
        dip is not None
        and dip > 0
        and _waterline_noise(sighting, np.array(dip)) < _MAX_WATERLINE_ERROR * dip
    ):
        distance = sighting.frame["water_plane"][3] / dip
        sighting.chosen = Candidate(distance, 0.0, "waterline", 0.0, np.full(1, np.nan), 0.0)
        sighting.confidence = MIN_CONFIDENCE
