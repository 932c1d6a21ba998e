import numpy as np
import pytest
from scipy.spatial import KDTree

from gaussianfusion.calibration.camera_height import estimate_height
from gaussianfusion.calibration.yaw_and_delay import calibrate
from gaussianfusion.datasets.infos import write_radar
from gaussianfusion.labelling.sightings import Box2D
from gaussianfusion.radar.deskew import COLUMNS


def recording(folder, swing, yaw=3.0, delay=0.3):
    """A ship that swings on the spot among posts, with echoes as a wrong calibration puts them."""
    rng, frames, boxes = np.random.default_rng(0), [], {}
    camera = dict(
        img_path="", cam2img=[[1e3, 0, 700], [0, 1e3, 300], [0, 0, 1]], width=1400, height=600
    )

    def heading(time):
        return np.radians(swing) * np.sin(time / 4)

    for time in range(80):
        sin, cos = np.sin(heading(time)), np.cos(heading(time))
        pose = [[-sin, 0, cos, 0], [cos, 0, sin, 0], [0, 1, 0, -3], [0, 0, 0, 1]]
        rows, boxes[time] = [], []
        for number, (azimuth, distance) in enumerate([(-0.3, 200), (0.02, 450), (0.25, 300)]):
            column = 700 + 1000 * np.tan(azimuth - heading(time))
            boxes[time].append(
                Box2D((column - 10, 290, column + 10, 300 + 3000 / distance), "post")
            )
            # Swept half a second ago, and placed with the pose of `delay` later.
            off = (
                heading(time - 0.5 + delay)
                - heading(time - 0.5)
                - np.radians(yaw + rng.normal(0, 0.2))
            )
            bearing = azimuth - heading(time) + off
            rows.append(
                [
                    distance * np.sin(bearing),
                    3,
                    distance * np.cos(bearing),
                    1,
                    0.5 - delay,
                    number,
                    0.05 * distance,
                    4,
                    1,
                ]
            )
        radar = write_radar(folder, str(time), np.array(rows))
        frames.append(
            dict(
                sample_idx=time,
                sequence="a",
                timestamp=1.7e9 + time,
                images=dict(CAM_FRONT=camera),
                cam2world=pose,
                water_plane=[0, 1, 0, 3],
                radar_points=radar,
            )
        )
    return calibrate(folder, frames, COLUMNS, boxes)


def test_yaw_and_delay_are_recovered(tmp_path):
    found = recording(tmp_path, swing=10)
    assert found.radar_yaw == pytest.approx(3, abs=0.1) and found.radar_delay == pytest.approx(
        0.3, abs=0.05
    )
    assert "--radar-yaw 3" in found.advice


def test_a_straight_course_tells_the_yaw_and_not_the_delay(tmp_path):
    found = recording(tmp_path, swing=0)
    assert found.radar_yaw == pytest.approx(3, abs=0.1) and found.radar_delay is None


def test_the_options_undo_a_simulated_error(tmp_path, gfpp):
    options = "--seed", 3, "--frames", 1, "--sensors", "radar", "--exact"
    errors, points = ("--radar-yaw", 3, "--radar-delay", 0.3), []
    for name, extra in (("true", ()), ("wrong", errors)):
        gfpp("simulate", tmp_path / name, *options, *extra)
        gfpp("convert", "pohang", tmp_path / name, "--out", tmp_path / f"{name}_infos", *extra)
        points.append(np.load(next(tmp_path.glob(f"{name}_infos/radar_points/*/*")))[:, :3])
    assert np.median(KDTree(points[0]).query(points[1])[0]) < 2.5


@pytest.mark.parametrize("farthest", [500, 64])
def test_the_camera_s_height_is_told_from_a_wrong_pitch_by_near_and_far_boats(tmp_path, farthest):
    """The rig says 3 m. The camera is 4.5 m up, and looks 5 pixels lower than it says."""
    rng, frames, boxes = np.random.default_rng(0), [], {}
    camera = dict(
        img_path="", cam2img=[[1e3, 0, 700], [0, 1e3, 300], [0, 0, 1]], width=1400, height=600
    )
    for index, z in enumerate(np.geomspace(60, farthest, 60)):
        foot, half = 295 + 4500 / z + rng.normal(0, 1), 0.04 * z
        boxes[index] = [Box2D((660, foot - 26, 740, foot), "boat")]
        rows = [[x, 3, z, 1, 0, 0, 2 * half, 3, 1] for x in np.linspace(-half, half, 9)]
        radar = write_radar(tmp_path, str(index), np.array(rows))
        images = dict(CAM_FRONT=camera)
        frames.append(
            dict(sample_idx=index, images=images, water_plane=[0, 1, 0, 3], radar_points=radar)
        )
    height, _ = estimate_height(tmp_path, frames, COLUMNS, boxes)
    assert height == (pytest.approx(4.5, abs=0.1) if farthest == 500 else None)
