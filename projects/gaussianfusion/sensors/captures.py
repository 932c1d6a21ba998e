"""Navico spokes and NMEA from a network capture, as Wireshark or tcpdump saves it."""

import gzip
import socket
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from gaussianfusion.errors import UserError
from gaussianfusion.sensors.navico import OneRadar
from gaussianfusion.sensors.nmea_streams import LineSplitter
from gaussianfusion.sensors.readings import NmeaLine, Spokes
from gaussianfusion.sensors.udp import Datagram

_GZIP_MARK = b"\x1f\x8b"
_UDP_HEADER_BYTES = 8
_FRAGMENT_SECONDS = 1.0  # after which a datagram's missing fragments are given up
_MAX_UNFINISHED = 64  # datagrams
_NMEA_STARTS = b"$", b"!", b"\\", b"UdPbC"  # The last is the mark of IEC 61162-450.


class _Reassembly:
    """Joins IP fragments. A datagram of spokes comes as twelve."""

    def __init__(self) -> None:
        self._unfinished: dict[tuple, tuple[float, dict[int, tuple[bytes, bool]]]] = {}

    def whole(self, packet: Any, payload: bytes, time: float) -> bytes | None:
        if not packet.offset and not packet.mf:
            return payload
        key = packet.src, packet.dst, packet.id
        began, pieces = self._unfinished.pop(key, (time, {}))
        if time - began > _FRAGMENT_SECONDS:  # Its number has come round again.
            began, pieces = time, {}
        pieces[8 * packet.offset] = payload, bool(packet.mf)
        content = b""
        while len(content) in pieces and payload:
            payload, has_more = pieces[len(content)]
            content += payload
            if not has_more:
                return content
        self._unfinished[key] = began, pieces
        if len(self._unfinished) > _MAX_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        return None


def _ip_packets(path: Path) -> Iterator[tuple[float, Any]]:
    import dpkt

    link_layers = {
        dpkt.pcap.DLT_NULL: dpkt.loopback.Loopback,
        dpkt.pcap.DLT_EN10MB: dpkt.ethernet.Ethernet,
        dpkt.pcap.DLT_LINUX_SLL: dpkt.sll.SLL,
        dpkt.pcap.DLT_LINUX_SLL2: dpkt.sll2.SLL2,
    }
    damage = dpkt.Error, ValueError, EOFError, gzip.BadGzipFile, zlib.error
    with path.open("rb") as stored:
        # Extensions mislead.
        file = gzip.open(stored) if stored.peek().startswith(_GZIP_MARK) else stored  # noqa: SIM115
        try:
            reader = dpkt.pcap.UniversalReader(file)
            link_layer = link_layers[reader.datalink()]
        except (*damage, KeyError):
            raise UserError(
                f"{path}: not a pcap or pcapng capture of Ethernet. Capture it again."
            ) from None
        try:
            for time, frame in tqdm(reader, path.name, unit="packet", delay=1):
                try:
                    packet = link_layer(frame).data
                except dpkt.Error, IndexError:
                    continue
                if isinstance(packet, dpkt.ip.IP):
                    yield float(time), packet
        except damage:
            print(f"{path}: is cut short. What comes before the cut is used.", file=sys.stderr)


def read_datagrams(path: Path) -> Iterator[Datagram]:
    """Every whole UDP datagram, at the Unix time of its last fragment."""
    reassembly = _Reassembly()
    for time, packet in _ip_packets(path):
        if packet.p != socket.IPPROTO_UDP:
            continue
        if content := reassembly.whole(packet, bytes(packet.data), time):
            destination = socket.inet_ntoa(packet.dst), int.from_bytes(content[2:4], "big")
            sender = socket.inet_ntoa(packet.src)
            yield Datagram(time, sender, destination, content[_UDP_HEADER_BYTES:])


def read_capture(path: Path, radar: bool, navigation: bool) -> Iterator[Spokes | NmeaLine]:
    """Of the sensors that are wanted, on the clock of the computer that captured them."""
    one_radar = OneRadar()
    splitters: dict[str, LineSplitter] = defaultdict(LineSplitter)
    for datagram in read_datagrams(path):
        if radar and (spokes := one_radar.spokes(datagram)):
            yield spokes
        elif navigation and (
            datagram.content.startswith(_NMEA_STARTS)
            or (datagram.sender in splitters and datagram.content.isascii())
        ):
            yield from splitters[datagram.sender](datagram.content, datagram.time)
