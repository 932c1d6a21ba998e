"""ROS 1 and ROS 2 bags as a source, with no ROS installed."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from gaussianfusion.errors import UserError
from gaussianfusion.sensors import ros_messages
from gaussianfusion.sensors.clocks import SensorClock
from gaussianfusion.sensors.readings import Reading, Spokes
from gaussianfusion.sensors.rig import Rig

_BAG_SUFFIXES = ".bag", ".db3", ".mcap"
_IMAGES = "CompressedImage", "Image"
_RADARS = "RadarSector", "PointCloud2"
_MAX_STAMP_ERROR = 5.0  # seconds from the time of recording; beyond it a sensor has its own clock
_FULL_SCALES = 1, 15, 255, 4095, 65535
_SAMPLED_MESSAGES = 256  # which is four turns of a HALO
_DAMAGE = ValueError, TypeError, KeyError  # of a message whose sizes do not add up
_Parser = Callable[[Any, float], Reading | Spokes | None]


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in _BAG_SUFFIXES or (path / "metadata.yaml").exists()


def _kind(message_type: str) -> str:
    return message_type.rpartition("/")[2]


class Bag:
    """`open_bag` makes one."""

    def __init__(self, path: Path, reader: Any) -> None:
        self.path, self._reader = path, reader
        self._kinds = {link.topic: _kind(link.msgtype) for link in reader.connections}

    def _topics(self, kinds: Sequence[str]) -> list[str]:
        return sorted(topic for topic, kind in self._kinds.items() if kind in kinds)

    def topic(self, kinds: Sequence[str], named: str | None, key: str) -> str:
        """The one that the rig names as `key`, or else the only one of these kinds."""
        fitting = self._topics(kinds)
        chosen = [t for t in fitting if named is None or t.strip("/") == named.strip("/")]
        if not fitting:
            raise UserError(
                f"{self.path}: has no {' or '.join(kinds)} messages. Name another source for the "
                f"{key.partition('.')[0]} in rig.json."
            )
        if len(chosen) != 1:
            raise UserError(f"{self.path}: give one of {', '.join(fitting)} as {key} in rig.json.")
        return chosen[0]

    def _messages(self, topics: Sequence[str]) -> Iterator[tuple[str, float, Any]]:
        """Each one's topic, the Unix time at which it was recorded, and its content."""
        links = [link for link in self._reader.connections if link.topic in topics]
        for link, nanoseconds, content in self._reader.messages(links):
            yield link.topic, nanoseconds * 1e-9, self._reader.deserialize(content, link.msgtype)

    def lens_keys(self, named: str | None) -> dict[str, Any]:
        """From the `CameraInfo` that lies beside the camera's topic, if there is one."""
        images = self.topic(_IMAGES, named, "camera.topic")
        beside = [
            topic
            for topic in self._topics(["CameraInfo"])
            if images.startswith(os.path.dirname(topic).rstrip("/") + "/")
        ]
        for _, _, message in self._messages([max(beside, key=len)]) if beside else ():
            return ros_messages.lens_keys(message, rectified="image_rect" in images)
        return {}

    def radar_layout(self, named: str | None) -> str:
        is_cloud = self._kinds[self.topic(_RADARS, named, "radar.topic")] == "PointCloud2"
        return "points" if is_cloud else "polar"

    def _full_scale(self, topic: str) -> float:
        """The message does not say what the strongest echo would be."""
        peaks: list[float] = []
        for _, _, message in self._messages([topic]):
            with suppress(*_DAMAGE):
                peaks += filter(None, [ros_messages.strongest(message)])
            if len(peaks) == _SAMPLED_MESSAGES:
                break
        peak = max(peaks, default=0)
        return next((scale for scale in _FULL_SCALES if peak <= scale), peak)

    def _parsers(self, rig: Rig, sensors: Sequence[str]) -> dict[str, _Parser]:
        parsers: dict[str, _Parser] = {}
        if rig.camera and "camera" in sensors:
            topic = self.topic(_IMAGES, rig.camera.topic, "camera.topic")
            is_raw = self._kinds[topic] == "Image"
            parsers[topic] = ros_messages.raw_image if is_raw else ros_messages.compressed_image
        if rig.radar and "radar" in sensors:
            topic = self.topic(_RADARS, rig.radar.topic, "radar.topic")
            parse: Any = ros_messages.point_cloud
            if self._kinds[topic] == "RadarSector":
                parse = functools.partial(ros_messages.sector, period=rig.radar.period)
            parsers[topic] = functools.partial(parse, full_scale=self._full_scale(topic))
        if "navigation" in sensors:
            navigation = rig.navigation
            fixes = self.topic(["NavSatFix"], navigation.topic, "navigation.topic")
            attitudes = self.topic(["Imu"], navigation.imu_topic, "navigation.imu_topic")
            parsers[fixes] = ros_messages.fix
            parsers[attitudes] = functools.partial(
                ros_messages.attitude, heading_offset=navigation.heading_offset or 0.0
            )
        return parsers

    def readings(self, rig: Rig, sensors: Sequence[str]) -> Iterator[Reading | Spokes]:
        """Of these sensors, in the order of recording, at Unix times."""
        parsers = self._parsers(rig, sensors)
        clocks = {topic: SensorClock() for topic in parsers}
        total = sum(link.msgcount for link in self._reader.connections if link.topic in parsers)
        messages = tqdm(self._messages(list(parsers)), self.path.name, total, delay=1)
        for topic, recorded, message in messages:
            time = ros_messages.seconds(message.header.stamp) or recorded
            if abs(time - recorded) > _MAX_STAMP_ERROR:
                time = clocks[topic].local(time, recorded)
            try:
                reading = parsers[topic](message, time)
            except UserError as error:
                raise UserError(f"{self.path}: {topic} {error}") from None
            except _DAMAGE:
                tqdm.write(f"{self.path}: a damaged message of {topic} is skipped.")
                continue
            if reading is not None:
                yield reading


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    from rosbags import rosbag1, rosbag2
    from rosbags.highlevel import AnyReader, AnyReaderError
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    types = get_typestore(Stores.ROS2_HUMBLE)
    for name, text in ros_messages.SECTOR_DEFINITIONS.items():
        types.register(get_types_from_msg(text, name))
    try:
        with AnyReader([path], default_typestore=types) as reader:
            yield Bag(path, reader)
    except (AnyReaderError, rosbag1.ReaderError, rosbag2.ReaderError) as error:
        raise UserError(
            f"{path}: not a whole bag ({error!s:.120}). Copy it again, or reindex it."
        ) from None
