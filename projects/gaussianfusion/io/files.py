"""Reading with errors that name the file, and writing that is all or nothing."""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeVar

import cv2
import numpy as np
from pydantic import TypeAdapter, ValidationError

from gaussianfusion.errors import UserError

T = TypeVar("T")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_text(path: Path) -> Iterator[TextIO]:
    """A text file to stream into. Line ends are written as they are given."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: object, indent: int | None = None) -> None:
    write_text(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")


def write_array(path: Path, array: np.ndarray) -> None:
    with atomic_path(path) as scratch:
        np.save(scratch, array)


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a BGR or grey image in the format of the path's suffix."""
    write_bytes(path, cv2.imencode(path.suffix, image)[1].tobytes())


def read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path or restore the file.") from None
    if not content:
        raise UserError(f"{path}: the file is empty. Copy or make it again.")
    return content


def read_text(path: Path) -> str:
    """The file's text, which may be empty."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path or restore the file.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: the text is not UTF-8. Save it as UTF-8.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except ValueError as error:
        raise UserError(
            f"{path}: not valid JSON ({error}). If the file is cut short, copy it again."
        ) from None


def read_image(path: Path, grey: bool = False) -> np.ndarray:
    """An 8-bit BGR (H, W, 3) or grey (H, W) image."""
    # A calibration describes the stored pixels, so an EXIF rotation must not be applied.
    flags = (cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR) | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(read_bytes(path), np.uint8), flags)
    if image is None:
        raise UserError(f"{path}: not an image, or cut short. Copy it again.")
    return image


def read_array(path: Path) -> np.ndarray:
    """A `.npy` file of finite points (n, 3 or more), as float32."""
    try:
        points = np.load(io.BytesIO(read_bytes(path))).astype(np.float32)
    except (ValueError, EOFError):
        raise UserError(f"{path}: not a whole array of numbers. Make or copy it again.") from None
    if points.ndim != 2 or points.shape[1] < 3 or not np.isfinite(points).all():
        raise UserError(
            f"{path}: has the shape {points.shape} or a NaN. Save finite rows that start "
            "with x y z."
        )
    return points


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The folder's files with these suffixes in any case, sorted, without hidden ones."""
    return sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in suffixes)


def validate(
    schema: TypeAdapter[T],
    content: object,
    path: Path,
    describe: Callable[[tuple], str] = lambda location: "",
) -> T:
    """Check the content of `path`. `describe` adds words, such as a frame, to a fault's place."""
    try:
        return schema.validate_python(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in fault["loc"])
        found = "" if isinstance(fault["input"], dict | list) else f", found {fault['input']!r:.40}"
        more = f" and the {error.error_count() - 1} other faults" if error.error_count() > 1 else ""
        raise UserError(
            f"{path}: {place.lstrip('.') or 'top level'}{describe(fault['loc'])}: "
            f"{fault['msg'].removeprefix('Value error, ')}{found}. Correct that{more}."
        ) from None
