"""`Ranger`: the range, size and heading of any detector's boxes, from radar, without torch."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.boxes import wrap_angle
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.inference.backends import onnx_session
from gaussianfusion.inference.ranger_inputs import (
    GUESS_SPREADS,
    UNKNOWN_HEIGHT,
    UNKNOWN_SPREAD,
)
from gaussianfusion.inference.views import checked_plane
from gaussianfusion.radar.blob_history import blobs_of_points
from gaussianfusion.radar.deskew import COLUMNS

SHIPPED = Path(__file__).with_name("weights")
GRAPH_FILE, WEIGHTS_FILE = "ranger.onnx", "ranger.npz"
MIN_CONFIDENCE = 0.5
MAX_BOXES, MAX_POINTS = 1000, 100_000
_BOXES_AT_ONCE = 64  # neighbours in bearing. Their cost grows with the square of their number.
_AGE = COLUMNS.index("age")
_LEAST_CHANCE = 0.002  # of an echo that is listed


class Echo(NamedTuple):
    """An echo that may be the object."""

    range: float  # metres from the camera to its near face
    centre: float  # metres to the object's centre, if this is its echo
    chance: float
    age: float  # seconds by which it is older than the picture


class RangedBox(NamedTuple):
    """What `Ranger` says of one box. Without a range, all but `confidence` and `echoes` is None."""

    box_3d: np.ndarray | None  # (7,), as in `geometry.boxes`; at rest, bow and stern may be swapped
    velocity: np.ndarray | None  # (2,), x and z in m/s; it needs an echo and an earlier turn
    range_deviation: float | None  # metres; 1.645 of them to each side is the 90% interval
    source: str  # "radar", "waterline", "camera" for a guess that was given, or "none"
    echo_age: float | None  # seconds by which its echo is older than the picture
    confidence: float  # the chance that the range is right to 10%
    echoes: list[Echo]  # likeliest first

    @property
    def range(self) -> float | None:
        """Metres from the camera to the object's centre."""
        return None if self.box_3d is None else float(np.hypot(self.box_3d[0], self.box_3d[2]))


