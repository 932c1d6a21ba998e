"""What a `source` in the rig names.

An address may hold a password anywhere, so no message ever repeats one, or a part of one.
"""

import functools
import importlib
from collections.abc import Callable, Iterator
from urllib.parse import parse_qs, urlsplit

from gaussianfusion.errors import UserError
from gaussianfusion.sensors import nmea_streams
from gaussianfusion.sensors.camera_stream import read_camera
from gaussianfusion.sensors.navico import listen_to_navico
from gaussianfusion.sensors.nmea import USUAL_BAUD
from gaussianfusion.sensors.readings import Reading, Spokes
from gaussianfusion.sensors.rig import Rig
from gaussianfusion.sensors.signalk_radar import read_signalk_radar
from gaussianfusion.sensors.udp import Endpoint

Connection = Callable[[], Iterator[Reading | Spokes | None]]
"""Connects, and gives readings until the connection ends. None lets its thread stop."""
_FORMS = dict(
    camera="rtsp://HOST/PATH, or /dev/video0",
    radar="navico://, udp://HOST:PORT, or http://HOST:PORT",
    navigation="tcp://HOST:PORT, udp://HOST:PORT, or serial:///dev/ttyUSB0?baud=38400",
)


def is_live(source: str) -> bool:
    return "://" in source or source.startswith("/dev/")


def _endpoint(address: str) -> Endpoint:
    url = urlsplit(address)
    if not url.hostname or not url.port:
        raise ValueError("no host or no port")
    return url.hostname, url.port


def _connection(rig: Rig, sensor: str, address: str) -> Connection:
    """A library that is missing is found here, and not in the source's thread."""
    scheme = address.partition("://")[0].lower() if "://" in address else "device"
    match sensor, scheme:
        case "camera", "rtsp" | "rtsps" | "device":
            importlib.import_module("av")
            return functools.partial(read_camera, address, rig.require_camera())
        case "radar", "navico" if address.lower() == "navico://":
            return functools.partial(listen_to_navico, None)
        case "radar", "udp" | "navico":
            return functools.partial(listen_to_navico, _endpoint(address))
        case "radar", "http" | "https" if urlsplit(address).hostname and "@" not in address:
            importlib.import_module("websockets")
            return functools.partial(read_signalk_radar, address)
        case "navigation", "tcp":
            return functools.partial(nmea_streams.read_tcp, _endpoint(address))
        case "navigation", "udp":
            return functools.partial(nmea_streams.read_udp, _endpoint(address))
        case "navigation", "serial" | "device":
            importlib.import_module("serial")
            url = urlsplit(address)
            (baud,) = parse_qs(url.query).get("baud", [USUAL_BAUD])
            return functools.partial(nmea_streams.read_serial, url.netloc + url.path, int(baud))
    raise ValueError("another scheme")


def connection_for(rig: Rig, sensor: str, address: str) -> Connection:
    try:
        return _connection(rig, sensor, address)
    except ValueError:
        raise UserError(
            f"rig.json: {sensor}.source is not understood. Give {_FORMS[sensor]}."
        ) from None
