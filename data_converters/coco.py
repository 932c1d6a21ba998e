"""Any COCO-format set, as 2D-only labels for pretraining."""

from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from gaussianfusion.converters.camera_files import shown_image
from gaussianfusion.converters.checks import write_checked
from gaussianfusion.converters.pictures import picture_frame
from gaussianfusion.datasets import schema
from gaussianfusion.datasets.annotations import (
    Annotation,
    BenchmarkImage,
    by_image,
    category_labels,
    read_benchmark,
    set_labels,
)
from gaussianfusion.datasets.schema import Frame
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files
from gaussianfusion.sensors.images import read_exif


def convert(source: Path, out: Path, classes: list[str] | None = None, merge: bool = False) -> None:
    """Write infos. `classes` keeps some, as background the rest; `merge` makes them one."""
    splits: dict[str, list[Frame]] = {}
    names: list[str] = []
    for split, (path, folder) in _find_splits(source).items():
        content = read_benchmark(path)
        known, _ = category_labels(content["categories"])
        names = names or classes or known
        if unknown := set(names) - set(known):
            raise UserError(f"{path}: no class {min(unknown)!r}. Choose among {known}.")
        labels = {
            c["id"]: 0 if merge else names.index(c["name"])
            for c in content["categories"]
            if c["name"] in names
        }
        flat = [
            Annotation(
                image_id=a["image_id"],
                category_id=a["category_id"],
                bbox=a["bbox"],
                iscrowd=a.get("iscrowd", 0),
            )
            for a in content["annotations"]
            if a["category_id"] in labels
        ]
        annotations = by_image(flat)
        splits[split] = [_frame(path, folder, image, out) for image in content["images"]]
        for frame in splits[split]:
            set_labels(frame, annotations.get(frame["sample_idx"], []), labels)
    names = ["obstacle"] if merge else names
    metainfo = schema.make_metainfo(
        "coco",
        names,
        list("xyz"),
        schema.POHANG_RADAR_RANGE,
        simulated=content.get("simulated", False),
    )
    write_checked(out, metainfo, splits)


def _find_splits(source: Path) -> dict[str, tuple[Path, Path]]:
    """Each split's labels and image folder, as COCO and the labelling tools lay them out."""
    found = {}
    for folder in sorted(source.glob("[!.]*/")):
        split = next(
            (s for s in ("train", "val", "test") if folder.name.lower().startswith(s)), None
        )
        files = [
            source / f"{folder.name}.json",
            source / "annotations" / f"instances_{folder.name}.json",
            *list_files(folder, (".json",)),
        ]
        if split and (path := next((path for path in files if path.exists()), None)):
            found[split] = path, folder
    for split in ("train", "val", "test", "default"):  # CVAT's
        for path in list_files(source / "annotations", (".json",)):
            subset = path.stem.removeprefix("instances_")
            if subset.lower().startswith(split) and (source / "images").is_dir():
                folder = source / "images" / subset
                place = path, folder if folder.is_dir() else folder.parent
                found.setdefault(split.replace("default", "train"), place)
    if not found and (source / "result.json").exists():  # Label Studio's
        found["train"] = source / "result.json", source / "images"
    if not found:
        raise UserError(
            f"{source}: no image folder train/ or val/ with labels. Put them in <split>.json, "
            "in annotations/instances_<split>.json, or in the image folder."
        )
    return found


def _frame(path: Path, folder: Path, image: BenchmarkImage, out: Path) -> Frame:
    if "file_name" not in image:
        raise UserError(f"{path}: image {image['id']}: file_name is missing. Add it.")
    file = folder / image["file_name"]
    if not file.is_file():  # Label Studio gives the path at which it served the image.
        file = folder / PureWindowsPath(unquote(image["file_name"])).name
    if not file.is_file():
        raise UserError(f"{file}: no such image. Copy it there, or remove it from {path.name}.")
    if (tag := read_exif(file)) is None:
        raise UserError(f"{file}: not an image. Copy it again, or remove it from {path.name}.")
    stored = tag.stored_size
    shown = stored[::-1] if tag.quarter_turns % 2 else stored
    width, height = image.get("width", shown[0]), image.get("height", shown[1])
    if (width, height) not in (shown, stored):
        raise UserError(
            f"{path}: has {file.name} as {width} x {height}, but it is {shown[0]} x {shown[1]}. "
            "Use the images that were labelled."
        )
    # Tools draw on the picture as its tag turns it. The size betrays one that did not.
    if (width, height) == shown:
        file = shown_image(file, out / "upright" / folder.name / str(image["id"]))
    return picture_frame(file, (width, height), image["id"], folder.name, out)
