"""Pictures of frames as an H.264 video, which browsers play."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.files import atomic_path
from gaussianfusion.sensors.video import import_av


def _width(path: Path) -> int | None:
    av = import_av(path)
    try:
        with path.open("rb") as file, av.open(file) as container:
            return container.streams.video[0].width
    except av.FFmpegError, IndexError:
        return None


@contextmanager
def open_video(path: Path, rate: float, width: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds a BGR picture (H, width, 3). They play at `rate` a second."""
    av = import_av(path)
    if path.suffix.lower() not in (".mp4", ".avi", ".mkv"):
        raise UserError(f"{path}: not a kind of video that is written. End the name in .mp4.")
    # No camera has the width of our pictures.
    if path.exists() and _width(path) != width:
        raise UserError(f"{path}: exists, and may be a recording. Name another file.")
    # With its index first, a browser can start an MP4 before it has all of it.
    options = dict(movflags="+faststart") if path.suffix.lower() == ".mp4" else {}
    with atomic_path(path) as scratch, av.open(str(scratch), "w", options=options) as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001))
        stream.options, stream.pix_fmt = dict(preset="veryfast"), "yuv420p"

        def add(picture: np.ndarray) -> None:
            if not stream.codec_context.is_open:
                stream.width, stream.height = width, len(picture) // 2 * 2
            picture = cv2.resize(picture, (stream.width, stream.height))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="bgr24")))

        yield add
        container.mux(stream.encode())
