"""The yaw and the clock offset between camera and radar, from 2D boxes and echoes.

A radar turned by `yaw` puts every echo that far off its box. One whose timestamps are `delay`
late does so too, but in proportion to the ship's rate of turn, which tells the two apart. Each
box votes for the pairs of values that would put a plausible blob on it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from tqdm import tqdm

from gaussianfusion.calibration.camera_height import estimate_height
from gaussianfusion.datasets import label_sets
from gaussianfusion.datasets.infos import read_radar
from gaussianfusion.datasets.routes import by_sequence, in_one_world
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.labelling.blobs import Blobs, floating_blobs
from gaussianfusion.labelling.box_source import BoxSource
from gaussianfusion.labelling.linking import MAX_GAP
from gaussianfusion.labelling.sightings import IGNORE, Box2D, Sighting, chart_matrix, sight
from gaussianfusion.sensors.rig import USUAL_BEAM_WIDTH

YAWS, DELAYS = np.arange(-10, 10.01, 0.05), np.arange(-1.5, 1.501, 0.025)
_NOISE_DEGREES, _STRAY = 0.35, 0.1
_BLOCK_SECONDS, _MIN_BLOCKS, _MAX_FRAMES = 10.0, 4, 2000
_MAX_YAW_ERROR, _MAX_DELAY_ERROR = 0.5, 0.2


class Calibration(NamedTuple):
    """Degrees and seconds, each with half of its 90% interval; None where there is no telling."""

    radar_yaw: float | None
    radar_yaw_error: float | None
    radar_delay: float | None
    radar_delay_error: float | None
    advice: str
    camera_height: float | None = None  # metres above the water
    camera_height_error: float | None = None


def _motion(frames: list[Frame]) -> CubicSpline | None:
    """The rates of heading, north and east over time."""
    times, first = np.unique([frame["timestamp"] for frame in frames], return_index=True)
    if len(times) < 3 or not all("cam2world" in frame for frame in frames):
        return None
    poses = np.array([chart_matrix(frames[index]) for index in first])
    heading = np.unwrap(np.arctan2(poses[:, 1, 1], poses[:, 0, 1]))
    return CubicSpline(
        times, np.column_stack([heading, poses[..., 2]]), extrapolate=False
    ).derivative()


def _votes(sighting: Sighting, blobs: Blobs, rates: np.ndarray, beam: float) -> np.ndarray | float:
    """One box's log likelihood (yaws, delays).

    `rates` (n, 3) are the ship's at each blob's time. `beam` is its width in radians.
    """
    offsets = np.degrees(blobs.bearings - sighting.bearing)
    weights = np.exp(
        -0.5 * (np.log(blobs.widths / (sighting.width + beam + 2 / blobs.ranges)) / 0.4) ** 2
    )
    if (dip := sighting.dip) is not None:
        expected = sighting.frame["water_plane"][3] / blobs.ranges
        weights *= np.exp(-0.5 * ((dip - expected) / (0.008 + 0.1 * expected)) ** 2)
    near = (weights > 0.05) & (np.abs(offsets) < 15) & np.isfinite(rates[:, 0])
    if not near.any():
        return 0.0
    ranges, across = blobs.ranges[near], sighting.azimuth + np.pi / 2
    sweep = np.degrees(rates[near, 0] + rates[near, 1:] @ [np.cos(across), np.sin(across)] / ranges)
    # A near blob is a few pixels wide, and a long hull's echo is not always at its middle.
    noise = _NOISE_DEGREES + np.degrees(1 / ranges + 0.05 * sighting.width)
    misses = (offsets[near] + YAWS[:, None, None] - DELAYS[:, None] * sweep).astype(
        np.float32
    ) / noise
    return np.log1p((1 + misses**2 / 3) ** -2 @ (weights[near] * _NOISE_DEGREES / noise) / _STRAY)


def calibrate(
    root: Path,
    frames: list[Frame],
    columns: list[str],
    boxes: dict[int, list[Box2D]],
    beam_width: float = USUAL_BEAM_WIDTH,
) -> Calibration:
    blocks: dict[tuple, np.ndarray | float] = {}
    stride = max(1, len(boxes) // _MAX_FRAMES)
    for sequence in tqdm(by_sequence(frames), "sequences"):
        sequence = in_one_world(sequence)
        motion, times = _motion(sequence), [frame["timestamp"] for frame in sequence]
        dense = motion is not None and np.median(np.diff(times)) <= MAX_GAP
        seconds = max(_BLOCK_SECONDS, np.ptp(times) / 20)
        # Frames that share a turn are one piece of evidence.
        turns = {
            f.get("radar_time", f["timestamp"]): f for f in sequence if boxes.get(f["sample_idx"])
        }
        for frame in list(turns.values())[::stride]:
            blobs = floating_blobs(read_radar(root, frame, len(columns)), columns)
            rates = (
                motion(frame["timestamp"] - blobs.ages)
                if motion and dense
                else np.zeros((len(blobs.ages), 3))
            )
            votes = sum(
                _votes(s, blobs, rates, np.radians(beam_width))
                for s in sight(frame, boxes[frame["sample_idx"]])
                if not s.cut
            )
            if np.ndim(votes):
                key = frame["sequence"], (frame["timestamp"] - times[0]) // seconds
                blocks[key] = blocks.get(key, 0) + votes
    if len(blocks) < _MIN_BLOCKS:
        return Calibration(
            None,
            None,
            None,
            None,
            "The recording cannot tell. It takes radar images, and boxes on floating objects over "
            f"{_MIN_BLOCKS * _BLOCK_SECONDS:.0f} s or more.",
        )
    return _estimate(np.array(list(blocks.values())))


def _estimate(blocks: np.ndarray) -> Calibration:
    """From log likelihoods (blocks, yaws, delays), with intervals from resampling the blocks."""
    rng, count = np.random.default_rng(0), len(blocks)
    weights = np.vstack([np.ones(count), rng.multinomial(count, np.full(count, 1 / count), 200)])
    totals = (weights @ blocks.reshape(count, -1)).reshape(-1, *blocks.shape[1:])
    # Drawing from the likelihood, not taking its peak, makes a flat one show as a wide interval.
    totals[1:] += rng.gumbel(size=totals[1:].shape)
    yaws, delays = np.unravel_index(totals.reshape(len(totals), -1).argmax(1), blocks.shape[1:])
    found = []
    for grid, picks, limit in ((YAWS, yaws, _MAX_YAW_ERROR), (DELAYS, delays, _MAX_DELAY_ERROR)):
        error = round(float(np.percentile(np.abs(grid[picks[1:]] - grid[picks[0]]), 90)), 3)
        known = error <= limit and 0 < picks[0] < len(grid) - 1
        found.append((round(float(grid[picks[0]]), 3) + 0.0, error) if known else (None, None))
    (yaw, yaw_error), (delay, delay_error) = found
    options = [
        f"--radar-{name} {value:g}"
        for name, value in (("yaw", yaw), ("delay", delay))
        if value is not None
    ]
    advice = f"Convert again with {' '.join(options)}, added to any that you gave before. " * bool(
        options
    )
    if yaw is None:
        advice += "The recording cannot tell the yaw: the boxes and the echoes agree on none. "
    if delay is None:
        advice += (
            "It cannot tell the delay, which takes navigation and a ship that turns both ways."
        )
    return Calibration(yaw, yaw_error, delay, delay_error, advice.strip())


def calibrate_folder(folder: Path, source: BoxSource) -> Calibration:
    """With neither boxes nor a detector, the 2D boxes of the folder's own labels are used."""
    metainfo, splits = label_sets.read_folder(folder)
    frames = label_sets.all_frames(splits)
    if source.boxes or source.detector:
        read = source.read(folder, frames, folder)
        boxes = {index: [box for box in read[index] if box.kind != IGNORE] for index in read}
    else:
        boxes = {
            frame["sample_idx"]: [
                Box2D(tuple(item["bbox"]), "obstacle") for item in frame["cam_instances"][CAMERA]
            ]
            for frame in frames
        }
        if not any(boxes.values()):
            raise UserError(f"{folder}: has no labels. Give --boxes or --detector.")
    arguments = folder, frames, metainfo["radar_columns"], boxes
    settings = metainfo.get("radar_settings")
    beam_width = settings.get("beam_width") if settings else None
    found = calibrate(*arguments, beam_width or USUAL_BEAM_WIDTH)
    height, error = estimate_height(*arguments)
    advice = f"The camera is {height} m above the water, if the radar's yaw is right."
    if height is None:
        advice = "It cannot tell the camera's height, which takes boats both near and far."
    return found._replace(
        advice=f"{found.advice} {advice}", camera_height=height, camera_height_error=error
    )
