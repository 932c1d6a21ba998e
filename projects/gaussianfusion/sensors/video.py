"""A video file as a camera: when each frame was taken, and its pixels as a player shows them."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.pinhole import turn_image

VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov", ".ts", ".mts", ".m4v", ".webm")
_MAX_REORDERING = 16  # frames; H.264 and H.265 store none farther from its place
_MAX_TS_JUMP = 10.0  # seconds; beyond it FFmpeg too takes a transport stream's clock as reset
_MAX_SHORTFALL = 1.0  # seconds by which the frames may end before the stated length


def import_av(path: Path) -> ModuleType:
    try:
        import av
    except ImportError:
        raise UserError(f"{path}: video needs PyAV. Run: pip install -e '.[video]'") from None
    return av


class VideoIndex(NamedTuple):
    """A video's n frames, numbered as they are shown. A damaged one keeps its number."""

    path: Path
    stream: int  # among the file's video streams
    size: tuple[int, int]  # of the stored pictures: width and height
    numbers: np.ndarray  # (n,), of the frames in the order in which they are stored
    offsets: np.ndarray  # (n,), seconds from the first frame, by number
    restart: int | None  # the first frame after the clock was reset, if it ever was
    stated_seconds: float  # the length that the file claims, or 0
    quarter_turns: int  # clockwise, by which its tag turns the stored pictures

    @property
    def cut_short(self) -> bool:
        step = np.median(np.diff(self.offsets)) if len(self.offsets) > 1 else np.inf
        return bool(self.stated_seconds > self.offsets[-1] + step + _MAX_SHORTFALL)


def _open(path: Path) -> Any:
    # A playlist under a video's name must not lead FFmpeg to the network.
    return import_av(path).open(str(path.resolve()), options=dict(protocol_whitelist="file"))


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """Those with a picture, from the first that can be decoded. A cut file just ends."""
    started = False
    try:
        for packet in container.demux(stream):
            started = started or packet.is_keyframe
            if started and packet.size:
                yield packet
    except import_av(Path(container.name)).InvalidDataError:
        return


def _choose_stream(container: Any, size: tuple[int, int], path: Path) -> int:
    """Cameras add previews and cover pictures. The one of the calibrated size is the camera."""
    streams = [
        (number, stream)
        for number, stream in enumerate(container.streams.video)
        if not stream.disposition & type(stream.disposition).attached_pic
    ]
    fitting = [n for n, s in streams if sorted((s.width, s.height)) == sorted(size)]
    if len(fitting) > 1:
        raise UserError(
            f"{path}: the video streams {fitting} all have the camera's size. Name one as "
            "camera.video_stream in rig.json."
        )
    return fitting[0] if fitting else streams[0][0]


def index_video(path: Path, size: tuple[int, int], stream_number: int | None) -> VideoIndex:
    """Read the frames' times without decoding them. `size` is the camera's width and height."""
    av = import_av(path)
    try:
        with _open(path) as container:
            if stream_number is None:
                stream_number = _choose_stream(container, size, path)
            stream = container.streams.video[stream_number]
            # AVI has no times of showing. Its frames come at the times of decoding.
            key = "dts" if container.format.name == "avi" else "pts"
            ticks, rotation = [], None
            for packet in tqdm(_packets(container, stream), path.name, stream.frames or None):
                if rotation is None:
                    rotation = next((frame.rotation for frame in _decode(av, stream, packet)), None)
                if not packet.is_discard:
                    ticks.append(getattr(packet, key))
            if rotation is None:
                rotation = _decode(av, stream, None)[0].rotation
            times = np.array(ticks, float) * float(stream.time_base)
            size = stream.width, stream.height
            stated, transport = _stated_seconds(stream), container.format.name == "mpegts"
    except av.FFmpegError, IndexError:
        times = np.zeros(0)
    if not len(times) or np.isnan(times).any():
        raise UserError(f"{path}: not a readable video. Copy it again, or re-encode it as H.264.")
    # Between two resets of the clock, frames are shown in the order of their times.
    resets = _resets(times, transport)
    shown = np.lexsort((times, np.searchsorted(resets, np.arange(len(times)), "right")))
    offsets, restart = times[shown] - times[shown[0]], int(resets[0]) if len(resets) else None
    turns = round(-(rotation or 0) / 90) % 4
    return VideoIndex(
        path, stream_number or 0, size, np.argsort(shown), offsets, restart, stated, turns
    )


def _stated_seconds(stream: Any) -> float:
    if stream.frames and stream.average_rate:
        return float(stream.frames / stream.average_rate)
    hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))
    return 3600 * hours + 60 * minutes + seconds


def _resets(times: np.ndarray, transport: bool) -> np.ndarray:
    """Where the clock was reset, as indices of frames in their stored order."""
    if len(times) < 2:
        return np.zeros(0, int)
    steps, distinct = np.diff(times), np.diff(np.unique(times))
    usual = np.median(distinct) if len(distinct) else 0
    back = steps < -_MAX_REORDERING * usual
    # Frames that are reordered across a dropout go far back in time, but past few other frames.
    back &= times[1:] <= times[np.maximum(np.arange(len(steps)) - _MAX_REORDERING, 0)]
    # A short piece goes back by less than frames are reordered, but shows a time again.
    again = np.ones(len(times), bool)
    again[np.unique(times, return_index=True)[1]] = False
    back |= again[1:] & ~again[:-1] & (steps < 0)
    return np.flatnonzero(back | (transport & (steps > _MAX_TS_JUMP))) + 1


def _decode(av: ModuleType, stream: Any, packet: Any) -> list[Any]:
    try:
        return stream.codec_context.decode(packet)
    except av.FFmpegError:
        return []


def read_frames(
    index: VideoIndex, wanted: set[int], turned: bool, progress: bool = True
) -> Iterator[tuple[int, Any]]:
    """The number and the BGR image (H, W, 3) of each wanted frame that can be decoded."""
    av, last = import_av(index.path), max(wanted, default=-1)
    with _open(index.path) as container:
        stream = container.streams.video[index.stream]
        stream.thread_type = "AUTO"
        # Without times of showing, only the decoder knows the order of reordered frames.
        counted = container.format.name == "avi" and stream.codec_context.has_b_frames

        def decoded() -> Iterator[Any]:
            numbers = iter(index.numbers.tolist())
            for packet in _packets(container, stream):
                packet.pts = -1 if packet.is_discard else next(numbers)  # It comes out with it.
                yield from _decode(av, stream, packet)
            yield from _decode(av, stream, None)

        for count, frame in enumerate(
            tqdm(decoded(), "video frames", last + 1) if progress else decoded()
        ):
            number = count if counted else frame.pts
            if number in wanted:
                image = frame.to_ndarray(format="bgr24")
                yield number, turn_image(image, index.quarter_turns if turned else 0)
            if number is not None and number >= last:
                return
