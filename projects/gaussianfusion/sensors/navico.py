"""The spokes of Navico radars: Simrad, Lowrance and B&G's BR24, 3G, 4G and HALO.

We only listen. A plotter, or mayara, must keep the radar transmitting.
"""

import math
import socket
from collections.abc import Hashable, Iterator

import numpy as np

from gaussianfusion.sensors.readings import Spokes
from gaussianfusion.sensors.rig import MAX_RADAR_RANGE, MIN_RADAR_RANGE
from gaussianfusion.sensors.udp import Datagram, Endpoint, UdpListener

USUAL_GROUP = "236.6.7.8", 6678
"""Where all but a HALO send their spokes."""
ANNOUNCEMENTS = "236.6.7.5", 6878
_ANNOUNCEMENT_MARK = b"\x01\xb2"
_GROUP_OFFSET, _PORT_OFFSET, _GROUP_END = 88, 92, 94  # of the first range's spokes, in bytes
_MAX_GROUPS = 8
_PACKET_MARK, _PACKET_HEADER_BYTES = b"\x01\x00", 8
_SPOKE_HEADER_BYTES = 24
_SPOKE = np.dtype(
    dict(
        names=["header_bytes", "status", "large_range", "angle", "range", "cells"],
        formats=["u1", "u1", "<u2", "<u2", "<u4", "(512,)u1"],
        offsets=[0, 1, 6, 8, 12, _SPOKE_HEADER_BYTES],
    )
)
_GOOD_STATUSES = 0x02, 0x12, 0x82
_BR24_MARK = 0x0E0D  # in place of the large range; a 3G has that layout too
_BR24_METRES, _RANGE_DIVISOR, _NO_RANGE = 10 / math.sqrt(2), 512, 0xFFFF
_ANGLES_A_TURN, _SPOKES_A_TURN = 4096, 2048
# Each byte holds two cells of 4 bits, the nearer one in its low half. A HALO's Doppler marks are
# the two highest values, so they stay strong echoes.
_CELL_PAIRS = np.array([(17 * (byte & 15), 17 * (byte >> 4)) for byte in range(256)], np.uint8)
_HANDOVER_SECONDS = 3.0  # of silence, after which another radar's spokes are taken


def parse_spokes(packet: bytes, time: float) -> Spokes | None:
    """The sound spokes of a datagram. None if it is another kind of packet, or is damaged."""
    size = len(packet) - _PACKET_HEADER_BYTES
    if not packet.startswith(_PACKET_MARK) or size <= 0 or size % _SPOKE.itemsize:
        return None
    spokes: np.ndarray = np.frombuffer(packet, _SPOKE, offset=_PACKET_HEADER_BYTES)
    small_range = (spokes["range"] & 0xFFFF).astype(float)
    small_range[small_range == _NO_RANGE] = 0
    ranges = np.where(
        spokes["large_range"] == _BR24_MARK,
        (spokes["range"] & 0xFFFFFF) * _BR24_METRES,
        spokes["large_range"] * small_range / _RANGE_DIVISOR,
    )
    sound = (spokes["header_bytes"] == _SPOKE_HEADER_BYTES) & (spokes["angle"] < _ANGLES_A_TURN)
    sound &= np.isin(spokes["status"], _GOOD_STATUSES)
    sound &= (ranges >= MIN_RADAR_RANGE) & (ranges <= MAX_RADAR_RANGE)
    if not sound.any():
        return None
    spokes = spokes[sound]
    bearings = spokes["angle"] // (_ANGLES_A_TURN // _SPOKES_A_TURN) * (360 / _SPOKES_A_TURN)
    cells = _CELL_PAIRS[spokes["cells"]].reshape(len(spokes), -1)
    return Spokes(np.full(len(spokes), time), bearings, ranges[sound], cells, _SPOKES_A_TURN)


class OneRadar:
    """Follows the first stream of spokes that it hears. A boat may have two, or a second range."""

    def __init__(self) -> None:
        self._stream: Hashable = None
        self._heard = -math.inf

    def spokes(self, datagram: Datagram) -> Spokes | None:
        stream = datagram.sender, datagram.destination
        if stream != self._stream and datagram.time - self._heard < _HANDOVER_SECONDS:
            return None
        spokes = parse_spokes(datagram.content, datagram.time)
        if spokes is not None:
            self._stream, self._heard = stream, datagram.time
        return spokes


def announced_group(packet: bytes) -> Endpoint | None:
    """Where a radar that announces itself sends its spokes."""
    if not packet.startswith(_ANNOUNCEMENT_MARK) or len(packet) < _GROUP_END:
        return None
    port = int.from_bytes(packet[_PORT_OFFSET:_GROUP_END], "big")
    is_multicast = 224 <= packet[_GROUP_OFFSET] < 240
    if not port or not is_multicast:
        return None
    return socket.inet_ntoa(packet[_GROUP_OFFSET:_PORT_OFFSET]), port


def listen_to_navico(endpoint: Endpoint | None) -> Iterator[Spokes | None]:
    """Spokes, and None while there are none. Without an endpoint the radar is looked for."""
    radar = OneRadar()
    with UdpListener([endpoint] if endpoint else [USUAL_GROUP, ANNOUNCEMENTS]) as listener:
        for datagram in listener:
            if datagram is None:
                yield None
            elif datagram.destination != ANNOUNCEMENTS:
                yield radar.spokes(datagram)
            elif (group := announced_group(datagram.content)) and len(listener) < _MAX_GROUPS:
                listener.add(group)
