"""A frame as a picture: the camera's view beside a view from above."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from gaussianfusion.datasets.annotations import Annotation, box_2d, box_3d
from gaussianfusion.datasets.infos import read_frame_image, read_radar
from gaussianfusion.datasets.schema import CAMERA, Frame, Metainfo
from gaussianfusion.geometry.boxes import box_corners, box_overlap, visible_edges
from gaussianfusion.geometry.camera import project
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import turn_image
from gaussianfusion.visualization.captions import place_captions
from gaussianfusion.visualization.close_ups import TILE_HEIGHT, TILE_WIDTH, windows
from gaussianfusion.visualization.lettering import FONT, draw_outlined

LEGEND = (
    "Green: labels. Orange: detections. Cyan: radar. Violet: frustums. Grey: ignored. "
    "Small objects are magnified below, each with its column x in the image."
)
Colour = tuple[int, int, int]
LABEL, DETECTION, RADAR = (80, 230, 80), (0, 150, 255), (255, 230, 0)
_FRUSTUM, GREY, GRID, WATER = (220, 110, 170), (170, 170, 170), (85, 70, 60), (42, 30, 22)
VIEW_WIDTH, _MIN_HEIGHT, _TOP_WIDTH = 1024, 400, 460
_LENS_REACH = 1.4  # times the slope of the view's side; a lens model does not hold beyond
_FONT_SCALE = 0.45
_LEAST_3D_PIXELS = 24
PICTURE_WIDTH = VIEW_WIDTH + _TOP_WIDTH


class Mark(NamedTuple):
    """One object to draw."""

    bbox: Sequence[float]  # x1 y1 x2 y2 in original pixels
    box: Sequence[float] | None  # (7,) as in `geometry.boxes`
    colour: Colour
    text: str = ""
    frustum: Sequence[float] | None = None


def draw_lines(canvas: np.ndarray, paths: ArrayLike, colour: Colour, closed: bool = False) -> None:
    fixed = (np.clip(paths, -1e5, 1e5) * 16).round().astype(np.int32)
    cv2.polylines(canvas, list(fixed), closed, colour, 1, cv2.LINE_AA, shift=4)


def draw_dots(canvas: np.ndarray, pixels: np.ndarray, colour: Colour = RADAR) -> None:
    size = np.array(canvas.shape[1::-1]) - 1
    x, y = pixels[((pixels >= 0) & (pixels < size)).all(1)].astype(int).T
    canvas[y[:, None] + [0, 0, 1, 1], x[:, None] + [0, 1, 0, 1]] = colour


def draw_text(canvas: np.ndarray, text: str, x: float, y: float, colour: Colour) -> None:
    draw_outlined(canvas, text, (int(x), int(y)), _FONT_SCALE, colour)


def ring_step(reach: float) -> float:
    """Round metres between range rings, of which there are then three or more."""
    decade = 10 ** math.floor(math.log10(reach / 3))
    return decade * max(m for m in (1, 2, 5) if m * decade <= reach / 3)


def _draw_box(canvas: np.ndarray, box: np.ndarray, colour: Colour) -> None:
    draw_lines(canvas, box[[[0, 1], [2, 1], [2, 3], [0, 3]]][None], colour, closed=True)


def _draw_captions(canvas: np.ndarray, boxes: np.ndarray, marks: list[Mark]) -> None:
    """A line leads from each caption to its box. One that has no room is left out."""
    sizes = [cv2.getTextSize(m.text, FONT, _FONT_SCALE, 1)[0] if m.text else (0, 0) for m in marks]
    below = np.array([mark.colour == LABEL for mark in marks])
    places = place_captions(
        boxes, np.reshape(sizes, (-1, 2)), below, (canvas.shape[1], len(canvas))
    )
    written = [(m, box, place) for m, box, place in zip(marks, boxes, places) if place is not None]
    for mark, box, place in written:
        rows = (place[3], box[1]) if place[3] <= box[1] else (place[1], box[3])
        draw_lines(canvas, [[[box[::2].mean(), row] for row in rows]], mark.colour)
    for mark, _, place in written:
        draw_text(canvas, mark.text, place[0], place[3], mark.colour)


def camera_view(
    image: np.ndarray, lens: Lens, radar: np.ndarray, marks: list[Mark], plane: ArrayLike | None
) -> np.ndarray:
    """Echoes (N, 3) and marks over an original BGR image, upright and at a standard width."""
    upright = lens.upright
    scale = VIEW_WIDTH / upright.width
    size = VIEW_WIDTH, max(1, round(upright.height * scale))
    canvas = cv2.resize(turn_image(image, lens.quarter_turns), size, interpolation=cv2.INTER_AREA)
    widest = _LENS_REACH * np.tan(np.abs(lens.side_bearings)).max()

    def pixels(points: np.ndarray) -> np.ndarray:
        slopes = project(points, np.eye(3))
        near = (np.abs(slopes) < widest).all(-1)
        places = project(points, upright.matrix)
        places[near] = upright.pixels(points[near])
        return places * scale

    draw_dots(canvas, pixels(radar))
    boxes = lens.upright_boxes([mark.bbox for mark in marks]) * scale
    for mark, box in zip(marks, boxes):
        _draw_box(canvas, box, mark.colour)
        # The edges of a small 3D box would hide its object.
        if mark.box is not None and max(box[2:] - box[:2]) > _LEAST_3D_PIXELS:
            draw_lines(canvas, pixels(visible_edges(box_corners(mark.box, plane)[0])), mark.colour)
    _draw_captions(canvas, boxes, marks)
    return canvas


def close_up_row(image: np.ndarray, lens: Lens, marks: list[Mark]) -> np.ndarray:
    """As many of the small marks as fit beside one another, magnified. It has no rows for none."""
    image = turn_image(image, lens.quarter_turns)
    boxes = lens.upright_boxes([mark.bbox for mark in marks])
    scale, size = VIEW_WIDTH / lens.upright.width, (lens.upright.width, lens.upright.height)
    chosen = list(islice(windows(boxes, scale, size), PICTURE_WIDTH // TILE_WIDTH))
    row = np.full((TILE_HEIGHT if chosen else 0, PICTURE_WIDTH, 3), WATER, np.uint8)
    for number, window in enumerate(sorted(chosen, key=lambda window: window[0])):
        zoom = TILE_WIDTH / (window[2] - window[0])
        matrix = zoom * np.array([[1, 0, -window[0]], [0, 1, -window[1]]])
        tile = cv2.warpAffine(image, matrix, (TILE_WIDTH, TILE_HEIGHT), flags=cv2.INTER_CUBIC)
        seen = np.flatnonzero(box_overlap(boxes, window[None]))
        within = zoom * (boxes[seen] - np.tile(window[:2], 2))
        for index, box in zip(seen, within):
            _draw_box(tile, box, marks[index].colour)
        _draw_captions(tile, within, [marks[index] for index in seen])
        draw_text(tile, f"x {window[::2].mean():.0f}", 3, TILE_HEIGHT - 4, GREY)
        row[2:, number * TILE_WIDTH + 2 : (number + 1) * TILE_WIDTH] = tile[2:, 2:]
    return row


def top_view(
    lens: Lens, radar: np.ndarray, marks: list[Mark], height: int, reach: float
) -> np.ndarray:
    """The x-z plane out to `reach` metres, with the camera at the bottom."""
    canvas = np.full((height, _TOP_WIDTH, 3), WATER, np.uint8)
    # A wide lens sees far to the sides, and the view must hold what is marked there.
    aside = max((abs(m.box[0]) for m in marks if m.box is not None and m.box[2] < reach), default=0)
    scale = min((height - 20) / reach, (_TOP_WIDTH / 2 - 20) / max(aside, 1e-6))
    origin = np.array([_TOP_WIDTH / 2, height - 8])

    def pixels(places: ArrayLike) -> np.ndarray:
        return origin + np.asarray(places) * [scale, -scale]

    step = ring_step(reach)
    arc = np.linspace(-np.pi / 2, np.pi / 2, 60)
    for radius in np.arange(step, reach, step):
        draw_lines(canvas, pixels(radius * np.stack([np.sin(arc), np.cos(arc)], -1))[None], GRID)
        draw_text(canvas, f"{radius:g} m", origin[0] + 3, origin[1] - radius * scale - 3, GREY)
    sides = np.column_stack([np.tan(lens.side_bearings), [1, 1]]) * reach
    draw_lines(canvas, pixels([[sides[0], [0, 0], sides[1]]]), GRID)
    draw_dots(canvas, pixels(radar[:, [0, 2]]))
    for mark in marks:
        if mark.frustum is not None:
            left, right, near, far = mark.frustum
            shape = [
                [s * z, z] for s, z in ((left, near), (right, near), (right, far), (left, far))
            ]
            draw_lines(canvas, pixels([shape]), _FRUSTUM, closed=True)
        if mark.box is not None:
            corners = pixels(box_corners(mark.box)[0, :4][:, [0, 2]])
            draw_lines(canvas, corners[None], mark.colour, closed=True)
            draw_lines(canvas, [[corners.mean(0), corners[:2].mean(0)]], mark.colour)
            # A far buoy is smaller than a pixel here.
            if np.ptp(corners, axis=0).max() < 8:
                centre = corners.mean(0).clip(-1e5, 1e5).astype(int).tolist()
                cv2.circle(canvas, centre, 6, mark.colour, 1, cv2.LINE_AA)
    return canvas


def draw_scene(
    image: np.ndarray,
    lens: Lens,
    radar: np.ndarray,
    marks: list[Mark],
    plane: ArrayLike | None,
    reach: float,
) -> np.ndarray:
    """Both views side by side, in BGR."""
    view = camera_view(image, lens, radar[:, :3], marks, plane)
    height = max(len(view), _MIN_HEIGHT)
    view = cv2.copyMakeBorder(view, 0, height - len(view), 0, 0, cv2.BORDER_CONSTANT, value=WATER)
    return np.hstack([view, top_view(lens, radar, marks, height, reach)])


def _range(box: Sequence[float]) -> float:
    return math.hypot(box[0], box[2])


def detection_mark(entry: Annotation, colour: Colour = DETECTION) -> Mark:
    box = box_3d(entry)
    text = f"{entry['score']:.2f}" + (f" {_range(box):.0f}m" if box else "")
    return Mark(box_2d(entry), box, colour, text, entry.get("frustum"))


def draw_frame(
    root: Path,
    metainfo: Metainfo,
    frame: Frame,
    detections: Sequence[Annotation] = (),
    marks: Sequence[Mark] = (),
) -> np.ndarray:
    """A frame of a converted folder with its radar and labels, and any detections or marks."""
    drawn = [Mark(region, None, GREY) for region in frame.get("ignore_regions", [])]
    for item in frame["cam_instances"][CAMERA]:
        box = item["bbox_3d"] if item["bbox_3d_isvalid"] else None
        drawn.append(Mark(item["bbox"], box, LABEL, f"{_range(box):.0f}m" if box else "2D"))
    drawn += [*map(detection_mark, detections), *marks]
    ranges = [_range(mark.box) for mark in drawn if mark.box is not None]
    reach = min(1.2 * max(*ranges, 20) if ranges else np.inf, 1.2 * metainfo["radar_range"])
    radar = read_radar(root, frame, len(metainfo["radar_columns"]))
    image, lens = read_frame_image(root, frame), Lens.of(frame["images"][CAMERA])
    scene = draw_scene(image, lens, radar, drawn, frame.get("water_plane"), reach)
    objects = [mark for mark in drawn if mark.colour != GREY]
    return np.vstack([scene, close_up_row(image, lens, objects)])


def picture_name(frame: Frame) -> str:
    """A file name that is unique in a split, which the image's own name is not."""
    return f"{frame['sample_idx']:06d}.jpg"
