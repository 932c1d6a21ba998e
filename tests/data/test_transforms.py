import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import center_of_mass
from scipy.spatial.distance import cdist

from gaussianfusion.data import BlackIn, LoadFrame, MirrorFrame, PackFrame, ShiftWindow
from gaussianfusion.data.augment import warp
from gaussianfusion.datasets.infos import write_radar
from gaussianfusion.datasets.schema import make_instance
from gaussianfusion.geometry.boxes import box_corners
from gaussianfusion.geometry.camera import distort, project

CAM2IMG = [[500.0, 0, 290], [0, 520, 180], [0, 0, 1]]
POINT = np.array([12.0, -4, 40])


def load(folder, width, distortion=None, cache=None):
    """A frame whose image is a soft spot, where an echo and a box's centre project."""
    u, v = distort(project(POINT, CAM2IMG), CAM2IMG, distortion)
    rows, columns = np.mgrid[:333, :640]
    spot = 255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 200)
    cv2.imwrite(str(folder / "a.png"), spot.round().astype(np.uint8))
    camera = dict(img_path="a.png", cam2img=CAM2IMG, width=640, height=333)
    box = [*POINT, 9, 2, 3, 0.4]
    frame = dict(
        sample_idx=0,
        images=dict(CAM_FRONT=dict(camera, distortion=distortion) if distortion else camera),
        cam_instances=dict(
            CAM_FRONT=[make_instance([u - 9, v - 9, u + 9, v + 9], 0, box, CAM2IMG, [1, 2])]
        ),
        radar_points=write_radar(folder, "a", np.array([[*POINT, 1]])),
        water_plane=[0.1, 0.995, 0, 3],
    )
    sample = dict(frame=frame, root=folder, cache_dir=cache, radar_columns=["x", "y", "z", "vx"])
    return LoadFrame(width)(sample)


@given(
    st.permutations(["resize", "crop", "flip", "flip"]),
    st.sampled_from([320, 427, 640]),
    st.booleans(),
)
def test_points_land_where_the_image_went(tmp_path_factory, steps, width, once):
    sample = load(tmp_path_factory.mktemp("frame"), width)
    sample["img"] = sample["img"].astype(np.float32)  # rounding to 8 bits would move the spot
    if once:
        steps.remove("flip")
    for step in steps:
        size = np.array(sample["img"].shape[1::-1])
        if step == "flip":
            MirrorFrame(1)(sample)
        elif step == "crop":
            warp(sample, np.array([[1.0, 0, -17], [0, 1, -9], [0, 0, 1]]), tuple(size - 40))
        else:  # OpenCV samples in steps of 1/32 pixel, which these scales hit exactly.
            warp(sample, np.diag([8 / 7, 8 / 5, 1]), tuple((size * [8 / 7, 8 / 5]).astype(int) - 3))
    spot = center_of_mass(sample["img"][..., 0])[::-1]
    packed = PackFrame()(sample)["data_samples"]
    assert project(sample["radar"][0, :3], sample["cam2img"]) == pytest.approx(spot, abs=0.01)
    assert packed.gt_instances_3d.centers_2d[0].tolist() == pytest.approx(spot, abs=0.01)
    assert sample["boxes"].reshape(2, 2).mean(0) == pytest.approx(spot, abs=0.01)


def test_the_loader_undistorts_image_and_boxes_alike(tmp_path):
    sample = load(tmp_path, 320, [-0.3, 0.1, 0.01, 0.01])
    pinhole = project(POINT, sample["cam2img"])
    assert center_of_mass(sample["img"][..., 0])[::-1] == pytest.approx(pinhole, abs=0.15)
    assert sample["boxes"].reshape(2, 2).mean(0) == pytest.approx(pinhole, abs=0.15)


def test_a_mirror_turns_boxes_velocities_and_the_water_plane(tmp_path):
    sample = load(tmp_path, 320)
    before = box_corners(sample["boxes_3d"], sample["water_plane"])[0] * [-1, 1, 1]
    sample["blobs"] = np.array([[5, 40, 0.5, 0, 9, 4, 3, 2]])
    MirrorFrame(1)(sample)
    assert sample["blobs"].tolist() == [[-5, 40, 0.5, 0, 9, 4, 3, -2]]
    after = box_corners(sample["boxes_3d"], sample["water_plane"])[0]
    assert cdist(before, after).min(1).max() < 1e-6
    assert before[:2].mean(0) == pytest.approx(after[:2].mean(0))  # the bow is still the bow
    assert sample["velocities"].tolist() == [[-1, 2]] and sample["radar"][0, 3] == -1


def test_a_sliver_of_an_object_is_ignored(tmp_path):
    sample = load(tmp_path, 640)
    warp(sample, np.eye(3), (433, 300))
    assert len(sample["boxes"]) == len(sample["boxes_3d"]) == 0 and len(sample["ignored"]) == 1


def test_a_zoomed_window_keeps_depth_and_black_in_keeps_the_rest(tmp_path):
    sample = BlackIn(1)(ShiftWindow((600, 200), zoom=(1.2, 1.2))(load(tmp_path, 640)))
    assert sample["img"].shape == (200, 600, 3) and not sample["img"].any()
    assert sample["cam2img"][0, 0] == pytest.approx(600)
    assert sample["boxes_3d"][0, 2] == sample["radar"][0, 2] == 40


def test_a_cached_image_is_decoded_once(tmp_path):
    first = load(tmp_path, 320, cache=tmp_path / "cache")
    (tmp_path / "a.png").unlink()
    assert (LoadFrame(320)(dict(first))["img"] == first["img"]).all()
