"""A folder of a turning, heeling ship, and bags that are written from it."""

import json

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from gaussianfusion.datasets.infos import read_radar
from gaussianfusion.sensors.ros_messages import SECTOR_DEFINITIONS
from helpers import CAM2IMG, all_frames
from workboat import START, post_from_bow, write_turn

LENS = dict(width=256, height=128, cam2img=CAM2IMG, distortion=[-0.05, 0.01, 0, 0, 0])
MOUNT, REACH = dict(position=[2, 0, -3]), 512
FRAMES, ENDS, FIXES = 0.25 + np.arange(8) / 2, range(-1, 5), np.arange(-3, 25, 0.25)


def pose(time):
    """Latitude, longitude, heading, pitch and roll."""
    return 54.5 + 5 * time / 111_314, -10.0, 20 + 3 * min(time, 6), 0.002, -0.003


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags") / "boat"
    for name in ("camera", "radar"):
        (folder / name).mkdir(parents=True)
    for number, time in enumerate(FRAMES):
        image = np.full((128, 256, 3), 20 * number, np.uint8)
        image[0, :9, 2] = 255
        cv2.imwrite(str(folder / f"camera/{time}.png"), image)
    for end in ENDS:
        write_turn(folder / f"radar/{end}.png", "polar", end, REACH, False)
    tables = dict(
        camera=[(START + time, f"{time}.png") for time in FRAMES],
        radar=[(START + end, f"{end}.png", REACH) for end in ENDS],
        poses=[(START + time, *pose(time)) for time in FIXES],
    )
    for name, rows in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    rig = dict(camera=LENS | MOUNT, camera_height=4, radar=dict(layout="polar"))
    (folder / "rig.json").write_text(json.dumps(rig))
    return folder


class Messages:
    def __init__(self, ros1):
        self.ros1, self.rows = ros1, []
        self.store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
        for name, text in SECTOR_DEFINITIONS.items():
            self.store.register(get_types_from_msg(text, name))

    def make(self, kind, *values, **fields):
        name = min(name for name in self.store.types if name.endswith(f"/msg/{kind}"))
        return self.store.types[name](*values, **fields)

    def add(self, topic, kind, time, *values):
        nanoseconds = START * 10**9 + round(time * 1e9)
        stamp = self.make("Time", *divmod(nanoseconds, 10**9))
        header = self.make("Header", stamp=stamp, frame_id="x", **dict(seq=0) if self.ros1 else {})
        self.rows.append((nanoseconds + 30_000_000, topic, self.make(kind, header, *values)))

    def add_camera(self, folder, raw):
        matrix, region = np.ravel(CAM2IMG).astype(float), self.make("RegionOfInterest", *[0] * 5)
        lens = "plumb_bob", np.array(LENS["distortion"]), matrix, np.zeros(9), np.zeros(12)
        self.add("/bow/camera_info", "CameraInfo", 0, 128, 256, *lens, 0, 0, region)
        for time in FRAMES:
            path = folder / f"camera/{time}.png"
            if raw:  # with spare bytes after each row
                rows = np.pad(cv2.imread(str(path))[..., ::-1].reshape(128, -1), ((0, 0), (0, 8)))
                self.add("/bow/image_raw", "Image", time, 128, 256, "rgb8", 0, 776, rows.ravel())
            else:
                content = np.fromfile(path, np.uint8)
                self.add("/bow/image_raw/compressed", "CompressedImage", time, "jpeg", content)

    def add_sectors(self, folder):
        second, step = self.make("Duration", 1, 0), -2 * np.pi / 2048
        for end in ENDS:
            image = cv2.imread(str(folder / f"radar/{end}.png"), 0).astype("f4") / 255
            for row in range(0, 2048, 128):
                rays = [self.make("RadarEcho", ray) for ray in image[row : row + 128]]
                sweep = row * step, step, second, second, 0.5, REACH - 0.5
                self.add("/halo/data", "RadarSector", end - 1 + row / 2048, *sweep, rays)

    def add_clouds(self):
        names = "y", "x", "intensity", "z"
        fields = [self.make("PointField", name, 4 * n, 7, 1) for n, name in enumerate(names)]
        for end in ENDS:
            post = post_from_bow(end)
            points = np.array([[-post.imag, post.real, 200, 0], [np.nan] * 4], "f4").view("u1")
            self.add("/cloud", "PointCloud2", end, 1, 2, fields, 0, 16, 32, points.ravel(), 0)

    def add_navigation(self, yaw_error):
        none, still = np.zeros(9), self.make("Vector3", 0, 0, 0)
        for time in FIXES:
            latitude, longitude, heading, pitch, roll = pose(time)
            for status, north in ((0, 0), (-1, -1)):
                status = self.make("NavSatStatus", status, 1)
                self.add("/fix", "NavSatFix", time, status, latitude + north, longitude, 0, none, 0)
            angles = [90 - heading - yaw_error, -pitch, roll]
            turned = self.make("Quaternion", *Rotation.from_euler("ZYX", angles, True).as_quat())
            self.add("/imu", "Imu", time, turned, none, still, none, still, none)

    def write(self, path, form):
        if self.ros1:
            writer, serialize = rosbag1.Writer(path), self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin[form]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            serialize = self.store.serialize_cdr
        with writer:
            kinds = {topic: message.__msgtype__ for _, topic, message in self.rows}
            links = {t: writer.add_connection(t, k, typestore=self.store) for t, k in kinds.items()}
            for time, topic, message in sorted(self.rows, key=lambda row: row[0]):
                writer.write(links[topic], time, serialize(message, kinds[topic]))


