"""The ways in which radar goes wrong, to train against and to test with."""

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet3d.registry import TRANSFORMS
from scipy.spatial.transform import Rotation

from gaussianfusion.geometry.water import water_height
from gaussianfusion.radar.blob_history import NO_BLOBS

_SPECK_METRES = 8.0


@TRANSFORMS.register_module()
class RadarFaults(BaseTransform):
    """Spoil a sample's radar. With the defaults it is left alone.

    Args:
        outage: The probability of no radar at all.
        lost: The probability that an object's own echoes are missing.
        clutter: Up to this many false echoes are added, as copies of small real ones.
        yaw: Degrees that the radar is turned to starboard.
        yaw_jitter: The deviation of a random turn, in degrees.
        no_plane: The probability that the water plane is unknown, as without roll and pitch.
        range_offset: Metres by which every echo is moved away from the camera.
    """

    def __init__(
        self,
        outage: float = 0.0,
        lost: float = 0.0,
        clutter: int = 0,
        yaw: float = 0.0,
        yaw_jitter: float = 0.0,
        no_plane: float = 0.0,
        range_offset: float = 0.0,
    ) -> None:
        self.outage, self.lost, self.clutter = outage, lost, clutter
        self.yaw, self.yaw_jitter, self.no_plane = yaw, yaw_jitter, no_plane
        self.range_offset = range_offset

    def transform(self, results: dict) -> dict:
        (radar, blobs), plane = self._radar(results), results["water_plane"]
        unknown = self.no_plane and plane.any() and np.random.uniform() < self.no_plane
        return dict(results, radar=radar, blobs=blobs, water_plane=0 * plane if unknown else plane)

    def _radar(self, results: dict) -> tuple[np.ndarray, np.ndarray]:
        """The points, and the blobs of the last few turns."""
        radar, blobs = results["radar"], results.get("blobs", NO_BLOBS)
        if np.random.uniform() < self.outage or not len(radar):
            return radar[:0], blobs[:0]
        boxes = results["boxes_3d"][results["has_3d"]]
        for x, _, z, length, *_ in boxes[np.random.uniform(size=len(boxes)) < self.lost]:
            reach = 0.6 * length + 0.02 * z + 1
            radar = radar[np.hypot(radar[:, 0] - x, radar[:, 2] - z) > reach]
            blobs = blobs[np.hypot(blobs[:, 0] - x, blobs[:, 1] - z) > reach]
        radar, blobs = np.vstack([radar, self._clutter(results)]), blobs.copy()
        down = results["water_plane"][:3] if results["water_plane"].any() else np.array([0, 1, 0])
        degrees = np.random.normal(self.yaw, self.yaw_jitter)
        turn = Rotation.from_rotvec(down * degrees, degrees=True).as_matrix()
        radar[:, :3] = radar[:, :3] @ turn.T
        blobs[:, :2] = blobs[:, :2] @ turn[::2, ::2].T
        for places in (radar[:, 0:3:2], blobs[:, :2]):  # views of x and z
            places *= 1 + self.range_offset / np.hypot(*places.T).clip(min=1)[:, None]
        return radar, blobs

    def _clutter(self, results: dict) -> np.ndarray:
        radar, columns, plane = results["radar"], results["radar_columns"], results["water_plane"]
        small = radar
        if "blob_width" in columns:
            small = radar[radar[:, columns.index("blob_width")] < _SPECK_METRES]
        count = np.random.randint(self.clutter + 1) if len(small) else 0
        added = small[np.random.randint(max(len(small), 1), size=count)]
        slopes = radar[:, 0] / radar[:, 2]
        z = added[:, 2] = added[:, 2] * np.exp(np.random.normal(0, 0.5, count))
        added[:, 0] = z * np.random.uniform(slopes.min(), slopes.max(), count)
        if "blob" in columns:  # A copy must not widen the blob that it came from.
            blob = columns.index("blob")
            added[:, blob] = radar[:, blob].max() + 1 + np.arange(count)
        if plane.any():
            added[:, 1] = water_height(plane, added)
        return added
