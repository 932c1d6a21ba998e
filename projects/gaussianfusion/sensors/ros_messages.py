"""ROS messages as readings. ROS's body is forward, left, up; its world is east, north, up."""

from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from gaussianfusion.errors import UserError
from gaussianfusion.sensors.readings import EncodedImage, PoseRow, RadarCloud, Spokes

SECTOR_DEFINITIONS = {
    "marine_sensor_msgs/msg/RadarEcho": "float32[] echoes",
    "marine_sensor_msgs/msg/RadarSector": """
        std_msgs/Header header
        float32 angle_start
        float32 angle_increment
        builtin_interfaces/Duration time_increment
        builtin_interfaces/Duration scan_time
        float32 range_min
        float32 range_max
        marine_sensor_msgs/RadarEcho[] intensities
    """,
}
"""For a bag that carries no definitions."""
# The bytes of a pixel, and how they become BGR. OpenCV's four-letter Bayer names are ROS's.
_ENCODINGS = dict(
    bgr8=(3, None),
    rgb8=(3, cv2.COLOR_RGB2BGR),
    bgra8=(4, cv2.COLOR_BGRA2BGR),
    rgba8=(4, cv2.COLOR_RGBA2BGR),
    mono8=(1, None),
    bayer_rggb8=(1, cv2.COLOR_BayerRGGB2BGR),
    bayer_bggr8=(1, cv2.COLOR_BayerBGGR2BGR),
    bayer_gbrg8=(1, cv2.COLOR_BayerGBRG2BGR),
    bayer_grbg8=(1, cv2.COLOR_BayerGRBG2BGR),
    yuv422=(2, cv2.COLOR_YUV2BGR_UYVY),
    uyvy=(2, cv2.COLOR_YUV2BGR_UYVY),
    yuv422_yuy2=(2, cv2.COLOR_YUV2BGR_YUY2),
    yuyv=(2, cv2.COLOR_YUV2BGR_YUY2),
)
_PNG_MARK = b"\x89PNG"
_FIELD_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], 1))
_MAX_SECTOR_RAYS = 64  # A message with more may be a whole turn.


def seconds(time: Any) -> float:
    return time.sec + time.nanosec * 1e-9


def raw_image(message: Any, time: float) -> EncodedImage:
    if message.encoding not in _ENCODINGS:
        raise UserError(
            f"has the encoding {message.encoding!r:.40}. Give one of {', '.join(_ENCODINGS)}."
        )
    channels, conversion = _ENCODINGS[message.encoding]
    rows = message.data.reshape(message.height, message.step)
    image = rows[:, : message.width * channels].reshape(message.height, message.width, channels)
    if conversion is not None:
        image = cv2.cvtColor(image, conversion)
    return EncodedImage(time, cv2.imencode(".png", image)[1].tobytes(), ".png")


def compressed_image(message: Any, time: float) -> EncodedImage:
    content = message.data.tobytes()
    return EncodedImage(time, content, ".png" if content.startswith(_PNG_MARK) else ".jpg")


def lens_keys(message: Any, rectified: bool) -> dict[str, Any]:
    """A `CameraInfo` as keys of the rig's camera. There are none if it was never calibrated."""
    fields = {name.lower(): value for name, value in vars(message).items()}
    if not fields["k"][0]:
        return {}
    size = dict(width=message.width, height=message.height)
    if rectified:
        return dict(size, cam2img=fields["p"].reshape(3, 4)[:, :3].tolist())
    keys = dict(size, cam2img=fields["k"].reshape(3, 3).tolist())
    if fields["d"].any():
        keys.update(distortion=fields["d"].tolist(), distortion_model=message.distortion_model)
    return keys


def sector_echoes(message: Any) -> np.ndarray:
    """(rays, samples), in the device's own units."""
    return np.nan_to_num(np.array([ray.echoes for ray in message.intensities], np.float32))


def sector(message: Any, time: float, full_scale: float, period: float | None) -> Spokes | None:
    """`period` stands in for a `scan_time` of 0. Drivers miscompute `time_increment`."""
    echoes, step = sector_echoes(message), float(message.angle_increment)
    if echoes.ndim != 2 or echoes.shape[1] < 2 or not step:
        return None
    rays, samples = echoes.shape
    if rays <= _MAX_SECTOR_RAYS and step * (rays - 1) > np.pi:  # An old driver, at the bow.
        step -= 2 * np.pi / (rays - 1)
    count = round(2 * np.pi / abs(step))
    # Angles are float32, and a bow that comes out as 359.99999 would end the turn late.
    bearings = (-np.degrees(message.angle_start + step * np.arange(rays))).round(3) % 360
    times = time + np.arange(rays) * (seconds(message.scan_time) or period or 0) / count
    cell = (message.range_max - message.range_min) / (samples - 1)
    if not cell > 0:
        return None
    blind_cells = max(round(message.range_min / cell - 0.5), 0)
    cells = (echoes * (255 / full_scale)).round().clip(0, 255).astype(np.uint8)
    ranges = np.full(rays, round(message.range_max + cell / 2, 2))
    return Spokes(times, bearings, ranges, np.pad(cells, ((0, 0), (blind_cells, 0))), count)


def cloud_points(message: Any) -> np.ndarray:
    """(n,), with a named float32 field for each of the cloud's."""
    order = ">" if message.is_bigendian else "<"
    layout = dict(
        names=[field.name for field in message.fields],
        formats=[order + _FIELD_TYPES[field.datatype] for field in message.fields],
        offsets=[field.offset for field in message.fields],
        itemsize=message.point_step,
    )
    shape, strides = (message.height, message.width), (message.row_step, message.point_step)
    points: Any = np.ndarray(shape, np.dtype(layout), message.data, strides=strides).ravel()  # type: ignore[call-overload]
    points = points[np.isfinite(points["x"]) & np.isfinite(points["y"])]
    return points.astype([(name, "<f4") for name in points.dtype.names])


def _has_intensity(points: np.ndarray) -> bool:
    return "intensity" in (points.dtype.names or ())


def strongest(message: Any) -> float:
    """The greatest intensity of a sector or a cloud, in the device's own units."""
    if hasattr(message, "intensities"):
        return float(sector_echoes(message).max(initial=0))
    points = cloud_points(message)
    return float(points["intensity"].max(initial=0)) if _has_intensity(points) else 0


def point_cloud(message: Any, time: float, full_scale: float) -> RadarCloud:
    points = cloud_points(message)
    if _has_intensity(points):
        points["intensity"] = np.nan_to_num(points["intensity"] / full_scale).clip(0, 1)
    return RadarCloud(time, points)


def fix(message: Any, time: float) -> PoseRow | None:
    if message.status.status < 0:
        return None
    return PoseRow(time, message.latitude, message.longitude)


def attitude(message: Any, time: float, heading_offset: float) -> PoseRow | None:
    quaternion = [getattr(message.orientation, axis) for axis in "xyzw"]
    if message.orientation_covariance[0] == -1 or not np.linalg.norm(quaternion) > 0.5:
        return None
    yaw, pitch, roll = Rotation.from_quat(quaternion).as_euler("ZYX", degrees=True).tolist()
    if not message.header.frame_id.endswith("_ned"):
        yaw, pitch = 90 - yaw, -pitch
    return PoseRow(time, heading=(yaw + heading_offset) % 360, pitch=pitch, roll=roll)
