"""Real captures of Navico radars."""

import gzip
import io
import itertools
import json
import re
import socket

import dpkt
import numpy as np
import pytest

from gaussianfusion.converters.raw import read_raw
from gaussianfusion.radar.deskew import place_turn
from gaussianfusion.radar.spoke_assembly import with_whole_turns
from gaussianfusion.radar.swept_turns import read_swept_turn
from gaussianfusion.sensors.captures import read_capture, read_datagrams
from gaussianfusion.sensors.navico import listen_to_navico
from mock_sensors import HOST, free_port
from track_scores import on_chart, read_lines

# The turns from wrap to wrap, and the least and the greatest range in metres.
CAPTURES = {
    "4g-heading": (18, 488, 488),
    "3g-trueheading": (4, 1633, 3274),
    "halo-velocitytrack-away": (9, 796, 796),
    "halo20-ranges": (20, 98, 57860),
    "halo_and_0183": (2, 25465, 25465),
}


def turns_in(path):
    return list(filter(None, with_whole_turns(read_capture(path, True, False))))


def rig_for(folder, capture):
    folder.mkdir()
    (folder / "rig.json").write_text(json.dumps(dict(radar=dict(source=str(capture)))))
    return folder


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_gives_its_turns_from_the_file_and_over_udp(samples, name):
    path = samples / f"captures/{name}.pcap.gz"
    turns = turns_in(path)
    ranges = [round(turn.range) for turn in turns]
    assert (len(turns), min(ranges), max(ranges)) == CAPTURES[name]
    assert all(1.9 < turn.period < 3.1 for turn in turns)

    endpoint = HOST, free_port(socket.SOCK_DGRAM)
    listener = listen_to_navico(endpoint)
    next(listener)

    def heard():
        with socket.socket(type=socket.SOCK_DGRAM) as link:
            for datagram in read_datagrams(path):
                link.sendto(datagram.content, endpoint)
                yield next(listener)

    for live, filed in zip(filter(None, with_whole_turns(heard())), turns, strict=True):
        assert live.range == filed.range and (live.image == filed.image).all()


def test_moving_ais_vessels_lie_on_the_echoes(samples, tmp_path, gfpp):
    folder = rig_for(tmp_path / "a", samples / "captures/halo_and_0183.pcap.gz")
    gfpp("run", folder, "--record", tmp_path / "b", "--out", tmp_path / "a.jsonl")
    assert read_lines(tmp_path / "a.jsonl")[-1]["sensors"] == dict(radar="ok", navigation="ok")
    recording = read_raw(tmp_path / "b", with_camera=False)
    navigation, radar, places = recording.navigation, recording.rig.radar, []
    origin = navigation.origin(0)
    for turn in recording.turns:
        passage = navigation.trajectory(turn.sweep.start, turn.sweep.end, origin)
        echoes = read_swept_turn(turn, radar, True).points
        places += list(
            place_turn(echoes, turn, radar.sensor2body, passage, origin).places @ [1, 1j]
        )
    places, vessels = np.array(places), {report.mmsi: report for report in recording.ais()}
    moving = [on_chart(r.latitude, r.longitude, origin) for r in vessels.values() if r.speed > 1]
    moving = [z for z in moving if abs(z) < 15000]

    def hits(degrees):
        return sum(
            (
                (abs(abs(places) - abs(z)) < 50) & (abs(np.angle(places / z, 1) - degrees) < 0.5)
            ).any()
            for z in moving
        )

    assert len(moving) == 28 and hits(0) >= 15 and hits(20) <= 6


def test_a_capture_converts_and_checks(samples, tmp_path, gfpp):
    folder = rig_for(tmp_path / "a", samples / "captures/3g-trueheading.pcap.gz")
    assert re.search("radar: 4 turns .* out to 1,633 to 3,274 m", gfpp("check", folder))
    for _ in range(2):
        gfpp("convert", "folder", folder, "--out", tmp_path / "out")
    assert "a: 4 radar turns" in gfpp("check", tmp_path / "out", "--pictures", 1)


def test_other_forms_of_a_capture_and_one_that_is_cut_short(samples, tmp_path, refused):
    path = samples / "captures/halo_and_0183.pcap.gz"
    content, turns = gzip.decompress(path.read_bytes()), turns_in(path)
    with (tmp_path / "ng.pcap.gz").open("wb") as file:
        writer = dpkt.pcapng.Writer(file)
        for time, frame in dpkt.pcap.Reader(io.BytesIO(content)):
            writer.writepkt(frame, time)
    (tmp_path / "cut").write_bytes(content[: len(content) * 9 // 10])
    (tmp_path / "cut.gz").write_bytes(path.read_bytes()[:-2000])
    for name in ("ng.pcap.gz", "cut", "cut.gz"):
        (turn,) = itertools.islice(turns_in(tmp_path / name), 1)
        assert (turn.image == turns[0].image).all()
    (tmp_path / "text").write_text("no capture, but long enough for a header")
    assert "not a pcap" in refused("run", rig_for(tmp_path / "a", tmp_path / "text"))
    (tmp_path / "short").write_bytes(content[:50000])
    assert "no whole turn" in refused("run", rig_for(tmp_path / "b", tmp_path / "short"))
