"""Finding a frame from the name that a labelling tool gave its image."""

from pathlib import Path, PureWindowsPath

from gaussianfusion.errors import UserError
from gaussianfusion.io.schema import CAMERA, Frame


def image_key(name: str) -> str:
    """What two names of one image share. CVAT calls a video's frames frame_000012."""
    stem = PureWindowsPath(name).stem.lower().removeprefix("frame_")
    return str(int(stem)) if stem.isdecimal() else stem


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

    def sequence_of(self, name: str = "") -> str | None:
        """The one that the user named, or else a folder of the image, or else of the file."""
        places = *PureWindowsPath(name).parts, self.source.stem, *self.source.resolve().parts[::-1]
        return self.sequence or next((part for part in places if part in self.sequences), None)

    def find(self, name: str, sequence: str | None = None) -> Frame | None:
        sequence = sequence or self.sequence_of(name)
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
