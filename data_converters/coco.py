"""Any COCO-format set, as 2D-only labels for pretraining."""

from pathlib import Path

from gaussianfusion.converters.checks import write_checked
from gaussianfusion.errors import UserError
from gaussianfusion.io import benchmark, schema
from gaussianfusion.io.files import list_files
from gaussianfusion.io.infos import relative_path
from gaussianfusion.io.schema import CAMERA, Frame


def convert(source: Path, out: Path, classes: list[str] | None = None, merge: bool = False) -> None:
    """Write infos. `classes` keeps some, as background the rest; `merge` makes them one."""
    splits: dict[str, list[Frame]] = {}
    names: list[str] = []
    for split, (path, folder) in _find_splits(source).items():
        content = benchmark.read_benchmark(path)
        known, _ = benchmark.category_labels(content["categories"])
        names = names or classes or known
        if unknown := set(names) - set(known):
            raise UserError(f"{path}: no class {min(unknown)!r}. Choose among {known}.")
        labels = {
            c["id"]: 0 if merge else names.index(c["name"])
            for c in content["categories"]
            if c["name"] in names
        }
        flat = [
            benchmark.Annotation(
                image_id=a["image_id"],
                category_id=a["category_id"],
                bbox=a["bbox"],
                iscrowd=a.get("iscrowd", 0),
            )
            for a in content["annotations"]
            if a["category_id"] in labels
        ]
        annotations = benchmark.by_image(flat)
        splits[split] = [_frame(path, folder, image, out) for image in content["images"]]
        for frame in splits[split]:
            benchmark.set_labels(frame, annotations.get(frame["sample_idx"], []), labels)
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
    """Each split's labels and image folder, in COCO's own layout or the two usual others."""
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
    if not found:
        raise UserError(
            f"{source}: no image folder train/ or val/ with labels. Put them in <split>.json, "
            "in annotations/instances_<split>.json, or in the image folder."
        )
    return found


def _frame(path: Path, folder: Path, image: benchmark.BenchmarkImage, out: Path) -> Frame:
    for key in ("file_name", "width", "height"):
        if key not in image:
            raise UserError(f"{path}: image {image['id']}: {key} is missing. Add it.")
    file, width, height = folder / image["file_name"], image["width"], image["height"]
    if not file.is_file():
        raise UserError(f"{file}: no such image. Copy it there, or remove it from {path.name}.")
    # The loader needs some pinhole. With no 3D label, nothing is learnt from it.
    nominal: list[list[float]] = [[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]]
    camera = schema.Image(
        img_path=relative_path(file, out), cam2img=nominal, width=width, height=height
    )
    return Frame(
        sample_idx=image["id"],
        sequence=folder.name,
        timestamp=0.0,
        images={CAMERA: camera},
        cam_instances={},
    )
