"""2D boxes for a converted folder, from files or from a detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from gaussianfusion.datasets.infos import read_frame_image
from gaussianfusion.datasets.routes import spaced
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.geometry.lens import Lens
from gaussianfusion.labelling.box_detectors import StoringDetector
from gaussianfusion.labelling.box_files import read_boxes
from gaussianfusion.labelling.sightings import IGNORE, Box2D, detect_upright


@dataclass(frozen=True)
class BoxSource:
    """Where 2D boxes come from. `gfpp label --help` explains the fields."""

    boxes: Path | None = None
    sequence: str | None = None
    detector: str | None = None
    classes: Sequence[str] = ()
    threshold: float | None = None
    every: float = 1.0

    def read(self, root: Path, frames: list[Frame], cache: Path) -> dict[int, list[Box2D]]:
        """Boxes by `sample_idx`, for the frames that get any verdict."""
        if self.boxes is None:
            return self._detect(
                root, [f for f in frames if self.sequence in (None, f["sequence"])], cache
            )
        found = read_boxes(self.boxes, frames, self.sequence)
        kinds = {box.kind for boxes in found.values() for box in boxes} - {IGNORE}
        if unknown := set(self.classes) - kinds:
            raise UserError(
                f"{self.boxes}: no class {min(unknown)!r}. Choose among {sorted(kinds)}."
            )
        wanted = {IGNORE, *(self.classes or kinds)}
        return {
            index: [box for box in boxes if box.kind in wanted] for index, boxes in found.items()
        }

    def _detect(self, root: Path, frames: list[Frame], cache: Path) -> dict[int, list[Box2D]]:
        """Each frame's boxes are kept on disk, so that a run that is stopped goes on from there."""
        if not frames:
            raise UserError(f"{root}: no sequence {self.sequence!r}. Check its name.")
        detector = StoringDetector(cache, str(self.detector), self.classes, self.threshold)
        found = {}
        for frame in tqdm(spaced(frames, self.every), "detecting", unit="frame"):
            image, lens = read_frame_image(root, frame), Lens.of(frame["images"][CAMERA])
            found[frame["sample_idx"]] = detect_upright(detector, image, lens)
        return found
