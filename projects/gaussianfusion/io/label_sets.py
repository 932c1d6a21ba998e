"""A converted folder's labels as one editable file, out and back in."""

from pathlib import Path

from gaussianfusion.errors import UserError
from gaussianfusion.io import benchmark
from gaussianfusion.io.frame_index import FrameIndex
from gaussianfusion.io.infos import UNLABELLED, list_splits, read_infos, relative_path, write_infos
from gaussianfusion.io.schema import CAMERA, Frame, Metainfo
from gaussianfusion.io.splits import split_frames

Splits = dict[str, list[Frame]]


def read_folder(root: Path) -> tuple[Metainfo, Splits]:
    """All of a converted folder's frames, by split."""
    content = {split: read_infos(root, split) for split in list_splits(root)}
    return next(iter(content.values()))["metainfo"], {k: v["data_list"] for k, v in content.items()}


def all_frames(splits: Splits) -> list[Frame]:
    return [frame for frames in splits.values() for frame in frames]


def rebase(frame: Frame, root: Path, out: Path) -> None:
    """Make a frame of the folder `root` one of `out`. Its files stay where they are."""
    for image in frame["images"].values():
        image["img_path"] = relative_path(root / image["img_path"], out)
    if "radar_points" in frame:
        frame["radar_points"]["radar_path"] = relative_path(
            root / frame["radar_points"]["radar_path"], out
        )
    if "lidar_path" in frame:
        frame["lidar_path"] = relative_path(root / frame["lidar_path"], out)


def export_labels(metainfo: Metainfo, splits: Splits) -> benchmark.Benchmark:
    """The labelled frames, each with the name of its split."""
    labelled = {split: frames for split, frames in splits.items() if split != UNLABELLED}
    content = benchmark.to_benchmark(metainfo, all_frames(labelled))
    for image, split in zip(
        content["images"], (s for s, frames in labelled.items() for _ in frames)
    ):
        image["split"] = split
    return content


def import_labels(path: Path, root: Path) -> None:
    """Make this file the folder's labels. Frames that it does not list become unlabelled."""
    content, (metainfo, before) = benchmark.read_benchmark(path), read_folder(root)
    frames = all_frames(before)
    index, annotations = FrameIndex(frames, path), benchmark.by_image(content["annotations"])
    names, labels = benchmark.category_labels(content["categories"])
    named: Splits = {}
    for image in content["images"]:
        if (frame := index.find(image.get("file_name", ""), image.get("sequence"))) is None:
            raise UserError(
                f"{path}: image {image['id']} is not a frame of {root}. Correct or remove it."
            )
        benchmark.set_labels(frame, annotations.get(image["id"], []), labels)
        named.setdefault(image.get("split", ""), []).append(frame)
    listed = set(map(id, all_frames(named)))
    for split, members in split_frames(named.pop("", [])).items():
        named.setdefault(split, []).extend(members)
    for frame in frames:
        if id(frame) not in listed:
            frame["cam_instances"], frame["ignore_regions"] = {CAMERA: []}, []
            named.setdefault(UNLABELLED, []).append(frame)
    metainfo["categories"] = {name: label for label, name in enumerate(names)}
    write_infos(root, metainfo, named)
