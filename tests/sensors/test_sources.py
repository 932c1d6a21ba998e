"""Each live source against a mock on loopback."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mock_sensors
from gaussianfusion.errors import UserError
from gaussianfusion.radar.spoke_assembly import with_whole_turns
from gaussianfusion.sensors.addresses import connection_for
from gaussianfusion.sensors.clocks import SensorClock, ShipClock
from gaussianfusion.sensors.nmea_streams import LineSplitter
from gaussianfusion.sensors.readings import NmeaLine
from gaussianfusion.sensors.rig import Rig
from mock_sensors import HOST, TcpSender, UdpSender, free_port
from voyage import T0, rmc
from workboat import sentence

LINES = [rmc(0, 0), sentence("HEHDT,12.5,T"), "!AIVDM,1,1,,A,13aG?P0P00PD;88MD5MTDww@2<0L,0*23"]
TEXT = "".join(f"{line}\r\n" for line in LINES).encode()
CAMERA = dict(width=64, height=48, cam2img=[[50, 0, 32], [0, 50, 24], [0, 0, 1]])


def first(count, sensor, address, wrap=iter):
    with contextlib.closing(connection_for(Rig(), sensor, address)()) as readings:
        return list(itertools.islice(filter(None, wrap(itertools.islice(readings, 200))), count))


@given(st.lists(st.integers(0, len(TEXT))))
def test_sentences_come_whole_wherever_the_reads_end(cuts):
    split, edges = LineSplitter(), [0, *sorted(cuts), len(TEXT)]
    lines = [line for a, b in itertools.pairwise(edges) for line in split(TEXT[a:b] + b"\xff", 0)]
    assert [line.text for line in lines] == LINES


@pytest.mark.parametrize("kind", [TcpSender, UdpSender])
def test_nmea_by_the_network(kind):
    with kind((time.time() + 0.02, TEXT) for _ in itertools.count()) as sender:
        assert [line.text for line in first(3, "navigation", sender.address)] == LINES


def test_nmea_by_a_serial_port():
    device, port = os.openpty()
    readings = connection_for(Rig(), "navigation", f"serial://{os.ttyname(port)}?baud=38400")()
    assert next(readings) is None
    os.write(device, TEXT)
    assert [line.text for line in itertools.islice(filter(None, readings), 3)] == LINES
    os.close(device)
    with pytest.raises(OSError):
        list(itertools.islice(readings, 20))


def test_a_signal_k_radar_keeps_doppler_and_loses_its_trails():
    kinds = ["normal"] * 4 + ["dopplerApproaching", "dopplerRain", "history"]
    legend = dict(pixels=[dict(type=kind) for kind in kinds])
    answers = {
        "": dict(radars=dict(b=dict(), a=dict(spokeDataUrl="ws://localhost/a/spokes"))),
        "/a/capabilities": dict(spokesPerRevolution=250, maxSpokeLength=20, legend=legend),
        "/a/controls/power": dict(value=2),
    }
    cells = bytes([0, 1, 3, 4, 5, 6, 99, 0, 3, 3])
    spokes = [(n % 250, 926, 5000 + 4 * n, cells) for n in range(200, 501)]
    messages = [b"\xff\xff", mock_sensors.signalk_message(spokes)]
    with mock_sensors.signalk_server(answers, messages) as port:
        address = f"http://{HOST}:{port}?token=t0ken"
        (turn,) = first(1, "radar", address, with_whole_turns)
        assert (turn.range, turn.period) == pytest.approx((926, 1)) and turn.coverage == 1
        assert (turn.image == np.repeat([0, 85, 255, 255, 0, 0, 0, 0, 0, 0], 2)).all()
        assert turn.time == pytest.approx(time.time(), abs=5)
        answers["/a/controls/power"]["value"] = 1
        for tail, words in [("", "not transmitting"), ("&radar=c", '"a", "b"'), ("x", "401")]:
            with pytest.raises(UserError, match=words):
                first(1, "radar", address + tail)


HALO = """
import socket, subprocess
from gaussianfusion.sensors.navico import listen_to_navico
from mock_sensors import navico_packets, np
for command in ("link set lo up multicast on", "route add 224.0.0.0/4 dev lo"):
    subprocess.run(["ip", *command.split()], check=True)
