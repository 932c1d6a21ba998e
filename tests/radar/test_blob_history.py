import numpy as np
import pytest

from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.poses import CAMERA_AXES, mount_pose
from gaussianfusion.radar.blob_history import BlobHistory, blobs_of_points, camera_blobs
from gaussianfusion.radar.deskew import WorldTurn
from gaussianfusion.radar.extraction import Echoes
from gaussianfusion.sensors.camera_pose import CameraPose

LENS = Lens(((500, 0, 320), (0, 500, 240), (0, 0, 1)), 640, 480)
LOOKING_EAST = mount_pose([0, 0, -3], [90, 0, 0], CAMERA_AXES)


def turn(end):
    """A blob to the east whose second point is three times as strong, and one to the west."""
    places, zeros = np.array([[0.0, 100], [-4, 108], [0, -100]]), np.zeros(3)
    strengths, blobs = np.array([0.25, 0.75, 1]), np.array([0, 0, 5])
    echoes = Echoes(zeros, zeros, strengths, blobs, zeros, zeros, zeros, zeros)
    return WorldTurn(echoes, places, np.array([0.8, 0.4, 0.1]), end, None)


def test_a_blob_s_row_is_its_weighted_centre_and_covariance_in_the_camera_frame():
    history = BlobHistory()
    for end in (1.7e9 - 20, 1.7e9 - 2, 1.7e9 + 2):
        history.up_to(turn(end))
    pose = CameraPose(1.7e9 + 0.25, LOOKING_EAST, 0.0)
    rows = camera_blobs(history.up_to(turn(1.7e9)), LENS, pose)
    # Neither the turn that is too old nor the one that is still to come has a row.
    expected = [[3, 106, 0.75, 0, 1, 3, 12, 6], [3, 106, 2.75, 1, 1, 3, 12, 6]]
    np.testing.assert_allclose(rows, expected, atol=1e-4)


def test_points_without_blobs_are_each_their_own():
    points = np.array([[0, 3, 100, 0.25, 0.8, 7, 4, 8, 1], [4, 3, 108, 0.75, 0.4, 7, 4, 8, 0]])
    assert blobs_of_points([points])[0] == pytest.approx([3, 106, 0.5, 0, 1, 3, 12, 6])
    points[:, 5:] = 0
    assert blobs_of_points([points])[:, :2].tolist() == [[4, 108], [0, 100]]
