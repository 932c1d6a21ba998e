"""One raw sequence of either layout, for the commands that need no conversion."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gaussianfusion.converters import folder, pohang
from gaussianfusion.converters.recording import Options, find_entry
from gaussianfusion.converters.source_files import SourceFiles, read_sources
from gaussianfusion.converters.unpacking import unpack
from gaussianfusion.datasets.recorder import check_is_new
from gaussianfusion.datasets.recordings import Recording, no_overlap
from gaussianfusion.errors import UserError
from gaussianfusion.sensors.ais import own_mmsis, read_ais_table

_SLACK, _AIS_SLACK = 5.0, 600.0  # seconds by which two sensors may miss each other


def _is_pohang(source: Path) -> bool:
    return bool(find_entry(source, "calibration", "calibration.zip"))


def is_plain_pohang(source: Path) -> bool:
    """Whether it is one of Pohang's sequences, with no rig.json of its own."""
    return _is_pohang(source) and not find_entry(source, "rig.json")


def is_raw(source: Path) -> bool:
    """Whether it is a sequence with its rig, and not a converted folder."""
    has_rig = find_entry(source, "rig.json") or find_entry(source.resolve().parent, "rig.json")
    return not any(source.glob("infos_*.pkl")) and (bool(has_rig) or _is_pohang(source))


def _check_clocks(recording: Recording) -> None:
    navigation = recording.navigation
    sensors = dict(
        camera=recording.camera.times,
        radar=np.sort([turn.sweep.end for turn in recording.turns]),
        navigation=navigation.fix_times if navigation else np.zeros(0),
        AIS=np.array([report.received for report in recording.ais()]),
    )
    used = [(name, times) for name, times in sensors.items() if len(times)]
    for name, times in used[1:]:
        first, own = used[0]
        slack = _AIS_SLACK if name == "AIS" else _SLACK
        if times[0] > own[-1] + slack or times[-1] < own[0] - slack:
            raise no_overlap(recording.name, first, own, name, times)


def sequence_folder(source: Path) -> Path:
    folder = source.parent if source.name.lower() == "rig.json" else source
    if not folder.is_dir() or not is_raw(folder):
        inside = [path.name for path in sorted(folder.glob("[!.]*/")) if is_raw(path)]
        remedy = f"Name one, such as {folder / inside[0]}" if inside else "See docs/own-rig.md"
        raise UserError(f"{folder}: is not a sequence with a rig.json, nor Pohang's. {remedy}.")
    return folder


def sources_of(source: Path, with_camera: bool) -> SourceFiles | None:
    """None for one of Pohang's sequences."""
    source = sequence_folder(source)
    if is_plain_pohang(source):
        return None
    return read_sources(source, source.resolve().parent, with_camera)


@contextmanager
def plain_folder(source: Path, with_camera: bool, keep: Path | None = None) -> Iterator[Path]:
    """The sequence as `read_raw` takes it. Captures and bags are unpacked for as long as it lasts.

    With `keep`, they are unpacked into that folder, and stay.
    """
    source, files = sequence_folder(source), sources_of(source, with_camera or bool(keep))
    if files:
        files.refuse_live()
    if keep and not (files and files.has_files):
        raise UserError(f"{source}: is a recording already. Leave --record out, or copy it.")
    if not files or not files.has_files:
        yield source
    elif keep:
        check_is_new(keep)
        keep.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=keep.parent) as scratch:
            unpack(files, Path(scratch, "linked"))
            shutil.copytree(Path(scratch, "linked"), Path(scratch, "whole"))
            Path(scratch, "whole").replace(keep)
        yield keep
    else:
        with TemporaryDirectory() as scratch:
            unpack(files, Path(scratch, source.resolve().name))
            yield Path(scratch, source.resolve().name)


def read_raw(
    source: Path, with_camera: bool, with_ais: bool = True, yaw: float = 0.0, delay: float = 0.0
) -> Recording:
    """`yaw` and `delay` are added to those of the rig's radar."""
    source = sequence_folder(source)
    options = Options(radar_yaw=yaw, radar_delay=delay)
    if is_plain_pohang(source):
        recording = pohang.read_for_run(source, options)
    else:
        recording = folder.read_for_run(source, options, with_camera)
    table = folder.table_path(source, "ais")
    if not with_ais:
        recording.ais = tuple
    elif table.exists():
        reports = read_ais_table(table)
        if recording.navigation and (own := own_mmsis(reports, recording.navigation)):
            reports = [report for report in reports if report.mmsi not in own]
            recording.notes.append(f"the MMSI {min(own)} is taken for the own ship's, and left out")
        recording.ais = lambda: reports
    _check_clocks(recording)
    for note in recording.notes:
        print(f"{recording.name}: {note}", file=sys.stderr)
    return recording
