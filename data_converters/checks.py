"""The last step of every converter: refuse what is plausible but wrong, and write the infos."""

from collections.abc import Mapping
from pathlib import Path

from gaussianfusion.errors import UserError
from gaussianfusion.io.infos import read_radar, write_infos
from gaussianfusion.io.schema import Frame, Metainfo, check_lens
from gaussianfusion.io.splits import check_apart


def write_checked(out: Path, metainfo: Metainfo, splits: Mapping[str, list[Frame]]) -> None:
    frames = [frame for members in splits.values() for frame in members]
    for frame in frames:
        for camera in frame["images"].values():
            check_lens(camera, out / camera["img_path"])
    paired, columns = [f for f in frames if "radar_points" in f], len(metainfo["radar_columns"])
    if paired and not any(len(read_radar(out, frame, columns)) for frame in paired):
        raise UserError(
            f"{out}: no echo of any frame lies in the camera's view and the radar's range. Check "
            "the radar's axes, its mount, and that it is in metres; or convert without radar."
        )
    check_apart(out, splits)
    write_infos(out, metainfo, splits)