packet, link = navico_packets(np.zeros((2048, 1024), "u1"), 400)[0], socket.socket(2, 2)
for attempt, spokes in zip(range(20), listen_to_navico(None)):
    if spokes:
        print(spokes.ranges[0])
        break
    link.sendto(b"\\x01\\xb2" + bytes(86) + bytes([236, 6, 9, 51, 27, 147]), ("236.6.7.5", 6878))
    link.sendto(packet, ("236.6.9.51", 7059))
"""


def test_a_halo_is_found_by_its_announcement():
    alone = "unshare --map-root-user --net"
    if subprocess.run(f"{alone} ip link", shell=True, capture_output=True).returncode:
        pytest.skip("multicast needs a network namespace of its own, and iproute2")
    folder = os.path.dirname(mock_sensors.__file__)
    assert (
        subprocess.check_output([*alone.split(), sys.executable, "-c", HALO], cwd=folder)
        == b"400.0\n"
    )


def test_a_sensor_s_clock_is_placed_by_its_least_delayed_message():
    clock, delays = SensorClock(), [0.5, 0.1, 0.4, 0.9]
    times = [clock.local(7 + n, 100 + n + delay) for n, delay in enumerate(delays)]
    assert times == pytest.approx([100.5, 101.1, 102.1, 103.1], abs=0.01)
    assert clock.local(9.5, 104.1) == pytest.approx(104.1)


def test_the_heading_stays_timely_while_the_fixes_stay_away():
    clock = ShipClock(None, near=T0)
    fixes = [NmeaLine(second, rmc(second, 3 * second)) for second in range(10)]
    headings = [NmeaLine(t, sentence(f"HEHDT,{t:.2f},T")) for t in np.arange(0.1, 100, 1 / 2.4)]
    for line in sorted(fixes + headings):
        clock.add(line)
    heading = clock.navigation.headings(np.array([T0 + 100.0]), (54, 10))
    assert clock.navigation.knows_heading(T0 + 100) and heading == pytest.approx(100, abs=0.6)


def test_the_ship_s_clock_follows_gnss_through_a_stall_and_a_jump():
    clock, steps = ShipClock(None, near=T0), {}
    for second in range(60):
        arrival = max(second, 25) if 20 <= second < 25 else second
        clock.add(NmeaLine(1000.0 + arrival, rmc(second + 18 * (second >= 40), 3 * second)))
        if step := clock.update(1000.0 + arrival):
            steps[second] = step[1:]
    assert list(steps.values()) == [(T0 - 1000, True), (18, False)]
    assert next(iter(steps)) == 1 and clock.navigation.fixes.times[0] > T0 + 58


@pytest.mark.parametrize(
    "camera",
    [
        dict(source="rtsp://admin:s3cret@127.0.0.1:PORT/a"),
        dict(source="rtsp://127.0.0.1:PORT/user=admin&password=s3cret"),
        dict(source="rtp://admin:s3cret@127.0.0.1:PORT"),
        dict(source="admin:s3cret@127.0.0.1:PORT"),
        dict(source=["rtsp://admin:s3cret@127.0.0.1:PORT"]),
        dict(source="127.0.0.1:PORT?token=s3cret" + "x" * 300),
        dict(sorce="admin:s3cret@127.0.0.1:PORT"),
    ],
)
def test_a_password_is_never_shown(tmp_path, capfd, camera):
    from gaussianfusion.cli import main

    text = json.dumps(dict(camera=CAMERA | camera, camera_height=3))
    (tmp_path / "rig.json").write_text(text.replace("PORT", str(free_port())))
    status = main(["check", str(tmp_path), "--seconds", "0.3"])
    told = "".join(capfd.readouterr())
    assert "s3cret" not in told and "camera" in told
    if status == 0:
        assert "camera: MISSING" in told
        assert "s3cret" not in repr(Rig.read(tmp_path)) + Rig.read(tmp_path).model_dump_json()


def test_check_says_what_is_missing(tmp_path, gfpp):
    bus = ((time.time() + 0.05, f"{rmc(n / 20, n / 7)}\r\n".encode()) for n in itertools.count())
    with TcpSender(bus) as sender:
        radar = dict(source=f"udp://{HOST}:{free_port(socket.SOCK_DGRAM)}")
        rig = dict(radar=radar, navigation=dict(source=sender.address))
        (tmp_path / "rig.json").write_text(json.dumps(rig))
        told = gfpp("check", tmp_path, "--seconds", 1.5)
    for words in ("radar: MISSING", "heading: MISSING", "the last at 54.0000", "camera: none"):
        assert words in told
