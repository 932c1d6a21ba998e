"""Pictures of frames as a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.io.files import atomic_path
from gaussianfusion.visualization.overlay import PICTURE_WIDTH


def _property(path: Path, which: int) -> float:
    return cv2.VideoCapture(str(path)).get(which)


@contextmanager
def open_film(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds a picture of `overlay.draw_scene`, at `rate` a second."""
    if path.suffix.lower() not in (".mp4", ".avi", ".mkv"):
        raise UserError(f"{path}: not a kind of video that is written. End the name in .mp4.")
    # No camera has the width of our pictures.
    if path.exists() and _property(path, cv2.CAP_PROP_FRAME_WIDTH) != PICTURE_WIDTH:
        raise UserError(f"{path}: exists, and may be a recording. Name another file.")
    writer, count, size = cv2.VideoWriter(), 0, (0, 0)

    def add(picture: np.ndarray) -> None:
        nonlocal count, size
        if not count:
            size = PICTURE_WIDTH, len(picture) // 2 * 2
            writer.open(str(scratch), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        writer.write(cv2.resize(picture, size))
        count += 1

    with atomic_path(path) as scratch:
        try:
            yield add
        finally:
            writer.release()
        # OpenCV says nothing when a write fails.
        if abs(_property(scratch, cv2.CAP_PROP_FRAME_COUNT) - count) >= 1:
            raise UserError(f"{path}: could not be written whole. Check the free space.")
