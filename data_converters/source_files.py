"""A folder's rig, and the files that it names as sources."""

import functools
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from gaussianfusion.converters.recording import find_entry
from gaussianfusion.errors import UserError
from gaussianfusion.files import read_json
from gaussianfusion.pipeline.intake import Intake, at_its_own_pace
from gaussianfusion.radar.spoke_assembly import with_whole_turns
from gaussianfusion.sensors.addresses import connection_for, is_live
from gaussianfusion.sensors.bags import is_bag, open_bag
from gaussianfusion.sensors.captures import read_capture
from gaussianfusion.sensors.readings import Reading, Spokes
from gaussianfusion.sensors.rig import Rig
from gaussianfusion.sensors.video import VIDEO_SUFFIXES
from gaussianfusion.validation import validate

SENSORS = "camera", "radar", "navigation"
_CAPTURE_SUFFIXES = {".pcap", ".pcapng", ".cap"}
_NAVIGATION_STEMS = "poses", "nmea"


@dataclass
class SourceFiles:
    folder: Path
    rig: Rig
    live: dict[str, list[str]] = field(default_factory=dict)  # each sensor's addresses
    packed: dict[str, Path] = field(default_factory=dict)  # a capture or a bag, by sensor
    # By sensor: the name that a plain folder would give its file, and the file.
    plain: dict[str, tuple[str, Path]] = field(default_factory=dict)

    @property
    def has_files(self) -> bool:
        return bool(self.packed or self.plain)

    def refuse_live(self) -> None:
        if self.live:
            raise UserError(
                f"{self.folder}: its {min(self.live)} is live. Record it first, with: "
                f"gfpp run {self.folder} --record DIR"
            )

    def live_intake(self, with_camera: bool) -> Intake:
        """Of every source, but of the camera only if it is wanted."""
        connections = {
            sensor: [connection_for(self.rig, sensor, address) for address in addresses]
            for sensor, addresses in self.live.items()
            if with_camera or sensor != "camera"
        }
        for sensor, path in [*self.packed.items(), *((s, p) for s, (_, p) in self.plain.items())]:
            if is_bag(path) or sensor in self.plain:
                raise UserError(f"{path}: only a capture can be played beside live sensors.")
            print(f"{path}: is played as if it were live, which is for trials.", file=sys.stderr)
            play = functools.partial(self.readings_of, path, [sensor], ExitStack())
            connections[sensor] = [at_its_own_pace(play)]
        if self.rig.radar and ("radar" not in connections or self.rig.radar.layout != "polar"):
            raise UserError(
                f"{self.folder}: beside live sensors, the radar needs a source and the layout "
                "polar. Give them in rig.json, or remove the radar."
            )
        return Intake(self.rig, connections)

    def packed_readings(self, stack: ExitStack) -> list[Iterator[Reading | None]]:
        """One stream for each file, with whole turns in place of spokes."""
        streams = []
        for path in dict.fromkeys(self.packed.values()):
            sensors = [sensor for sensor, own in self.packed.items() if own == path]
            streams.append(self.readings_of(path, sensors, stack))
        return streams

    def readings_of(
        self, path: Path, sensors: Sequence[str], stack: ExitStack
    ) -> Iterator[Reading | None]:
        readings: Iterator[Reading | Spokes]
        if is_bag(path):
            readings = stack.enter_context(open_bag(path)).readings(self.rig, sensors)
        else:
            readings = read_capture(path, "radar" in sensors, "navigation" in sensors)
        return with_whole_turns(readings, self.rig.sweeps_clockwise)


def rig_path(folder: Path, parent: Path) -> Path:
    """The sequence's own, or the one that the sequences of `parent` share."""
    return find_entry(folder, "rig.json") or find_entry(parent, "rig.json") or folder / "rig.json"


def has_sources(folder: Path, parent: Path) -> bool:
    """Whether the rig names a source for this folder, and not only for the folders within it."""
    path = rig_path(folder, parent)
    content = read_json(path) if path.exists() else None
    parts = content.values() if isinstance(content, dict) else ()
    sources = [str(p["source"]) for p in parts if isinstance(p, dict) and p.get("source")]
    if any(os.path.exists(folder / source) for source in sources if not is_live(source)):
        return True
    is_shared = path.parent != folder or any(
        os.path.exists(inner / source) for inner in folder.glob("*/") for source in sources
    )
    return bool(sources) and not is_shared


def _existing(folder: Path, source: str, sensor: str) -> Path:
    path = folder / source
    if not os.path.exists(path):  # `Path.exists` would raise, and show a name that is too long.
        # It may be an address that lacks its scheme, and holds a password.
        shown = "" if set(source) & set("@:=") else f" ({source})"
        raise UserError(
            f"{folder}: {sensor}.source in rig.json{shown} is no file there, and no address such "
            "as udp://HOST:PORT. Correct it."
        )
    return path


def _completed_from_bags(content: Any, folder: Path) -> None:
    """A bag tells the lens, and whether the radar gives points. The rig's own values stand."""
    for sensor, needed in (("camera", "cam2img"), ("radar", "layout")):
        keys = content.get(sensor) if isinstance(content, dict) else None
        source = keys.get("source") if isinstance(keys, dict) else None
        if not keys or needed in keys or not isinstance(source, str) or is_live(source):
            continue
        if is_bag(path := _existing(folder, source, sensor)):
            with open_bag(path) as bag:
                topic = str(keys["topic"]) if keys.get("topic") else None
                if sensor == "camera":
                    content[sensor] = {**bag.lens_keys(topic), **keys}
                else:
                    keys["layout"] = bag.radar_layout(topic)


def _plain_name(sensor: str, path: Path) -> str | None:
    """None for a capture or a bag."""
    suffix = path.suffix.lower()
    if is_bag(path):
        return None
    if sensor == "camera":
        if suffix not in VIDEO_SUFFIXES:
            raise UserError(f"{path}: is no video and no bag. Name one as camera.source.")
        return f"camera{suffix}"
    if sensor == "radar" or _CAPTURE_SUFFIXES & set(map(str.lower, path.suffixes)):
        return None
    return "poses.csv" if suffix in (".csv", ".tsv") else "nmea.log"


def read_sources(folder: Path, parent: Path, with_camera: bool = True) -> SourceFiles:
    """Without `with_camera`, a camera's file is not looked at, and so is not unpacked."""
    path = rig_path(folder, parent)
    content = read_json(path)
    _completed_from_bags(content, folder)
    files = SourceFiles(folder, validate(TypeAdapter(Rig), content, path))
    for sensor in SENSORS:
        part = getattr(files.rig, sensor)
        given = part.source if part else None
        sources = [given] if isinstance(given, str) else list(given or ())
        if sources and all(map(is_live, sources)):
            files.live[sensor] = sources
        elif len(sources) > 1:
            raise UserError(f"{path}: only addresses can be several sources. Name one file.")
        elif sources and (with_camera or sensor != "camera"):
            file = _existing(folder, sources[0], sensor)
            if name := _plain_name(sensor, file):
                files.plain[sensor] = name, file
            else:
                files.packed[sensor] = file
    # A capture of the radar's network often has the navigation too.
    radar = files.packed.get("radar")
    has_own = any(entry.stem.lower() in _NAVIGATION_STEMS for entry in folder.iterdir())
    if radar and not is_bag(radar) and not files.rig.navigation.source and not has_own:
        files.packed["navigation"] = radar
    return files
