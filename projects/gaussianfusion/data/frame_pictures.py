"""A frame's picture as a model sees it, decoded only once in a training run."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gaussianfusion.datasets.infos import read_frame_image
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.files import write_array
from gaussianfusion.geometry import band
from gaussianfusion.geometry.band import BandPlace, Views
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.geometry.pinhole import pinhole_camera, pinhole_image, pinhole_window

# How often training sees each view. The rest is the whole picture, for frames without a horizon.
FINE_SHARE, COARSE_SHARE = 0.5, 0.3
_SPARE_ROWS = 1 / 16  # of the input width, above and below the band, so that windows can shift


class FramePictures:
    """The views of one camera's picture. They are kept in `cache_dir`, if that is given."""

    def __init__(self, root: Path, frame: Frame, cache_dir: str | None, name: str = CAMERA) -> None:
        self._source, self._cache_dir = (root, frame["images"][name]), cache_dir
        self._lens = Lens.of(frame["images"][name])
        self._original = functools.cache(lambda: read_frame_image(root, frame, name))

    def _kept(self, settings: object, make: Callable[[], np.ndarray]) -> np.ndarray:
        if self._cache_dir is None:
            return make()
        key = hashlib.sha256(repr((self._source, settings)).encode()).hexdigest()
        path = Path(self._cache_dir, f"{key}.npy")
        if not path.exists():
            write_array(path, make())
        return np.load(path)

    def whole(self, width: int) -> Views:
        image = self._kept(width, lambda: pinhole_image(self._original(), self._lens, width))
        return Views(image, pinhole_camera(self._lens, width)[0])

    def banded(self, width: int, water_plane: np.ndarray) -> Views:
        """Exactly what `Detector` gives its network."""
        if not band.has_detail_to_spare(self._lens, width):
            return self.whole(width)
        return band.banded_views(self._original(), self._lens, width, water_plane)

    def at_any_scale(self, width: int, water_plane: np.ndarray) -> tuple[Views, bool]:
        """At random the rows about the band, the coarse view, or the whole picture at `width`.

        The flag says whether the frame has a finer view than this one.
        """
        if not band.has_detail_to_spare(self._lens, width):
            return self.whole(width), False
        coarse = self.whole(width // band.ZOOM)
        place = band.place_band(self._lens, width, water_plane, coarse.image, coarse.cam2img)
        luck = np.random.uniform()
        if place and luck < FINE_SHARE:
            return self._strip(place, round(_SPARE_ROWS * width)), False
        if place and luck < FINE_SHARE + COARSE_SHARE:
            return coarse, True
        return self.whole(width), place is not None

    def _strip(self, place: BandPlace, spare_rows: int) -> Views:
        """It is not levelled as the band is, since the 3D losses need a plain pinhole."""
        cam2img, (width, height) = pinhole_camera(self._lens, place.width)
        middle = place.horizon.rows(np.array(width / 2), cam2img)
        rows = min(place.rows + 2 * spare_rows, height)
        top = int(np.clip(middle - place.above - spare_rows, 0, height - rows))
        strip2fine = np.array([[1, 0, 0], [0, 1, top], [0, 0, 1]])
        image = self._kept(
            (width, top, rows),
            lambda: pinhole_window(self._original(), self._lens, width, strip2fine, rows),
        )
        return Views(image, np.linalg.inv(strip2fine) @ cam2img)
