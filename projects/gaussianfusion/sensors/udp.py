"""Listening for UDP datagrams, at an address or in a multicast group. Nothing is ever sent."""

import contextlib
import ipaddress
import select
import socket
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gaussianfusion.sensors.clocks import local_time

Endpoint = tuple[str, int]
POLL_SECONDS = 0.2
"""For which a source waits before it lets its thread look whether to stop."""
_MAX_DATAGRAM_BYTES = 65535
_BUFFER_BYTES = 1 << 22  # which is some seconds of a radar, where the system allows as much
_REJOIN_SECONDS = 2.0


class Datagram(NamedTuple):
    time: float  # of its arrival
    sender: str
    destination: Endpoint
    content: bytes


class UdpListener:
    """Iterating gives datagrams without end, and None while none come."""

    def __init__(self, endpoints: Iterable[Endpoint]) -> None:
        self._wanted = endpoints
        self._links: dict[socket.socket, Endpoint] = {}

    def __enter__(self) -> UdpListener:
        for endpoint in self._wanted:
            self.add(endpoint)
        return self

    def __exit__(self, *error: object) -> None:
        for link in self._links:
            link.close()

    def __len__(self) -> int:
        return len(self._links)

    def add(self, endpoint: Endpoint) -> None:
        if endpoint in self._links.values():
            return
        link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._links[link] = endpoint
        # A plotter on this computer may listen to the same broadcast.
        link.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        link.bind(endpoint)
        _join_group(link)

    def __iter__(self) -> Iterator[Datagram | None]:
        joined = local_time()
        while True:
            ready, _, _ = select.select(list(self._links), [], [], POLL_SECONDS)
            for link in ready:
                content, (sender, _) = link.recvfrom(_MAX_DATAGRAM_BYTES)
                yield Datagram(local_time(), sender, self._links[link], content)
            if ready:
                continue
            if local_time() - joined > _REJOIN_SECONDS:  # A cable may have been plugged in since.
                joined = local_time()
                for link in self._links:
                    _join_group(link)
            yield None


def _join_group(link: socket.socket) -> None:
    """On every interface, because a radar's network is seldom the default one."""
    group = ipaddress.IPv4Address(link.getsockname()[0])
    if not group.is_multicast:
        return
    for index, _ in socket.if_nameindex():
        request = struct.pack("4s4si", group.packed, bytes(4), index)
        with contextlib.suppress(OSError):  # It has joined already, or cannot do multicast.
            link.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
