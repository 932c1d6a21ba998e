"""Whole radar turns in a converted folder. docs/formats.md lists a file's arrays."""

import functools
import io
import zipfile
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_bytes, read_json, write_bytes, write_json
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.radar.blob_history import NO_BLOBS, TurnBlobs, camera_blobs, turn_blobs
from gaussianfusion.radar.deskew import WorldTurn
from gaussianfusion.radar.extraction import Echoes
from gaussianfusion.sensors.camera_pose import CameraPose
from gaussianfusion.validation import validate

TURNS = "radar_turns"
TURN_INDEX = "radar_turns.json"
"""Lists the turns of a folder that has no camera, and so no infos."""
_CACHED_TURNS = 4096  # about 20 kB each
_TYPES = dict(blobs=np.int32, parts=np.int8)


def write_turn(path: Path, turn: WorldTurn, lit_share: float) -> None:
    arrays = {k: v.astype(_TYPES.get(k, np.float32)) for k, v in turn.echoes._asdict().items()}
    facts = dict(end=turn.end, origin=turn.origin or (), lit_share=lit_share)
    stream = io.BytesIO()
    np.savez(stream, places=turn.places, ages=turn.ages, **arrays, **facts)  # type: ignore[arg-type]
    write_bytes(path, stream.getvalue())


def read_stored_turn(path: Path) -> tuple[WorldTurn, float]:
    """The turn, and the share of its image that was lit, which is NaN for points."""
    try:
        with np.load(io.BytesIO(read_bytes(path))) as file:
            echoes = Echoes(*(file[name] for name in Echoes._fields))
            origin = tuple(file["origin"].tolist()) or None
            turn = WorldTurn(echoes, file["places"], file["ages"], float(file["end"]), origin)
            return turn, float(file["lit_share"])
    except ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile:
        raise UserError(
            f"{path}: not a whole radar turn. Delete it, and convert the data again."
        ) from None


def read_turns(root: Path, frame: Frame) -> list[WorldTurn]:
    """A frame's last few turns, the newest first."""
    return [read_stored_turn(root / path)[0] for path in frame.get("radar_turns", [])]


@functools.lru_cache(_CACHED_TURNS)
def _stored_blobs(path: Path) -> TurnBlobs:
    """A turn's file is named after all that went into it, so it never changes."""
    return turn_blobs(read_stored_turn(path)[0])


def camera_pose(frame: Frame) -> CameraPose:
    """Of a frame that has turns, in their world. Without navigation that is the body frame."""
    cam2world = np.array(frame.get("cam2world") or frame["cam2body"])
    plane = frame.get("water_plane") or frame.get("resting_plane")
    level = cam2world[2, 3] + (plane[3] if plane else 0)
    origin = (frame["origin"][0], frame["origin"][1]) if "origin" in frame else None
    return CameraPose(frame["timestamp"], cam2world, level, origin)


def read_blobs(root: Path, frame: Frame) -> np.ndarray:
    """The blobs (M, `BLOB_COLUMNS`) of a frame's last few turns, in its camera frame."""
    if "radar_turns" not in frame:
        return NO_BLOBS
    turns = [_stored_blobs(root / path) for path in frame["radar_turns"]]
    return camera_blobs(turns, Lens.of(frame["images"][CAMERA]), camera_pose(frame))


def write_turn_index(root: Path, sequences: dict[str, list[Path]]) -> None:
    names = {k: [path.relative_to(root).as_posix() for path in v] for k, v in sequences.items()}
    write_json(root / TURN_INDEX, names, indent=1)


def read_turn_index(root: Path) -> dict[str, list[Path]]:
    """Each sequence's turns, in order of time."""
    path = root / TURN_INDEX
    names = validate(TypeAdapter(dict[str, list[str]]), read_json(path), path)
    return {sequence: [root / name for name in turns] for sequence, turns in names.items()}
