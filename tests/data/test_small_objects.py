import numpy as np
import pytest

from gaussianfusion.data import AddDecoys, PasteCopies, ShiftWindow

BOAT = np.array([299.5, 149.5, 339.5, 161.5])


def sample():
    """One white boat on plain water, whose horizon is at row 60."""
    image = np.full((200, 1600, 3), 90, np.uint8)
    image[150:162, 300:340] = 250
    return dict(
        img=image,
        cam2img=np.array([[900.0, 0, 800], [0, 900, 60], [0, 0, 1]]),
        water_plane=np.array([0, 1.0, 0, 3]),
        boxes=BOAT[None].copy(),
        ignored=np.zeros((0, 4)),
        labels=np.array([2]),
        boxes_3d=np.ones((1, 7)),
        has_3d=np.array([True]),
        velocities=np.zeros((1, 2)),
        confidences=np.ones(1),
    )


def test_a_copy_fills_its_box_afloat_and_has_no_range():
    copies = 0
    for _ in range(20):
        result = PasteCopies()(sample())
        changed = result["img"][..., 0].astype(float) - sample()["img"][..., 0]
        for box in result["boxes"][1:]:
            x1, y1, x2, y2 = np.round(box + [-2, -2, 3, 3]).astype(int)
            inside = changed[y1:y2, x1:x2]
            rows, columns = np.nonzero(abs(inside) > abs(inside).max() / 2)
            lit = [x1 + columns.min(), y1 + rows.min(), x1 + columns.max(), y1 + rows.max()]
            assert lit == pytest.approx(box, abs=2.1)
            assert 60 <= box[3] <= BOAT[3] + 1
            inside[:] = 0
            copies += 1
        assert not changed.any()
        assert result["has_3d"].tolist() == [True] + [False] * (len(result["boxes"]) - 1)
        assert set(result["labels"]) == {2}
    assert copies > 15


def test_small_windows_find_the_object():
    def share(**options):
        window = ShiftWindow((160, 64), **options)
        return np.mean([len(window(sample())["boxes"]) for _ in range(100)])

    assert share() < 0.25 and share(about_objects=0.75) > 0.65


def test_writing_never_covers_a_label():
    written = 0
    for _ in range(300):
        image = AddDecoys(specks=0, text=1)(sample())["img"]
        assert (image[150:162, 300:340] == 250).all()
        written += (image != sample()["img"]).any()
    assert written > 250
