"""Pictures without a calibration, as frames for learning 2D boxes."""

from pathlib import Path

from tqdm import tqdm

from gaussianfusion.converters.camera_files import shown_image
from gaussianfusion.converters.checks import write_checked
from gaussianfusion.datasets import schema
from gaussianfusion.datasets.infos import UNLABELLED, relative_path
from gaussianfusion.datasets.schema import CAMERA, Frame
from gaussianfusion.errors import UserError
from gaussianfusion.files import list_files
from gaussianfusion.geometry.camera import nominal_pinhole
from gaussianfusion.sensors.images import IMAGE_SUFFIXES, read_exif

# The pictures have no times. They get nominal ones, too far apart for anything to be tracked.
_SECONDS_APART = 60.0


def picture_frame(file: Path, size: tuple[int, int], index: int, name: str, out: Path) -> Frame:
    """A frame of the sequence `name` in the folder `out`. `size` is its width and height."""
    camera = schema.Image(
        img_path=relative_path(file, out),
        cam2img=nominal_pinhole(*size).tolist(),
        width=size[0],
        height=size[1],
    )
    return Frame(
        sample_idx=index,
        sequence=name,
        timestamp=0.0,
        images={CAMERA: camera},
        cam_instances={CAMERA: []},
        ignore_regions=[],
    )


def convert(source: Path, out: Path) -> None:
    """Write unlabelled infos of a folder's pictures, in the order of their names."""
    frames = []
    for index, file in enumerate(tqdm(list_files(source, IMAGE_SUFFIXES), "pictures")):
        if (tag := read_exif(file)) is None:
            raise UserError(f"{file}: not an image. Copy it again, or remove it.")
        size = tag.stored_size[::-1] if tag.quarter_turns % 2 else tag.stored_size
        shown = shown_image(file, out / "upright" / str(index))
        frame = picture_frame(shown, size, index, source.resolve().name, out)
        frame["timestamp"] = index * _SECONDS_APART
        frames.append(frame)
    metainfo = schema.make_metainfo(
        "pictures", ["obstacle"], list("xyz"), schema.POHANG_RADAR_RANGE
    )
    write_checked(out, metainfo, {UNLABELLED: frames})
