"""A video file as a camera. Training needs frames in any order, so they are written as JPEGs."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from gaussianfusion.errors import UserError
from gaussianfusion.io.images import write_image

VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov", ".ts", ".webm")


def frame_offsets(path: Path) -> np.ndarray:
    """Each frame's seconds from the first. They are read, since cameras drop frames."""
    video, offsets = cv2.VideoCapture(str(path)), []
    with tqdm(desc=path.name, total=max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT)))) as progress:
        while video.grab():
            offsets.append(video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            progress.update()
    if not offsets:
        raise UserError(f"{path}: not a readable video. Copy it again, or re-encode it as H.264.")
    return np.array(offsets) - offsets[0]


def write_frames(path: Path, wanted: dict[int, Path]) -> None:
    """Write the frames with these numbers, unless they are there and newer than the video."""
    made = path.stat().st_mtime
    wanted = {
        n: file for n, file in wanted.items() if not file.exists() or file.stat().st_mtime < made
    }
    video = cv2.VideoCapture(str(path))
    for number in tqdm(range(max(wanted, default=-1) + 1), "video frames"):
        if not video.grab():
            raise UserError(f"{path}: ends after {number} frames. Shorten the table of times.")
        if number in wanted:
            write_image(wanted[number], video.retrieve()[1])
