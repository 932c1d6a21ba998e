"""Devices on loopback, written from their protocols and without the product's code."""

import contextlib
import json
import shutil
import socket
import struct
import subprocess
import threading
import time
from fractions import Fraction

import av
import numpy as np
from websockets.sync.server import serve

HOST = "127.0.0.1"


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as link:
        link.bind((HOST, 0))
        return link.getsockname()[1]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return result


def navico_packets(polar, metres):
    """A 4G's 64 datagrams for an image (2048, 1024)."""
    nibbles = polar // 17
    cells = nibbles[:, ::2] | nibbles[:, 1::2] << 4
    spokes = [
        struct.pack("<BBH2xHHHH10x", 24, 2, row, 1024, 2 * row, 0x8000, round(metres / 2))
        + cells[row].tobytes()
        for row in range(2048)
    ]
    head = bytes.fromhex("0100000000200002")
    return [head + b"".join(spokes[start : start + 32]) for start in range(0, 2048, 32)]


class Sender:
    """Sends each (Unix time, content) when it is due. While it is stopped they are lost."""

    def __init__(self, schedule):
        self._schedule, self._closing = schedule, threading.Event()
        self._lock, self.is_on = threading.Lock(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self.start()
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._thread.join()
        self.stop()

    def start(self):
        with self._lock:
            self.open()
            self.is_on = True

    def stop(self):
        with self._lock:
            if self.is_on:
                self.close()
            self.is_on = False

    def _run(self):
        for due, content in self._schedule:
            if self._closing.wait(due - time.time()):
                return
            with self._lock:
                if self.is_on:
                    self.send(due, content)


class UdpSender(Sender):
    def __init__(self, schedule, port=None):
        super().__init__(schedule)
        self.port = port or free_port(socket.SOCK_DGRAM)
        self.address = f"udp://{HOST}:{self.port}"

    def open(self):
        self._link = socket.socket(type=socket.SOCK_DGRAM)

    def close(self):
        self._link.close()

    def send(self, due, content):
        self._link.sendto(content, (HOST, self.port))


class TcpSender(Sender):
    def __init__(self, schedule):
        super().__init__(schedule)
        self.port = free_port()
        self.address = f"tcp://{HOST}:{self.port}"

    def open(self):
        self._server, self._clients = socket.create_server((HOST, self.port)), []
        self._server.setblocking(False)

    def close(self):
        for link in (self._server, *self._clients):
            link.close()

    def send(self, due, content):
        with contextlib.suppress(BlockingIOError):
            self._clients.append(self._server.accept()[0])
        for client in self._clients:
            with contextlib.suppress(OSError):
                client.sendall(content)


class RtspSender(Sender):
    """H.264 through MediaMTX, which asks readers for a password. Contents are encoded packets."""

    PASSWORD = "s3cret-word"

    def __init__(self, schedule, size, folder):
        super().__init__(schedule)
        self.port, self._size, self._config = free_port(), size, folder / "mediamtx.yml"
        self.address = f"rtsp://viewer:{self.PASSWORD}@{HOST}:{self.port}/bow"
        users = [
            {"user": "viewer", "pass": self.PASSWORD, "permissions": [dict(action="read")]},
            dict(user="any", permissions=[dict(action="publish")]),
        ]
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
        settings.update(rtspAddress=f"{HOST}:{self.port}", rtspTransports=["tcp"])
        settings.update(logLevel="error", authInternalUsers=users, paths=dict(all_others={}))
        self._config.write_text(json.dumps(settings))

    def _is_listening(self):
        with socket.socket() as link:
            return link.connect_ex((HOST, self.port)) == 0

    def open(self):
        command = [shutil.which("mediamtx"), self._config]
        self._server = subprocess.Popen(command, cwd=self._config.parent)
        wait_for(self._is_listening)
        address, options = f"rtsp://{HOST}:{self.port}/bow", dict(rtsp_transport="tcp")
        self._output = av.open(address, "w", format="rtsp", options=options)
        self._stream, self._first = h264_stream(self._output, self._size), None

    def close(self):
        self._output.close()
        self._server.terminate()
        self._server.wait()

    def send(self, due, content):
        self._first = self._first or due
        packet = av.Packet(content)
        packet.stream, packet.time_base = self._stream, Fraction(1, 90000)
        packet.pts = packet.dts = round(90000 * (due - self._first))
        self._output.mux(packet)


def h264_stream(container, size):
    stream = container.add_stream("libx264", 10)
    stream.width, stream.height = size
    stream.options = dict(preset="ultrafast", tune="zerolatency", g="10", crf="20")
    return stream


def h264_packets(images, size):
    """One for each BGR image."""
    with av.open("unused", "w", format="null") as container:
        stream = h264_stream(container, size)
        for image in images:
            (packet,) = stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24"))
            yield bytes(packet)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, value):
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    return _varint(number << 3) + _varint(value) if value else b""


def signalk_message(spokes):
    """From each spoke's angle, range, milliseconds and cells."""
    latitude = _varint(6 << 3 | 1) + struct.pack("<d", 60)
    return _field(1, 7) + b"".join(
        _field(2, b"".join(map(_field, (1, 3, 4, 5), spoke)) + latitude) for spoke in spokes
    )


@contextlib.contextmanager
def signalk_server(answers, messages):
    """`answers` has the JSON for each path below the radars'. Yields the port."""

    def respond(connection, request):
        if request.headers.get("Authorization") != "Bearer t0ken":
            return connection.respond(401, "")
        path = request.path.removeprefix("/signalk/v2/api/vessels/self/radars")
        return connection.respond(200, json.dumps(answers[path])) if path in answers else None

    def stream(connection):
        for message in messages:
            connection.send(message)
        list(connection)

    with serve(stream, HOST, 0, process_request=respond) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]
        server.shutdown()


def resampled(polar):
    """To a Navico's 2048 spokes of 1024 cells."""
    rows = np.rint(np.arange(2048) * len(polar) / 2048).astype(int) % len(polar)
    return polar[rows][:, ((np.arange(1024) + 0.5) * polar.shape[1] / 1024).astype(int)]
