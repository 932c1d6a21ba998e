"""Any radar behind the Signal K Radar API 3.4, as mayara serves it. We never send it a command."""

import functools
import json
import urllib.request
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from gaussianfusion.errors import UserError
from gaussianfusion.sensors.clocks import SensorClock, local_time
from gaussianfusion.sensors.readings import Spokes
from gaussianfusion.sensors.rig import MAX_RADAR_RANGE, MIN_RADAR_RANGE
from gaussianfusion.sensors.udp import POLL_SECONDS

_RADARS_PATH = "/signalk/v2/api/vessels/self/radars"
_TRANSMITTING = 2  # the value of the control `power`
_POWER_SECONDS = 1.0  # between two looks at it, since some radars send spokes on standby
_REQUEST_SECONDS = 3.0
_MAX_LAG = 2.0  # seconds, after which connecting again drops what waits in the network
_DEAD_SECONDS = 10.0
_MAX_MESSAGE_BYTES = 1 << 24
_PAINTED_CELLS = 2  # at a spoke's end, which mayara lights when it plays a recording
_DOPPLER_KINDS = "dopplerApproaching", "dopplerReceding"


class _Pixel(BaseModel):
    type: str = ""


class _Legend(BaseModel):
    pixels: list[_Pixel] = Field(min_length=2)

    def levels(self) -> np.ndarray:
        """Our level (256,) for each byte. Trails, rain and drawn borders are no echo."""
        kinds = np.array([pixel.type for pixel in self.pixels[:256]])
        levels = np.zeros(256, np.uint8)
        strengths = np.flatnonzero(kinds == "normal")
        levels[strengths] = np.linspace(0, 255, len(strengths)).round()
        levels[np.flatnonzero(np.isin(kinds, _DOPPLER_KINDS))] = 255
        return levels


class _Capabilities(BaseModel):
    spokesPerRevolution: int = Field(gt=0, le=16384)
    maxSpokeLength: int = Field(gt=_PAINTED_CELLS, le=4096)
    legend: _Legend


class _Listed(BaseModel):
    spokeDataUrl: str | None = None


class _Listing(BaseModel):
    radars: dict[str, _Listed]


class _Power(BaseModel):
    value: float


@functools.cache
def _message_class() -> Any:
    """Of the API's protobuf message, with only the fields that we read."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kind = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="radar.proto", syntax="proto3")
    spoke = file.message_type.add(name="Spoke")
    spoke.field.add(name="angle", number=1, type=kind.TYPE_UINT32)
    spoke.field.add(name="range", number=3, type=kind.TYPE_UINT32)
    spoke.field.add(name="time", number=4, type=kind.TYPE_UINT64)
    spoke.field.add(name="data", number=5, type=kind.TYPE_BYTES)
    file.message_type.add(name="Message").field.add(
        name="spokes", number=2, label=kind.LABEL_REPEATED, type_name="Spoke"
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Message"))


class _Server:
    def __init__(self, address: str) -> None:
        self.url = urlsplit(address)
        query = {key: values[0] for key, values in parse_qs(self.url.query).items()}
        self.wanted = query.get("radar")
        self.headers = dict(Authorization=f"Bearer {query['token']}") if "token" in query else {}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path: str, form: type[BaseModel]) -> Any:
        request = urllib.request.Request(f"{self.url.scheme}://{self.url.netloc}{path}")
        for name, value in self.headers.items():
            request.add_unredirected_header(name, value)
        try:
            with self._opener.open(request, timeout=_REQUEST_SECONDS) as answer:
                return TypeAdapter(form).validate_json(answer.read(_MAX_MESSAGE_BYTES))
        except urllib.error.HTTPError as error:
            raise UserError(
                f"The server answers {error.code}. Check the port, and any token."
            ) from None
        except urllib.error.URLError as error:
            raise error.reason if isinstance(error.reason, OSError) else error from None
        except ValidationError:
            raise UserError("The server's answer is not of Radar API 3.4. Update it.") from None

    def radar(self) -> tuple[str, str]:
        """The path of the radar, and the address of its spokes."""
        radars = self.get(_RADARS_PATH, _Listing).radars
        if not radars:
            raise UserError("The server has found no radar. Switch the radar on.")
        name = self.wanted or min(radars)
        if name not in radars:
            known = json.dumps(sorted(radars))
            raise UserError(f"The server has no radar of that name. Choose among {known:.200}.")
        path = f"{_RADARS_PATH}/{quote(name, safe='')}"
        stated = urlsplit(radars[name].spokeDataUrl or f"{path}/spokes")
        # The server may call itself localhost, and we contact only the host that the user named.
        host = self.url.netloc
        if stated.port:
            host = f"{host.removesuffix(f':{self.url.port}')}:{stated.port}"
        scheme = stated.scheme or self.url.scheme
        return path, stated._replace(scheme=scheme.replace("http", "ws"), netloc=host).geturl()


def _parse(content: bytes, radar: _Capabilities, levels: np.ndarray) -> Spokes | None:
    """With times on the server's clock, which are 0 if it gives none."""
    from google.protobuf.message import DecodeError

    try:
        message = _message_class().FromString(content)
    except DecodeError:
        return None
    spokes = [
        spoke
        for spoke in message.spokes
        if spoke.angle < radar.spokesPerRevolution
        and len(spoke.data) > _PAINTED_CELLS
        and MIN_RADAR_RANGE <= spoke.range <= MAX_RADAR_RANGE
    ]
    if not spokes:
        return None
    cells = np.zeros((len(spokes), radar.maxSpokeLength), np.uint8)
    middles = (np.arange(radar.maxSpokeLength) + 0.5) / radar.maxSpokeLength
    for row, spoke in zip(cells, spokes):
        given = levels[np.frombuffer(spoke.data, np.uint8)]
        given[-_PAINTED_CELLS:] = 0
        row[:] = given[(middles * len(given)).astype(int)]
    milliseconds, angles, ranges = np.array([(s.time, s.angle, s.range) for s in spokes], float).T
    bearings = angles * (360 / radar.spokesPerRevolution)
    return Spokes(milliseconds / 1000, bearings, ranges, cells, radar.spokesPerRevolution)


def read_signalk_radar(address: str) -> Iterator[Spokes | None]:
    """Spokes at their local times, and None while there are none."""
    from websockets.sync.client import connect

    server, clock = _Server(address), SensorClock()
    path, stream = server.radar()
    radar = server.get(f"{path}/capabilities", _Capabilities)
    levels, asked, heard = radar.legend.levels(), -np.inf, local_time()
    with connect(
        stream,
        additional_headers=server.headers,
        proxy=None,
        max_size=_MAX_MESSAGE_BYTES,
        open_timeout=_REQUEST_SECONDS,
        close_timeout=POLL_SECONDS,
    ) as link:
        while local_time() - heard < _DEAD_SECONDS:
            if local_time() - asked > _POWER_SECONDS:
                if server.get(f"{path}/controls/power", _Power).value != _TRANSMITTING:
                    raise UserError("The radar is not transmitting. Set it to transmit.")
                asked = local_time()
            try:
                content = link.recv(POLL_SECONDS)
            except TimeoutError:
                content = ""
            spokes = _parse(content, radar, levels) if isinstance(content, bytes) else None
            if spokes is not None:
                heard = local_time()
                newest = clock.local(spokes.time or heard, heard)
                if heard - newest > _MAX_LAG:
                    raise UserError("The spokes come late. Check the network.")
                spokes = spokes._replace(times=spokes.times + (newest - spokes.time))
            yield spokes
