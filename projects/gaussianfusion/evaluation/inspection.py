"""What `gfpp check` finds in a converted folder."""

from collections import Counter
from pathlib import Path

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.geometry.camera import in_view
from gaussianfusion.io.files import write_image
from gaussianfusion.io.infos import (
    infos_path,
    list_splits,
    read_frame_image,
    read_infos,
    read_radar,
)
from gaussianfusion.io.schema import CAMERA, Frame, Infos, class_names
from gaussianfusion.parallel import map_threads
from gaussianfusion.visualization.overlay import LEGEND, draw_frame, picture_name

MOVING_SPEED = 0.5
_BAR = 40


def inspect(root: Path, show_dir: Path, pictures: int) -> str:
    """Open every file, draw `pictures` frames of each split, and describe the folder."""
    splits = {split: read_infos(root, split) for split in list_splits(root)}
    _check_disjoint(root, splits)
    lines = []
    for split, infos in splits.items():
        frames = infos["data_list"]
        lines += [f"{split}: {len(frames)} frames", *_radar_lines(root, split, infos)]
        lines += [*_label_lines(infos), ""]
        for index in np.unique(np.linspace(0, len(frames) - 1, pictures).astype(int)):
            picture = draw_frame(root, infos["metainfo"], frames[index])
            write_image(show_dir / f"{split}_{picture_name(frames[index])}", picture)
    return "\n".join([*lines, f"Pictures are in {show_dir}. {LEGEND}"] if pictures else lines)


def _check_disjoint(root: Path, splits: dict[str, Infos]) -> None:
    owners: dict[str, str] = {}
    for split, infos in splits.items():
        for frame in infos["data_list"]:
            image = frame["images"][CAMERA]["img_path"]
            if owners.setdefault(image, split) != split:
                raise UserError(
                    f"{infos_path(root, split)}: {image} is also in {owners[image]}, which would "
                    "inflate the scores. Keep each frame in one split."
                )


def _radar_lines(root: Path, split: str, infos: Infos) -> list[str]:
    columns = infos["metainfo"]["radar_columns"]

    def echoes(frame: Frame) -> tuple[int, int]:
        read_frame_image(root, frame)
        camera, radar = frame["images"][CAMERA], read_radar(root, frame, len(columns))
        return len(radar), int(in_view(radar[:, :3], camera["cam2img"], camera["width"]).sum())

    stored, seen = np.array(map_threads(echoes, infos["data_list"], split)).reshape(-1, 2).T
    if stored.any() and not seen.any():
        raise UserError(
            f"{infos_path(root, split)}: no echo ever projects into the image. The radar's pose "
            "or axes are wrong; correct the calibration and convert again."
        )
    if not seen.any():
        return ["  radar: none"]
    return [
        f"  radar: {np.median(seen):.0f} echoes in view at the median, {seen.max()} at most; "
        f"{(seen == 0).sum()} frames have none; columns {' '.join(columns)}"
    ]


def _label_lines(infos: Infos) -> list[str]:
    frames, names = infos["data_list"], class_names(infos["metainfo"])
    items = [item for frame in frames for item in frame["cam_instances"][CAMERA]]
    if not items:
        return ["  objects: none"]
    classes = Counter(names[item["bbox_label"]] for item in items)
    speeds = np.hypot(*np.array([item["velocity"] for item in items]).T)
    depths = np.array([item["depth"] for item in items if item["bbox_3d_isvalid"]])
    near, far = bands = infos["metainfo"]["protocol"]["range_bands"]
    in_band = np.bincount(np.digitize(depths, bands), minlength=3)
    lines = [
        f"  objects: {len(items)} ({', '.join(f'{n} {name}' for name, n in classes.items())}); "
        f"{len(items) - len(depths)} are 2D only; "
        f"{sum(len(frame.get('ignore_regions', [])) for frame in frames)} ignore regions",
        f"  motion: {(speeds >= MOVING_SPEED).sum()} moving, {(speeds < MOVING_SPEED).sum()} "
        f"static, {np.isnan(speeds).sum()} without a velocity",
        f"  depth: {in_band[0]} under {near:g} m, {in_band[1]} to {far:g} m, {in_band[2]} beyond",
    ]
    if len(depths):
        counts, edges = np.histogram(depths, 10, (0, depths.max()))
        for low, high, number in zip(edges, edges[1:], counts):
            bar = "#" * int(np.ceil(_BAR * number / counts.max()))
            lines.append(f"    {low:5.0f} to {high:5.0f} m {number:7d} {bar}")
    return lines
