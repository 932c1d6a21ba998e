"""Reading with errors that name the file, and writing that is all or nothing."""

import errno
import io
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any, TextIO

import numpy as np

from gaussianfusion.errors import UserError

_PENDING = ".pending"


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


def append_whole(path: Path, text: str) -> None:
    """Add all of the text to a file. On a full disk, add none of it."""
    content = text.encode()
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        if file.write(content) < len(content):
            file.truncate(size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


def write_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Replace several of a folder's files, all or none. Empty content removes a file.

    One rename commits them. Readers call `finish_writing` first, in case the rest was cut off.
    """
    finish_writing(folder)
    scratch = folder / f"{_PENDING}.part"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        for name, content in contents.items():
            (scratch / name).write_bytes(content)
        scratch.rename(folder / _PENDING)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    finish_writing(folder)


def finish_writing(folder: Path) -> None:
    # Another process may be doing the same, and get to a file first.
    for path in list((folder / _PENDING).glob("*")):
        with suppress(FileNotFoundError):
            if path.stat().st_size:
                path.replace(folder / path.name)
            else:
                (folder / path.name).unlink(missing_ok=True)
                path.unlink()
    if (folder / _PENDING).is_dir():
        with suppress(FileNotFoundError):
            (folder / _PENDING).rmdir()


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: object, indent: int | None = None) -> None:
    write_text(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")


def write_array(path: Path, array: np.ndarray) -> None:
    # Through memory, because NumPy misses a full disk when a small array's buffer is flushed.
    stream = io.BytesIO()
    np.save(stream, array)
    write_bytes(path, stream.getvalue())


def read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path or restore the file.") from None
    if not content:
        raise UserError(f"{path}: the file is empty. Copy or make it again.")
    return content


def read_text(path: Path, errors: str = "strict") -> str:
    """The file's text, which may be empty."""
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path or restore the file.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: the text is not UTF-8. Save it as UTF-8.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path}: not valid JSON ({error}). If the file is cut short, copy it again."
        ) from None


def read_array(path: Path) -> np.ndarray:
    """A `.npy` file of finite points (n, 3 or more), as float32."""
    try:
        points = np.load(io.BytesIO(read_bytes(path))).astype(np.float32)
    except ValueError, EOFError, MemoryError, AttributeError, TypeError, TokenError:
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


def is_checkpoint(name: str | Path) -> bool:
    """Whether what stands where a config may is a checkpoint instead."""
    path = Path(name)
    return path.suffix == ".pth" or (
        path.is_file() and path.suffix not in (".py", ".json", ".yaml", ".yml")
    )
