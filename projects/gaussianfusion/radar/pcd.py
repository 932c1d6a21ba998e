"""nuScenes' 18-field radar `.pcd`, in which the thesis stores its points."""

import io
from pathlib import Path

import numpy as np

from gaussianfusion.errors import UserError
from gaussianfusion.io.files import read_bytes, write_bytes
from gaussianfusion.radar.extraction import Echoes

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
    names = RECORD.names or ()
    header = [
        "# .PCD v0.7 - Point Cloud Data file format",
        "VERSION 0.7",
        "FIELDS " + " ".join(names),
        "SIZE " + " ".join(str(RECORD[name].itemsize) for name in names),
        "TYPE " + " ".join(RECORD[name].kind.upper() for name in names),
        "COUNT" + " 1" * len(names),
        f"WIDTH {len(records)}",
        "HEIGHT 1",
        "VIEWPOINT 0 0 0 1 0 0 0",
        f"POINTS {len(records)}",
        "DATA binary\n",
    ]
    # It also needs a spare byte after the last record.
    write_bytes(path, "\n".join(header).encode() + records.tobytes() + b"\n")


def read_pcd(path: Path) -> np.ndarray:
    """A binary or ASCII point cloud as a structured array (n,), without NaN points."""
    stream, header = io.BytesIO(read_bytes(path)), {}
    try:
        for line in stream:
            key, *values = line.decode().split() or ["#"]
            header[key] = values
            if key == "DATA":
                break
        types = [f"<{kind.lower()}{size}" for kind, size in zip(header["TYPE"], header["SIZE"])]
        record, count = np.dtype(list(zip(header["FIELDS"], types))), int(header["POINTS"][0])
        if header["DATA"] not in (["ascii"], ["binary"]) or set(header.get("COUNT", "1")) != {"1"}:
            raise ValueError("compressed, or with fields of several values")
        if header["DATA"] == ["binary"]:
            points = np.frombuffer(stream.read(), record, count)
        else:
            points = np.loadtxt(stream, record, ndmin=1).reshape(count)
        return points[np.isfinite([points[axis] for axis in "xyz"]).all(0)]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(
            f"{path}: not a whole point cloud with x, y and z ({error}). "
            "Save it again as a binary or ASCII .pcd."
        ) from None
