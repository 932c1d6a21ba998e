"""`gfpp teach`: from a recording without labels to a small model that has learnt from it."""

import math
import sys
from pathlib import Path

from gaussianfusion.converters import folder, pictures, pohang
from gaussianfusion.converters.raw import is_plain_pohang, is_raw
from gaussianfusion.datasets.infos import read_infos
from gaussianfusion.datasets.schema import CAMERA
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files
from gaussianfusion.sensors.images import IMAGE_SUFFIXES

_LEAST_LABELS = 20
_STEPS = 2400  # of training: about ten minutes on two cores
_LEAST_RANGED_SHARE = 0.5  # With fewer 3D labels than this, the student learns 2D boxes alone.
_CONVERTED_EVERY = 0.5  # seconds, so that the frames hold every turn of the radar


def converted(source: Path, out: Path) -> Path:
    """`source` if it is a converted folder. Anything else is converted to `out`."""
    if any(source.glob("infos_*.pkl")):
        return source
    sequences = [path for path in (source, *sorted(source.glob("[!.]*/"))) if is_raw(path)]
    if sequences:
        reader = pohang if is_plain_pohang(sequences[0]) else folder
        reader.convert(source, out, every=_CONVERTED_EVERY)
    elif list_files(source, IMAGE_SUFFIXES):
        pictures.convert(source, out)
    else:
        raise UserError(
            f"{source}: has no rig.json, no infos and no pictures. Name a recording as "
            "docs/own-rig.md describes it, a converted folder, or a folder of pictures."
        )
    return out


def student_config(labelled: Path) -> str:
    """The packaged config that suits the labels in a converted folder."""
    frames = read_infos(labelled, "train")["data_list"]
    labels = [item for frame in frames for item in frame["cam_instances"][CAMERA]]
    if len(labels) < _LEAST_LABELS:
        raise UserError(
            f"{labelled}: the teacher found {len(labels)} objects to train on, and "
            f"{_LEAST_LABELS} are needed. Give more pictures with boats, or lower --threshold."
        )
    ranged = sum(item["range_source"] != "none" for item in labels)
    if ranged >= _LEAST_RANGED_SHARE * len(labels):
        return "small/gfpp_bearing"
    print(
        f"Only {ranged} of {len(labels)} labels have a range, so the model learns 2D boxes. "
        "Give it to other commands as --detector.",
        file=sys.stderr,
    )
    return "small/pretrain_2d"


def student_epochs(labelled: Path, batch_size: int) -> int:
    """As many as give the same number of steps, however many frames the teacher looked at."""
    frames = len(read_infos(labelled, "train")["data_list"])
    return math.ceil(_STEPS / math.ceil(frames / batch_size))
