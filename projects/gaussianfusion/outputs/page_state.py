"""A `Situation` as the live page reads it."""

import base64
import math
from typing import Any

import cv2
import numpy as np

from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import turn_image
from gaussianfusion.geometry.poses import transform
from gaussianfusion.outputs.charts import safety
from gaussianfusion.outputs.situation import SeenPicture, Situation
from gaussianfusion.radar.deskew import WorldTurn

_PICTURE_WIDTH, _JPEG_QUALITY = 1280, 75
_ECHO_PIXELS = 2048
_OUTLINE_STEP = 4.0  # pixels, beyond which the next point is on another outline
_TRACK_FIELDS = (
    *("id", "status", "name", "mmsi", "class_name", "sources"),
    *("range", "relative_bearing", "speed", "course", "cpa", "tcpa"),
)


def _data_address(image: np.ndarray, kind: str, *settings: int) -> str:
    content = cv2.imencode(f".{kind}", image, settings)[1]
    return f"data:image/{kind};base64,{base64.b64encode(content.tobytes()).decode()}"


def _echo_image(turn: WorldTurn, centre: np.ndarray, reach: float) -> str:
    """White echoes on black, north up, out to `reach` metres from `centre` (2,)."""
    north, east = ((turn.places - centre) * (_ECHO_PIXELS / 2 / reach)).T
    pixels = np.rint(np.column_stack([east, -north]) + (_ECHO_PIXELS - 1) / 2).astype(np.int32)
    canvas = np.zeros((_ECHO_PIXELS, _ECHO_PIXELS), np.uint8)
    order = np.argsort(turn.echoes.blobs, kind="stable")
    for blob in np.split(pixels[order], np.flatnonzero(np.diff(turn.echoes.blobs[order])) + 1):
        steps = np.hypot(*np.diff(blob, axis=0).T)
        longest = _OUTLINE_STEP * max(np.median(steps), 1) if len(steps) else 0
        outlines = np.split(blob, np.flatnonzero(steps > longest) + 1)
        if len(outlines) <= len(blob) / 3:
            cv2.fillPoly(canvas, outlines, (255,))
    # A buoy's echo must still show on a small screen.
    inside = pixels[((pixels >= 0) & (pixels < _ECHO_PIXELS)).all(1)]
    canvas[inside[:, 1], inside[:, 0]] = 255
    thickened = cv2.dilate(canvas, np.ones((3, 3), np.uint8))
    return _data_address(thickened, "png", cv2.IMWRITE_PNG_BILEVEL, 1)


def _marks(view: SeenPicture, lens: Lens) -> list[dict[str, Any]]:
    """Each track's box, or its place on the water, in shares of the upright picture."""
    size, world2cam = [lens.upright.width, lens.upright.height], np.linalg.inv(view.pose.cam2world)
    marks = []
    for track in [*view.line["targets"], *view.line["unranged"]]:
        if track.get("bbox"):
            bbox = track["bbox"]
        elif track.get("north") is not None and track["status"] != "lost":
            point = transform(world2cam, [[track["north"], track["east"], view.pose.water_level]])
            if not lens.sees(point)[0]:
                continue
            bbox = np.tile(lens.pixels(point)[0], 2)
        else:
            continue
        (upright,) = lens.upright_boxes([bbox])
        if np.isfinite(upright).all():
            box = (upright / np.tile(size, 2)).tolist()
            marks.append(dict(id=track.get("id"), box=box))
    return marks


def _camera_image(view: SeenPicture, lens: Lens) -> str:
    scale = min(_PICTURE_WIDTH / lens.upright.width, 1)
    small = cv2.resize(view.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    upright = turn_image(small, lens.quarter_turns)
    return _data_address(upright, "jpeg", cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)


class PageState:
    """Pictures are encoded once, and only when a page asks for them."""

    def __init__(self) -> None:
        self._turn: WorldTurn | None = None
        self._echoes, self._centre = "", np.zeros(2)
        self._view: SeenPicture | None = None
        self._camera: dict[str, Any] = {}

    def __call__(self, situation: Situation, known_turn: str, known_view: str) -> dict[str, Any]:
        """A picture whose key the page already knows is left out."""
        line = situation.line
        alarmed = {alarm["id"] for alarm in line["alarms"] if alarm["kind"] == "cpa"}
        tracks = [track for track in line["targets"] if track["status"] != "lost"]
        tracks.sort(key=lambda track: (track["id"] not in alarmed, safety(track)))
        north, east = situation.velocity.tolist()
        return dict(
            time=line["time"],
            name=line["sequence"],
            sensors=line["sensors"],
            alarms=line["alarms"],
            has_model=situation.has_model,
            own=dict(
                heading=math.degrees(situation.heading) % 360,
                speed=math.hypot(north, east),
                course=math.degrees(math.atan2(east, north)) % 360,
            ),
            tracks=[
                dict({key: track.get(key) for key in _TRACK_FIELDS}, alarm=track["id"] in alarmed)
                for track in tracks
            ],
            radar=self._radar(situation, known_turn),
            camera=self._picture(situation, known_view),
        )

    def _radar(self, situation: Situation, known: str) -> dict[str, Any] | None:
        turn, reach = situation.turn, situation.reach
        if turn is None or reach is None or turn.origin != situation.line["origin"]:
            return None
        if turn is not self._turn:
            self._turn, self._centre = turn, situation.place
            self._echoes = _echo_image(turn, self._centre, reach)
        key, offset = repr(turn.end), (self._centre - situation.place).tolist()
        image = None if key == known else self._echoes
        return dict(key=key, reach=reach, offset=offset, image=image)

    def _picture(self, situation: Situation, known: str) -> dict[str, Any] | None:
        view, lens = situation.view, situation.lens
        if view is None or lens is None:
            return None
        if view is not self._view:
            self._view = view
            self._camera = dict(image=_camera_image(view, lens), marks=_marks(view, lens))
        key = repr(view.pose.time)
        return dict(self._camera, key=key, image=None if key == known else self._camera["image"])
