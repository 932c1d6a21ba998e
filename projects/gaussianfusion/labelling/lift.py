"""The lift from end to end: 2D boxes and range sensors in, annotations out."""

import functools
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets.annotations import Annotation, make_annotation
from gaussianfusion.datasets.infos import read_radar
from gaussianfusion.datasets.routes import by_sequence, in_one_world
from gaussianfusion.datasets.schema import Frame
from gaussianfusion.datasets.turn_files import read_blobs
from gaussianfusion.inference.ranger_inputs import GUESS_SPREADS
from gaussianfusion.labelling import choice
from gaussianfusion.labelling.blobs import Blobs, floating_blobs, unexplained_regions
from gaussianfusion.labelling.clusters import find_clusters, lidar_returns
from gaussianfusion.labelling.disparity import add_stereo_candidates
from gaussianfusion.labelling.echoes import range_by_radar
from gaussianfusion.labelling.heights import fit_heights, known_height
from gaussianfusion.labelling.hulls import Hull, fit_track
from gaussianfusion.labelling.linking import link
from gaussianfusion.labelling.sightings import Box2D, Sighting, sight
from gaussianfusion.parallel import map_on_all_cores

_SAME_RANGE = 0.1  # as a share of it


def _add_candidates(
    root: Path, frame: Frame, radar: np.ndarray, columns: list[str], sightings: list[Sighting]
) -> None:
    priors = [known_height(sighting.box.kind) for sighting in sightings]
    range_by_radar(sightings, radar, columns, priors, read_blobs(root, frame))
    if sightings and "lidar_path" in frame:
        returns = lidar_returns(root, frame)
        for sighting in sightings:
            sighting.candidates += find_clusters(sighting, returns)
    add_stereo_candidates(root, [s for s in sightings if not choice.has_likely_candidate(s)])


def _single_hull(sighting: Sighting) -> Hull | None:
    """The ranger's own box, unless another sensor knows better."""
    chosen, answer = sighting.chosen, sighting.ranged
    if chosen and chosen.source in ("radar", "waterline") and answer and answer.box_3d is not None:
        centre = chosen.range + (chosen.behind or 0)
        if abs(np.hypot(*answer.box_3d[[0, 2]]) - centre) < _SAME_RANGE * centre:
            unknown = np.full(2, np.nan)
            return Hull(
                answer.box_3d, unknown, chosen.source, answer.confidence, answer.range_deviation
            )
    return fit_track([sighting])[0]


def lift_frame(
    root: Path, frame: Frame, radar: np.ndarray, columns: list[str], boxes: list[Box2D]
) -> list[tuple[Sighting, Hull | None]]:
    """One frame as it comes: without tracks, and with heights known only by class name."""
    sightings = sight(frame, boxes)
    _add_candidates(root, frame, radar, columns, sightings)
    choice.weigh(sightings, [known_height(s.box.kind) for s in sightings])
    for sighting in sightings:
        choice.choose([sighting])
    return [(sighting, _single_hull(sighting)) for sighting in sightings]


def _measure(root: Path, columns: list[str], work: tuple[Frame, list[Sighting]]) -> Blobs:
    frame, sightings = work
    radar = read_radar(root, frame, len(columns))
    _add_candidates(root, frame, radar, columns, sightings)
    return floating_blobs(radar, columns)


def lift(
    root: Path,
    frames: list[Frame],
    columns: list[str],
    boxes: dict[int, list[Box2D]],
    labels: dict[str, int],
) -> list[Annotation]:
    """Labels and ignore regions for these frames.

    Args:
        columns: The names of the radar's columns.
        boxes: By `sample_idx`.
        labels: The label of each kind of box.
    """
    sequences = [in_one_world(sequence) for sequence in by_sequence(frames)]
    frames = [frame for sequence in sequences for frame in sequence]
    seen = {frame["sample_idx"]: sight(frame, boxes[frame["sample_idx"]]) for frame in frames}
    tracks = [track for part in sequences for track in link([seen[f["sample_idx"]] for f in part])]
    work, measure = zip(frames, seen.values()), functools.partial(_measure, root, columns)
    blobs = dict(
        zip(
            seen,
            map_on_all_cores(measure, work, len(frames), "ranging", threads=True),
            strict=True,
        )
    )

    priors = {
        kind: fit_heights([t for t in tracks if t[0].box.kind == kind], known_height(kind))
        for kind in labels
    }
    telling = {
        k for k, p in priors.items() if p != known_height(k) and p.spread <= GUESS_SPREADS[1]
    }
    for frame in tqdm(frames, "weighing"):
        sightings = seen[frame["sample_idx"]]
        own_priors = [priors[sighting.box.kind] for sighting in sightings]
        if any(sighting.box.kind in telling for sighting in sightings):
            radar = read_radar(root, frame, len(columns))
            range_by_radar(sightings, radar, columns, own_priors, read_blobs(root, frame))
        choice.weigh(sightings, own_priors)
    annotations = []
    for track in tqdm(tracks, "tracks"):
        choice.choose(track)
        annotations += [
            annotate(s, hull, labels[s.box.kind]) for s, hull in zip(track, fit_track(track))
        ]
    for part in sequences:
        ids = [frame["sample_idx"] for frame in part]
        for index, regions in zip(
            ids, unexplained_regions(part, [blobs[i] for i in ids], [seen[i] for i in ids])
        ):
            annotations += [
                {**make_annotation(index, 0, region), "iscrowd": 1} for region in regions
            ]
    return sorted(annotations, key=lambda annotation: annotation["image_id"])


def annotate(sighting: Sighting, hull: Hull | None, label: int) -> Annotation:
    """Without a hull the label stays 2D-only, with a confidence of 0 in its range."""
    box_and_velocity = (hull.box.tolist(), hull.velocity.tolist()) if hull else ()
    entry = make_annotation(
        sighting.frame["sample_idx"], label, sighting.box.bbox, *box_and_velocity
    )
    entry["track_id"], entry["range_source"] = sighting.track, hull.source if hull else "none"
    entry["confidence"] = float(sighting.box.score * hull.confidence) if hull else 0.0
    return entry
