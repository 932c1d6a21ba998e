"""The echoes that the ranger offers for a frame's boxes, as candidates of the lift."""

import numpy as np

from gaussianfusion.datasets.schema import CAMERA
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.inference.ranger import Echo, shipped_ranger
from gaussianfusion.inference.ranger_inputs import GUESS_SPREADS
from gaussianfusion.labelling.heights import HeightPrior
from gaussianfusion.labelling.sightings import Candidate, Sighting
from gaussianfusion.radar.blob_history import NO_BLOBS

_SAME_OBJECT = 0.05  # in log range, within which two echoes are parts of one object
_LEAST_DOUBT = 0.01  # the chance that is left for "none of them"
_BOX_SPREAD = 0.1  # of a box's height, by its noise and by the roof or the deck that it shows


def _candidates(echoes: list[Echo]) -> list[Candidate]:
    """`echoes` come likeliest first."""
    groups: list[Echo] = []
    for echo in echoes:
        alike = [abs(np.log(echo.centre / other.centre)) < _SAME_OBJECT for other in groups]
        if any(alike):
            first = groups[alike.index(True)]
            groups[alike.index(True)] = first._replace(chance=first.chance + echo.chance)
        else:
            groups.append(echo)
    doubt = max(1 - sum(echo.chance for echo in echoes), _LEAST_DOUBT)
    return [
        Candidate(e.range, np.log(e.chance / doubt), "radar", e.age, behind=e.centre - e.range)
        for e in groups
    ]


def range_by_radar(
    sightings: list[Sighting],
    radar: np.ndarray,
    columns: list[str],
    priors: list[HeightPrior],
    blobs: np.ndarray = NO_BLOBS,
) -> None:
    """Set the ranger's answer for each of a frame's sightings, and replace its radar candidates.

    `priors` has one for each sighting. The last turns' `blobs` give the answers a velocity.
    """
    if not sightings:
        return
    frame = sightings[0].frame
    depths = [
        prior.median / s.height * np.cos(s.bearing) if prior.spread <= GUESS_SPREADS[1] else np.nan
        for s, prior in zip(sightings, priors)
    ]
    answers = shipped_ranger()(
        [sighting.box.bbox for sighting in sightings],
        radar,
        Lens.of(frame["images"][CAMERA]),
        frame.get("water_plane"),
        [sighting.box.score for sighting in sightings],
        depths,
        [np.hypot(prior.spread, _BOX_SPREAD) for prior in priors],
        columns,
        blobs=blobs if len(blobs) else None,
    )
    for sighting, answer in zip(sightings, answers):
        others = [candidate for candidate in sighting.candidates if candidate.source != "radar"]
        sighting.ranged, sighting.candidates = answer, _candidates(answer.echoes) + others
