"""A live camera, by RTSP or as a local device."""

from collections.abc import Iterator
from typing import Any

from gaussianfusion.errors import UserError
from gaussianfusion.sensors.clocks import SensorClock, local_time
from gaussianfusion.sensors.readings import CameraImage
from gaussianfusion.sensors.rig import CameraRig

# With FFmpeg's own buffers, the first pictures would be seconds old.
_RTSP_OPTIONS = dict(rtsp_transport="tcp", fflags="nobuffer", probesize="32", analyzeduration="0")
_OPEN_SECONDS, _READ_SECONDS = 5.0, 3.0
_MAX_LAG = 1.0  # seconds. Connecting again is the only way to drop what waits in the network.


def _open(address: str, camera: CameraRig) -> Any:
    import av

    timeout = _OPEN_SECONDS, _READ_SECONDS
    if "://" in address:
        return av.open(address, options=_RTSP_OPTIONS, timeout=timeout)
    size = f"{camera.width}x{camera.height}"
    return av.open(address, format="v4l2", options=dict(video_size=size), timeout=timeout)


def read_camera(address: str, camera: CameraRig) -> Iterator[CameraImage | None]:
    """Pictures at their local times, and None for a packet that gives none."""
    import av

    clock = SensorClock()
    with _open(address, camera) as container:
        if not container.streams.video:
            raise UserError("The stream has no video. Check the path in its address.")
        stream = container.streams.video[camera.video_stream or 0]
        for packet in container.demux(stream):
            try:
                frames = stream.codec_context.decode(packet)
            except av.InvalidDataError:  # It lacks the key frame before it, or lost a part.
                frames = []
            for frame in frames:
                arrival = time = local_time()
                if frame.pts is not None:
                    time = clock.local(float(frame.pts * stream.time_base), arrival)
                if arrival - time > _MAX_LAG:
                    raise UserError("The pictures come late. Lower the camera's rate or size.")
                if not frame.is_corrupt:
                    yield CameraImage(time - camera.latency, _picture(frame, camera))
            yield None


def _picture(frame: Any, camera: CameraRig) -> Any:
    if (frame.width, frame.height) != (camera.width, camera.height):
        raise UserError(
            f"The pictures are {frame.width} x {frame.height}, but the rig's camera is "
            f"{camera.width} x {camera.height}. Correct the rig, or name another stream."
        )
    return frame.to_ndarray(format="bgr24")
