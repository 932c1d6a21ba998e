"""What the readers of raw recordings share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.radar.turns import MAX_RADAR_AGE
from gaussianfusion.sensors.rig import ExtractionMethod, RadarRig


@dataclass(frozen=True)
class Options:
    """What `gfpp convert` takes for any recording. Its --help explains each."""

    labels: Path | None = None
    val: Sequence[str] = ()
    test: Sequence[str] = ()
    every: float = 0.0
    min_move: float = 0.0
    radar: bool = True
    deskew: bool = True
    max_radar_age: float = MAX_RADAR_AGE
    radar_method: ExtractionMethod | None = None
    blind_range: float | None = None
    radar_threshold: int | None = None
    seed: int = 0
    radar_yaw: float = 0.0
    radar_delay: float = 0.0
    pcd: bool = False
    stereo_water: bool = False
    segmenter: Path | None = None

    def applied_to(self, radar: RadarRig) -> RadarRig:
        """Yaw and delay are added to the rig's. The other options replace its values."""
        given = dict(
            method=self.radar_method,
            blind_range=self.blind_range,
            threshold=self.radar_threshold,
            yaw=radar.yaw + self.radar_yaw,
            delay=radar.delay + self.radar_delay,
        )
        return radar.model_copy(update={k: v for k, v in given.items() if v is not None})


def find_entry(folder: Path, *names: str) -> Path | None:
    """The first of these files or folders that `folder` holds, in any letter case."""
    known = {path.name.lower(): path for path in sorted(folder.glob("[!.]*"))}
    return next((known[name] for name in names if name in known), None)


def find_sequences(
    source: Path, marks: tuple[str, ...], or_else: Callable[[Path], bool] = lambda folder: False
) -> list[Path]:
    """`source` if it holds one of `marks`, or else those of its folders that do."""

    def is_sequence(folder: Path) -> bool:
        return bool(find_entry(folder, *marks)) or or_else(folder)

    if is_sequence(source):
        return [source]
    found = sorted(filter(is_sequence, source.glob("[!.]*/")))
    if not found:
        raise UserError(
            f"{source}: no {' or '.join(marks[:3])} in it or in its folders. "
            "Name a sequence, or a folder of sequences."
        )
    return found


def turn_periods(ends: np.ndarray) -> np.ndarray:
    """How long each turn took, from the times (n,) at which they ended."""
    steps = np.diff(ends)
    usual = float(np.median(steps)) if len(steps) else 1.0
    steps = np.concatenate([[usual], steps])
    # After a dropped or a repeated turn the step is no guide.
    return np.where(np.abs(steps - usual) < usual / 2, steps, usual)
