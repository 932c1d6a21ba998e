"""The kinds of value that users give us, and messages for those that are wrong."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter, ValidationError

from gaussianfusion.errors import UserError


def _check_intrinsics(matrix: list[list[float]]) -> list[list[float]]:
    if min(matrix[0][0], matrix[1][1]) <= 0 or matrix[2] != [0, 0, 1]:
        raise ValueError("should be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0")
    return matrix


def _check_pose(matrix: list[list[float]]) -> list[list[float]]:
    rotation = np.array(matrix)[:3, :3]
    orthonormal = np.abs(rotation @ rotation.T - np.eye(3)).max() < 0.01
    if not orthonormal or np.linalg.det(rotation) < 0 or matrix[3] != [0, 0, 0, 1]:
        raise ValueError("should be a rotation and a translation, with the last row 0 0 0 1")
    return matrix


def _check_quaternion(values: list[float]) -> list[float]:
    if abs(math.hypot(*values) - 1) > 0.01:
        raise ValueError(f"a quaternion should have length 1, not {math.hypot(*values):.3g}")
    return values


def _check_distortion(values: list[float]) -> list[float]:
    if len(values) in (12, 14) and not any(values[8:]):  # as OpenCV pads the rational model's
        return values[:8]
    if len(values) not in (4, 5, 8):
        raise ValueError("should be 4, 5 or 8 numbers; thin prism and tilt terms are not supported")
    return values


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Vector2 = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]
Vector3 = Annotated[list[FiniteFloat], Field(min_length=3, max_length=3)]
Vector4 = Annotated[list[FiniteFloat], Field(min_length=4, max_length=4)]
Size3 = Annotated[list[Positive], Field(min_length=3, max_length=3)]
Quaternion = Annotated[Vector4, AfterValidator(_check_quaternion)]
Distortion = Annotated[list[FiniteFloat], AfterValidator(_check_distortion)]
Pixels = Annotated[int, Field(gt=0, le=16384)]
Intrinsics = Annotated[
    list[Vector3], Field(min_length=3, max_length=3), AfterValidator(_check_intrinsics)
]
Pose = Annotated[list[Vector4], Field(min_length=4, max_length=4), AfterValidator(_check_pose)]


def validate[T](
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
        found = f", found {fault['input']!r:.40}"
        # An address, or the value of a key that we do not know, may be a password.
        may_be_secret = "://" in repr(fault["input"]) or fault["type"] == "extra_forbidden"
        if isinstance(fault["input"], dict | list) or may_be_secret:
            found = ""
        more = f" and the {error.error_count() - 1} other faults" if error.error_count() > 1 else ""
        raise UserError(
            f"{path}: {place.lstrip('.') or 'top level'}{describe(fault['loc'])}: "
            f"{fault['msg'].removeprefix('Value error, ')}{found}. Correct that{more}."
        ) from None
