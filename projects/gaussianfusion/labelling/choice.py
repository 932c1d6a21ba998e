"""Which candidate is the object: by what each sensor says of it, and by its lasting."""

import numpy as np
from scipy.special import softmax

from gaussianfusion.labelling.heights import HeightPrior
from gaussianfusion.labelling.linking import nearby
from gaussianfusion.labelling.sightings import Candidate, Sighting

MIN_CONFIDENCE = 0.5
_DIP_NOISE, _HEAVE = np.radians(0.35), 0.25
_TOP_SPEED, _SUPPORT_SECONDS = 10.0, 3.2


def _waterline_noise(sighting: Sighting, dips: np.ndarray) -> np.ndarray:
    above = sighting.frame["water_plane"][3]
    return np.hypot(_DIP_NOISE + 0.03 * sighting.height, dips * _HEAVE / above)


def _by_lidar(sighting: Sighting) -> np.ndarray:
    return np.array([candidate.source == "lidar" for candidate in sighting.candidates], bool)


def _scores(sighting: Sighting, prior: HeightPrior) -> np.ndarray:
    ranges, scores = np.array([c[:2] for c in sighting.candidates]).reshape(-1, 2).T
    added = prior.log_odds(ranges * sighting.height)
    if (dip := sighting.dip) is not None:
        dips = sighting.frame["water_plane"][3] / ranges
        added += 0.5 - 4 * np.log1p(((dip - dips) / _waterline_noise(sighting, dips)) ** 2 / 7)
    return scores + added * _by_lidar(sighting)


def _chances(scores: np.ndarray) -> np.ndarray:
    return softmax(np.append(scores, 0))[:-1]


def has_likely_candidate(sighting: Sighting) -> bool:
    return any(candidate.score > 0 for candidate in sighting.candidates)


def weigh(sightings: list[Sighting], priors: list[HeightPrior]) -> None:
    """Add size, waterline and rivals to the scores of one frame's LiDAR clusters.

    The ranger has weighed those for its echoes. `priors` has one for each sighting.
    """
    scores = list(map(_scores, sightings, priors))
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
                own -= 3 * chance * (same & (own < score) & _by_lidar(sighting))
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
            lidar = chances * alike[best] * _by_lidar(sighting)
            best = int(lidar.argmax()) if lidar.max() > 0.01 else best
            sighting.chosen, sighting.confidence = sighting.candidates[best], float(confidence)
            return
    answer = sighting.ranged
    if answer and answer.range and answer.source != "radar" and sighting.dip is not None:
        sighting.chosen = Candidate(answer.range, 0.0, "waterline", behind=0.0)
        sighting.confidence = MIN_CONFIDENCE