class Ranger:
    """Chooses each box's echo, or says that it cannot.

    Args:
        folder: What `gfpp train-ranger` wrote. The default is the ranger that we ship.

    Example:
        >>> (boat,) = Ranger()([[450, 295, 550, 330]], points, lens, water_plane=[0, 1, 0, 3])
    """

    def __init__(self, folder: str | Path = SHIPPED) -> None:
        # It is so small that threads would cost more than they give.
        remedy = "Make it again with `gfpp train-ranger`."
        self._session = onnx_session(Path(folder) / GRAPH_FILE, "cpu", remedy, threads=1)

    def __call__(
        self,
        boxes: ArrayLike,
        radar: ArrayLike,
        lens: Lens | ArrayLike,
        water_plane: ArrayLike | None = None,
        scores: ArrayLike = 1.0,
        depths: ArrayLike = np.nan,
        depth_spreads: ArrayLike = 0.2,
        columns: Sequence[str] = COLUMNS,
        earlier_turns: Sequence[ArrayLike] = (),
        blobs: np.ndarray | None = None,
    ) -> list[RangedBox]:
        """One answer for each box.

        Args:
            boxes: (k, 4), x1 y1 x2 y2 in the picture's pixels.
            radar: (n, columns), points in the camera frame, in metres.
            lens: A `Lens`, or the matrix (3, 3) of a pinhole camera whose centre is the picture's.
            water_plane: (4,), as in `geometry.water`. Give it only if roll and pitch are measured.
            scores: (k,), the detector's, from 0 to 1.
            depths: (k,), guesses of z in metres. NaN is no guess.
            depth_spreads: (k,), the deviation of each guess, as a share of it.
            columns: The names of the radar's columns.
            earlier_turns: The points of up to three turns before, newest first. Like `radar`, they
                are in this picture's camera frame, and their `age` counts up to this picture.
            blobs: (m, `BLOB_COLUMNS`), of this and the earlier turns, in place of `earlier_turns`.
        """
        boxes = np.array(boxes, float)
        if not boxes.size:
            return []
        turns = [_checked_points(points, columns) for points in (radar, *earlier_turns)]
        if len(turns) > 1 and not all(points[:, _AGE].all() for points in turns[1:]):
            raise UserError("Ranger: an earlier turn has no ages. Give it the column `age`.")
        plane = np.zeros(4) if water_plane is None else checked_plane(water_plane)
        _check_boxes(boxes)
        lens = lens if isinstance(lens, Lens) else _centred_lens(lens)
        cam2img, upright = lens.pinhole, lens.upright
        boxes = lens.boxes_to_pinhole(boxes, cam2img)
        guesses = np.broadcast_to(np.asarray(depths, float), len(boxes))
        guessed = guesses > 0
        unguessed = UNKNOWN_HEIGHT * cam2img[1, 1] / (boxes[:, 3] - boxes[:, 1]).clip(min=1)
        of_boxes = dict(
            boxes=boxes,
            scores=np.broadcast_to(scores, len(boxes)),
            depths=np.where(guessed, guesses, unguessed),
            spreads=np.where(guessed, np.clip(depth_spreads, *GUESS_SPREADS), UNKNOWN_SPREAD),
        )
        points, size = turns[0], np.array([upright.width, upright.height])
        blobs = blobs_of_points(turns) if blobs is None else blobs
        blobs = np.pad(blobs, ((0, 1), (0, 0)))  # The graph needs a row.
        of_frame = dict(cam2img=cam2img, water_plane=plane, image_size=size, blobs=blobs)
        found = self._run(of_boxes, points, of_frame)
        unechoed = np.where(guessed, "camera", "waterline" if plane.any() else "none")
        slopes = ((boxes[:, 0] + boxes[:, 2]) / 2 - cam2img[0, 2]) / cam2img[0, 0]
        return [
            _answer(
                _within_its_size(found[index], boxes[index]),
                points,
                slopes[index],
                str(unechoed[index]),
            )
            for index in range(len(boxes))
        ]

    def _run(
        self, of_boxes: dict[str, np.ndarray], points: np.ndarray, of_frame: dict[str, np.ndarray]
    ) -> dict[int, dict[str, np.ndarray]]:
        """The network's outputs for each box, by its index."""
        names = [output.name for output in self._session.get_outputs()]
        # The graph needs a point, if only one that is masked.
        padded = np.pad(points, ((0, 1), (0, 0)))
        mask = np.arange(len(padded)) < len(points)
        order, found = np.argsort(of_boxes["boxes"][:, 0], kind="stable"), {}
        for rows in np.array_split(order, -(-len(order) // _BOXES_AT_ONCE)):
            inputs = dict(of_frame, radar=padded, **{k: v[rows] for k, v in of_boxes.items()})
            inputs = {name: values[None].astype(np.float32) for name, values in inputs.items()}
            outputs = self._session.run(names, dict(inputs, radar_mask=mask[None]))
            for place, row in enumerate(rows.tolist()):
                found[row] = {name: values[0, place] for name, values in zip(names, outputs)}
        return found


@functools.cache
def shipped_ranger() -> Ranger:
    return Ranger()


def _checked_points(given: ArrayLike, columns: Sequence[str]) -> np.ndarray:
    """Points (n, columns) as (n, `COLUMNS`). A column that is missing is 0."""
    radar = np.asarray(given, np.float32) if np.size(given) else np.zeros((0, 3))
    if radar.ndim != 2 or radar.shape[1] < 3:
        raise UserError("Ranger: the radar is not a table. Give rows that start x y z.")
    if len(radar) > MAX_POINTS:
        raise UserError(f"Ranger: {len(radar)} points; the limit is {MAX_POINTS}. Thin them.")
    if not np.isfinite(radar).all():
        raise UserError("Ranger: a radar point has a NaN or an infinity. Leave it out.")
    points = np.zeros((len(radar), len(COLUMNS)), np.float32)
    for index, name in enumerate(columns[: radar.shape[1]]):
        if name in COLUMNS:
            points[:, COLUMNS.index(name)] = radar[:, index]
    return points


def _centred_lens(cam2img: ArrayLike) -> Lens:
    matrix = np.asarray(cam2img, float)
    if matrix.shape != (3, 3) or not (matrix[[0, 1, 0, 1], [0, 1, 2, 2]] > 0).all():
        raise UserError("Ranger: the lens is no camera matrix (3, 3). Give its values in pixels.")
    width, height = np.rint(2 * matrix[:2, 2]).astype(int).tolist()
    return Lens(tuple(map(tuple, matrix.tolist())), width, height)


def _check_boxes(boxes: np.ndarray) -> None:
    if boxes.ndim != 2 or boxes.shape[1] != 4 or (boxes[:, 2:] < boxes[:, :2]).any():
        raise UserError("Ranger: the boxes are not rows of x1 y1 x2 y2. Give their two corners.")
    if len(boxes) > MAX_BOXES:
        raise UserError(
            f"Ranger: {len(boxes)} boxes; the limit is {MAX_BOXES}. Raise the detector's threshold."
        )
    if not np.isfinite(boxes).all():
        raise UserError("Ranger: a box has a NaN or an infinity. Leave it out.")


def _within_its_size(found: dict[str, np.ndarray], box: np.ndarray) -> dict[str, np.ndarray]:
    """The network takes a box as one pixel at least, which for a far buoy is a ship's size."""
    share = max(box[2:] - box[:2])
    if share >= 1:
        return found
    centres = found["faces"] + share * (found["centres"] - found["faces"])
    if not found["by_radar"]:
        return dict(found, centres=centres)
    chosen = np.abs(found["centres"] - found["ranged_depths"]).argmin()
    return dict(found, centres=centres, ranged_depths=centres[chosen])


def _echoes(found: dict[str, np.ndarray], points: np.ndarray, slope: float) -> list[Echo]:
    """`slope` is x/z of the box's middle."""
    chances, echoes = found["chances"][1:], []
    likely = np.flatnonzero(chances > _LEAST_CHANCE)
    for index in likely[np.argsort(-chances[likely])]:
        # A face's depth is that of one of the points.
        depth = found["faces"][index]
        there = points[points[:, 2] == depth]
        age = there[np.abs(there[:, 0] - slope * depth).argmin(), _AGE]
        face, centre = (np.hypot(1, slope) * np.array([depth, found["centres"][index]])).tolist()
        echoes.append(Echo(face, centre, float(chances[index]), float(age)))
    return echoes


def _answer(
    found: dict[str, np.ndarray], points: np.ndarray, slope: float, unechoed: str
) -> RangedBox:
    """`unechoed` is the source of a range that no echo gave."""
    echoes, confidence = _echoes(found, points, slope), float(found["confidences"])
    source = "radar" if found["by_radar"] and echoes else unechoed
    if source == "none" or confidence < MIN_CONFIDENCE:
        return RangedBox(None, None, None, "none", None, confidence, echoes)
    centre = found["ranged_depths"] * np.append(found["slopes"], 1)
    box = np.array([*centre, *found["sizes"], wrap_angle(found["yaws"])], float)
    age = None
    if source == "radar":
        age = min(echoes, key=lambda echo: abs(np.log(echo.centre / np.hypot(box[0], box[2])))).age
    velocity = found["velocities"].astype(float) if found["has_velocity"] else None
    return RangedBox(box, velocity, float(found["deviations"]), source, age, confidence, echoes)
