import math

import numpy as np
import pytest

from gaussianfusion.data.faults import RadarFaults

# A buoy at 100 m, and a shore at 400 m.
RADAR = np.array([[0, 3, 100, 7, 2], [-40, 3, 400, 9, 300], [40, 3, 400, 9, 300]], np.float32)


def spoil(key="radar", **faults):
    sample = dict(
        radar=RADAR.copy(),
        blobs=np.array([[0, 100, 1.5, 1, 9, 1, 1, 0]], np.float32),
        radar_columns=["x", "y", "z", "blob", "blob_width"],
        boxes_3d=np.array([[0, 2, 101, 2, 2, 2, 0]]),
        has_3d=np.array([True]),
        water_plane=np.array([0, 1, 0, 3.0]),
    )
    return RadarFaults(**faults)(sample)[key]


def test_each_fault_does_what_it_says_and_the_defaults_nothing():
    np.testing.assert_array_equal(spoil(), RADAR)
    assert spoil(outage=1).shape == (0, 5)
    np.testing.assert_array_equal(spoil(lost=1), RADAR[1:])
    assert spoil(yaw=30)[0, :3] == pytest.approx([50, 3, 50 * math.sqrt(3)])


def test_the_blobs_of_earlier_turns_share_the_radar_s_faults():
    assert len(spoil("blobs", outage=1)) == len(spoil("blobs", lost=1)) == 0
    assert spoil("blobs", yaw=30)[0, :3] == pytest.approx([50, 50 * math.sqrt(3), 1.5])
    assert spoil("blobs", range_offset=2)[0, :2] == pytest.approx([0, 102])


def test_clutter_is_specks_on_the_water_each_a_blob_of_its_own():
    radar = spoil(clutter=200)
    added = radar[3:]
    assert len(added) > 1 and (added[:, [1, 4]] == [3, 2]).all()
    assert len(set(radar[:, 3])) == 2 + len(added)
