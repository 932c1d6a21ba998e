"""nuScenes' 18-field radar `.pcd`, in which the thesis stores its points."""

import io
from pathlib import Path

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.files import read_bytes, write_bytes
from gaussianfusion.radar.extraction import Echoes

_MAX_FIELD_VALUES = 1024
_FLAGS = "is_quality_valid ambig_state x_rms y_rms invalid_state pdh0 vx_rms vy_rms"
RECORD = np.dtype(
    [
        *((name, "<f4") for name in "xyz"),
        ("dyn_prop", "i1"),
        ("id", "<i2"),
        *((name, "<f4") for name in ("rcs", "vx", "vy", "vx_comp", "vy_comp")),
        *((name, "i1") for name in _FLAGS.split()),
    ]
)


def write_pcd(path: Path, echoes: Echoes) -> None:
    """Points are forward, port, up. `rcs` is a stand-in from blob area and intensity, in dB."""
    records = np.zeros(max(1, len(echoes.ranges)), RECORD)
    if len(echoes.ranges):
        records["x"], records["y"], records["z"] = echoes.points().T
        area = np.maximum(echoes.widths * echoes.depths * np.pi / 4, 1)
        records["rcs"] = 10 * np.log10(area * np.maximum(echoes.intensities, 1 / 255))
        records["id"] = echoes.blobs % 32768
    else:
        records["x"] = np.nan  # the devkit's mark of an empty cloud
    # The devkit's default filter keeps only "unambiguous" points.
    records["is_quality_valid"], records["ambig_state"] = 1, 3
    write_bytes(path, pcd_bytes(records))


def pcd_bytes(records: np.ndarray) -> bytes:
    """The file for points (n,) with named, packed, little-endian fields."""
    layout = records.dtype
    names = layout.names or ()
    header = [
        "# .PCD v0.7 - Point Cloud Data file format",
        "VERSION 0.7",
        "FIELDS " + " ".join(names),
        "SIZE " + " ".join(str(layout[name].itemsize) for name in names),
        "TYPE " + " ".join(layout[name].kind.upper() for name in names),
        "COUNT" + " 1" * len(names),
        f"WIDTH {len(records)}",
        "HEIGHT 1",
        "VIEWPOINT 0 0 0 1 0 0 0",
        f"POINTS {len(records)}",
        "DATA binary\n",
    ]
    # The nuScenes devkit needs a spare byte after the last record.
    return "\n".join(header).encode() + records.tobytes() + b"\n"


def _record_type(header: dict[str, list[str]]) -> np.dtype:
    names = header["FIELDS"]
    counts = map(int, header.get("COUNT", ["1"] * len(names)))
    fields: list[tuple] = []
    for name, kind, size, count in zip(names, header["TYPE"], header["SIZE"], counts, strict=True):
        if not 0 < count <= _MAX_FIELD_VALUES or kind.upper() not in ("F", "I", "U"):
            raise ValueError(f"a field has {count} values of the type {kind}")
        if name == "_" and header["DATA"] == ["ascii"]:  # PCL pads only binary records.
            continue
        name = f"_{len(fields)}" if name == "_" or count > 1 else name.lower()
        fields.append((name, f"<{kind.lower()}{int(size)}", (count,) if count > 1 else ()))
    return np.dtype(fields)


def read_pcd(path: Path) -> np.ndarray:
    """A binary or ASCII point cloud as a structured array (n,), without NaN points."""
    stream, header = io.BytesIO(read_bytes(path)), {}
    try:
        for line in stream:
            key, *values = line.decode().split() or ["#"]
            header[key] = values
            if key == "DATA":
                break
        record, count = _record_type(header), int(header["POINTS"][0])
        if header["DATA"] == ["binary"]:
            points = np.frombuffer(stream.read(), record, count)
        elif header["DATA"] != ["ascii"]:
            raise ValueError("it is compressed")
        elif count:
            points = np.loadtxt(stream, record, ndmin=1).reshape(count)
        else:
            points = np.zeros(0, record)
        return points[np.isfinite([points[axis] for axis in "xyz"]).all(0)]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(
            f"{path}: not a whole point cloud with x, y and z ({error}). "
            "Save it again as a binary or ASCII .pcd."
        ) from None