def bag_of(folder, target, form, clouds=False, yaw_error=0):
    messages = Messages(form == "ROS1")
    messages.add_camera(folder, raw=form != "MCAP")
    messages.add_navigation(yaw_error)
    if clouds:
        messages.add_clouds()
    else:
        messages.add_sectors(folder)
    target.mkdir()
    source = dict(source="day.bag" if form == "ROS1" else "day")
    messages.write(target / source["source"], form)
    radar = dict(source, range=REACH) if clouds else source
    rig = dict(camera=MOUNT | source, camera_height=4, radar=radar, navigation=source)
    (target / "rig.json").write_text(json.dumps(rig))
    return target


@pytest.mark.parametrize("form", ["ROS1", "SQLITE3", "MCAP"])
def test_a_bag_gives_the_infos_of_its_folder(folder, tmp_path, gfpp, form):
    a, b = tmp_path / "a", tmp_path / "b"
    gfpp("convert", "folder", folder, "--out", a)
    gfpp("convert", "folder", bag_of(folder, tmp_path / "boat", form), "--out", b)
    for wanted, frame in zip(all_frames(a), all_frames(b), strict=True):
        assert frame.keys() == wanted.keys() and frame["sequence"] == wanted["sequence"]
        for key in ("timestamp", "radar_time", "cam2world", "cam2body", "water_plane", "origin"):
            assert np.array(frame[key]) == pytest.approx(np.array(wanted[key]), abs=1e-5, rel=0)
        one, other = (dict(f["images"]["CAM_FRONT"]) for f in (wanted, frame))
        paths = a / one.pop("img_path"), b / other.pop("img_path")
        assert one == other and np.array_equal(*(cv2.imread(str(path)) for path in paths))
        assert len(read_radar(a, wanted, 9))
        assert read_radar(b, frame, 9) == pytest.approx(read_radar(a, wanted, 9), abs=1e-3)


def test_point_clouds_a_second_conversion_and_run(folder, tmp_path, gfpp):
    boat, out = bag_of(folder, tmp_path / "boat", "MCAP", clouds=True), tmp_path / "out"
    gfpp("convert", "folder", tmp_path / "boat", "--out", out)
    picture = next(out.glob("sources/boat/camera/*"))
    made = picture.stat().st_mtime_ns
    gfpp("convert", "folder", boat, "--out", out)
    assert picture.stat().st_mtime_ns == made
    frames = all_frames(out)
    assert read_radar(out, frames[0], 9)[:, 3] == pytest.approx([200 / 255])
    for frame in frames:
        post = post_from_bow(frame["timestamp"] - START) - 2
        assert read_radar(out, frame, 9)[0, [0, 2]] == pytest.approx([post.imag, post.real], abs=1)
    assert "1 confirmed tracks" in gfpp("run", boat)


def test_what_would_be_misread_is_refused(folder, tmp_path, gfpp, refused):
    boat = bag_of(folder, tmp_path / "boat", "ROS1", clouds=True, yaw_error=100)
    command = "convert", "folder", boat, "--out", tmp_path / "out"
    assert "heading_offset" in refused(*command)
    rig = json.loads((boat / "rig.json").read_text())
    rig["radar"]["topic"] = "/other"
    (boat / "rig.json").write_text(json.dumps(rig))
    assert "give one of /cloud as radar.topic" in refused(*command)
    (boat / "day.bag").write_bytes((boat / "day.bag").read_bytes()[:50000])
    assert "not a whole bag" in refused(*command)
