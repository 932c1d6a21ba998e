"""`gfpp label`: get boxes, lift them, split, save without losing anything, and draw a review."""

import hashlib
import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaussianfusion.datasets import label_sets
from gaussianfusion.datasets.annotations import Benchmark, by_image, set_labels
from gaussianfusion.datasets.infos import UNLABELLED, relative_path, write_infos
from gaussianfusion.datasets.schema import CAMERA, Frame, Metainfo, class_names
from gaussianfusion.datasets.splits import change_splits, extend_splits
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_bytes, read_text, write_text
from gaussianfusion.labelling.box_source import BoxSource
from gaussianfusion.labelling.lift import lift
from gaussianfusion.labelling.sightings import IGNORE
from gaussianfusion.labelling.teacher import Teacher
from gaussianfusion.parallel import map_on_all_cores
from gaussianfusion.visualization import page
from gaussianfusion.visualization.overlay import LEGEND, draw_frame

LABELS, REVIEW = "labels.json", "review.html"
_DIGESTS = ".labels.sha256"
_REVIEWED_FRAMES = 60


def label(
    folder: Path,
    source: BoxSource | Teacher,
    out: Path | None = None,
    merge: bool = False,
    val: Sequence[str] = (),
    test: Sequence[str] = (),
    keep_others: bool = True,
) -> str:
    """Label a converted folder, in place or into `out`, and describe the result.

    Without `keep_others`, frames that get no boxes now are left out, with any labels they have.
    """
    out = out or folder
    metainfo, splits = label_sets.read_folder(folder)
    _refuse_to_overwrite(folder, out)
    frames = label_sets.all_frames(splits)
    if len({frame["sample_idx"] for frame in frames}) < len(frames):
        raise UserError(f"{folder}: two splits use the same image ids. Give each image its own.")
    given = label_sets.export_labels(metainfo, splits)
    boxes = source.read(folder, frames, out)
    if not keep_others:
        splits = {s: [f for f in part if f["sample_idx"] in boxes] for s, part in splits.items()}
    kept = [
        f
        for s, part in splits.items()
        for f in part
        if s != UNLABELLED and f["sample_idx"] not in boxes
    ]
    kinds = sorted({box.kind for found in boxes.values() for box in found} - {IGNORE})
    # Frames that keep their labels keep their class numbers too.
    earlier = class_names(metainfo) if kept else []
    names = ["obstacle"] if merge else list(dict.fromkeys(earlier + kinds)) or ["obstacle"]
    labels = {kind: 0 if merge else names.index(kind) for kind in kinds}
    for item in (item for frame in kept if merge for item in frame["cam_instances"][CAMERA]):
        item["bbox_label"] = item["bbox_label_3d"] = 0

    fresh = [frame for frame in frames if frame["sample_idx"] in boxes]
    objects = {
        index: [box for box in found if box.kind != IGNORE] for index, found in boxes.items()
    }
    annotations = by_image(lift(folder, fresh, metainfo["radar_columns"], objects, labels))
    for frame in fresh:
        index = frame["sample_idx"]
        set_labels(frame, annotations.get(index, []), {n + 1: n for n in range(len(names))})
        frame["ignore_regions"] += [list(box.bbox) for box in boxes[index] if box.kind == IGNORE]
    metainfo["categories"] = {name: number for number, name in enumerate(names)}
    unlabelled = [frame for frame in splits.get(UNLABELLED, []) if frame["sample_idx"] not in boxes]
    new = [frame for frame in splits.pop(UNLABELLED, []) if frame["sample_idx"] in boxes]
    if val or test or new:
        chosen = (
            change_splits(splits, new, val, test) if val or test else extend_splits(splits, new)
        )
        splits = {**{split: [] for split in splits}, **chosen}
    splits[UNLABELLED] = unlabelled

    _save(folder, out, metainfo, splits, given)
    _write_review(out, metainfo, fresh)
    sources = Counter(
        item["range_source"] for frame in fresh for item in frame["cam_instances"][CAMERA]
    )
    return "\n".join(
        [
            f"{len(fresh)} frames, {sources.total()} model-labelled objects, "
            f"{sum(len(frame['ignore_regions']) for frame in fresh)} ignore regions",
            "ranged by "
            + ", ".join(
                f"{key}: {sources[key]}"
                for key in ("lidar", "radar", "stereo", "waterline", "none")
            ),
            ", ".join(f"{split}: {len(part)}" for split, part in splits.items() if part),
            f"Review {out / REVIEW}. After editing {out / LABELS}, run: "
            f"gfpp convert labels {out / LABELS} --out {out}",
        ]
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _refuse_to_overwrite(folder: Path, out: Path) -> None:
    ours = read_text(out / _DIGESTS).split() if (out / _DIGESTS).exists() else []
    if (out / LABELS).exists() and _digest(read_bytes(out / LABELS)) not in ours:
        raise UserError(
            f"{out / LABELS}: has been edited, and is never overwritten. Rename it, or label into "
            "another folder with --out."
        )
    if out.resolve() != folder.resolve() and any(out.glob("infos_*.pkl")) and not ours:
        raise UserError(f"{out}: holds another dataset. Name an empty folder.")


def _save(
    folder: Path,
    out: Path,
    metainfo: Metainfo,
    splits: label_sets.Splits,
    given: Benchmark,
) -> None:
    if out.resolve() != folder.resolve():
        for frame in label_sets.all_frames(splits):
            label_sets.rebase(frame, folder, out)
        if "nuscenes" in metainfo:
            metainfo["nuscenes"]["root"] = relative_path(folder / metainfo["nuscenes"]["root"], out)
    else:
        label_sets.keep_given_labels(out, given)
    text = json.dumps(label_sets.export_labels(metainfo, splits), indent=1, allow_nan=False)
    # Both digests stand while the file is replaced, so that a crash does not look like an edit.
    earlier = [_digest(read_bytes(out / LABELS))] if (out / LABELS).exists() else []
    write_text(out / _DIGESTS, "\n".join([*earlier, _digest(text.encode())]))
    write_text(out / LABELS, text)
    write_infos(out, metainfo, splits)


def _write_review(root: Path, metainfo: Metainfo, frames: list[Frame]) -> None:
    def certainty(frame: Frame) -> float:
        return float(
            np.mean([item["confidence"] for item in frame["cam_instances"][CAMERA]] or [1])
        )

    def picture(frame: Frame) -> page.Picture | None:
        items = [
            f"track {i['track_id']}: {i['range_source']}, {i['confidence']:.2f}"
            for i in frame["cam_instances"][CAMERA]
        ]
        name = Path(frame["images"][CAMERA]["img_path"]).name
        caption = f"Image {frame['sample_idx']} ({frame['sequence']}, {name}). {'; '.join(items)}"
        try:
            return page.picture(draw_frame(root, metainfo, frame), caption)
        except UserError as error:  # The labels are saved, and the others can still be reviewed.
            tqdm.write(f"Not in the review. {error}", sys.stderr)
            return None

    doubtful = sorted(frames, key=certainty)[:_REVIEWED_FRAMES]
    drawn = map_on_all_cores(picture, doubtful, len(doubtful), "review", threads=True)
    pictures = list(filter(None, drawn))
    summary = f"Model-labelled: {len(frames)} frames, the {len(doubtful)} least certain shown."
    page.write_page(
        root / REVIEW,
        "Labels to review",
        summary,
        [page.Section("Least certain first", LEGEND, pictures=pictures)],
    )
