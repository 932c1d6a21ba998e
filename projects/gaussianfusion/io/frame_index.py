"""Finding a frame from the name that a labelling tool gave its image."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from gaussianfusion.errors import UserError
from gaussianfusion.io.schema import CAMERA, Frame


def image_key(name: str) -> str:
    """What two names of one image share. CVAT calls a video's frames frame_000012."""
    stem = PureWindowsPath(name).stem.lower().removeprefix("frame_")
    return str(int(stem)) if stem.isdecimal() else stem


def owners(images: Sequence[Mapping], sequences: Container[str]) -> list[str | None]:
    """Whose each image is, by its `sequence` or else by a folder in its `file_name`.

    None where the source does not say. In a source that is sorted into folders by sequence, an
    image in no known one belongs to a sequence that is not here, and gets "".
    """
    folders = [
        next((part for part in PureWindowsPath(name).parts if part in sequences), None)
        for name in (image.get("file_name", "") for image in images)
    ]
    unnamed = "" if any(folders) else None
    return [image.get("sequence") or folder or unnamed for image, folder in zip(images, folders)]


class FrameIndex:
    """Frames by their image's stem, and by sequence, since each sequence has an image 000001.

    `source` is the file that the names come from, for messages.
    """

    def __init__(self, frames: list[Frame], source: Path, sequence: str | None = None) -> None:
        self.source, self.sequence = source, sequence
        self.sequences = {frame["sequence"] for frame in frames}
        if sequence is not None and sequence not in self.sequences:
            raise UserError(f"No sequence {sequence!r}. Choose among {sorted(self.sequences)}.")
        self.frames: dict[str, list[Frame]] = {}
        for frame in frames:
            self.frames.setdefault(image_key(frame["images"][CAMERA]["img_path"]), []).append(frame)
        places = self.source.stem, *self.source.resolve().parts[::-1]
        # For images that name none: the one that the user named, or else the source's path does.
        self.usual = sequence or next((part for part in places if part in self.sequences), None)

    def find_all(self, images: Sequence[Mapping]) -> list[Frame | None]:
        """The frames of all of a source's images, each a `file_name` and perhaps a `sequence`."""
        return [
            self._find(image.get("file_name", ""), self.usual if owner is None else owner)
            for image, owner in zip(images, owners(images, self.sequences))
        ]

    def _find(self, name: str, sequence: str | None) -> Frame | None:
        if self.sequence not in (None, sequence):
            return None
        found = [
            f for f in self.frames.get(image_key(name), []) if sequence in (None, f["sequence"])
        ]
        if len(found) > 1:
            raise UserError(
                f"{self.source}: {name} could be of {found[0]['sequence']} or of "
                f"{found[1]['sequence']}. Keep the boxes in a folder named after their sequence, "
                "or give --sequence."
            )
        return found[0] if found else None
