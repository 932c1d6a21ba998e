"""`gfpp run` on live sensors, which are served on loopback."""

import contextlib
import errno
import itertools
import json
import resource
import shutil
import threading
import time

import cv2
import numpy as np
import pytest

from gaussianfusion.converters.raw import read_raw
from gaussianfusion.datasets import recorder
from gaussianfusion.datasets.recordings import Recording
from gaussianfusion.outputs.destinations import Destinations
from gaussianfusion.pipeline.finders import finder_for
from gaussianfusion.pipeline.intake import Intake
from gaussianfusion.pipeline.live import LiveRun
from gaussianfusion.pipeline.publishing import RunSettings
from gaussianfusion.sensors.readings import CameraImage, ClockStep, NmeaLine, PolarTurn
from gaussianfusion.sensors.rig import Rig
from helpers import all_frames
from live_voyage import agreement, running, served
from mock_sensors import RtspSender, wait_for
from steamer import BUOY, OBJECTS, START, add_camera, times_of, tracks_of, voyage
from track_scores import read_lines
from voyage import rmc
from workboat import sentence

CAMERA = dict(width=64, height=48, cam2img=[[50, 0, 32], [0, 50, 24], [0, 0, 1]])
RIG = Rig(camera=CAMERA, camera_height=3, radar=dict(layout="polar"))


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx on the PATH")
def test_a_live_voyage_outlasts_each_source_and_its_recording_converts(tmp_path, gfpp):
    source, day, out = voyage(tmp_path / "a", 35), tmp_path / "day", tmp_path / "live.jsonl"
    add_camera(source, None)
    outages = dict(camera=(9, 12), navigation=(13.5, 19.5), radar=(17.6, 22.4))
    switches = [
        (t, s, way) for s, span in outages.items() for t, way in zip(span, ("stop", "start"))
    ]
    outputs = "--out", out, "--record", day, "--nmea", tmp_path / "a.nmea"
    with (
        (tmp_path / "log").open("w") as log,
        served(source, tmp_path / "boat") as (senders, ahead),
        running(tmp_path / "boat", *outputs, stdout=log, stderr=log),
    ):
        for moment, sensor, way in sorted(switches):
            time.sleep(max(START + moment + ahead - time.time(), 0))
            getattr(senders[sensor], way)()
        time.sleep(START + 31 + ahead - time.time())
    lines = read_lines(out)
    for kind, (stop, start) in zip(
        ("camera_silent", "no_position", "radar_silent"), outages.values()
    ):
        assert any(stop < moment < start + 3 for moment in times_of(lines, kind))
    assert 15.5 < min(times_of(lines, "nmea_lost")) < max(times_of(lines, "nmea_lost")) < 24
    assert set(lines[-1]["sensors"].values()) == {"ok"}
    assert len({t["id"] for line in lines for t in line["targets"]}) == len(tracks_of(lines[-1]))
    assert (tmp_path / "a.nmea").read_text().count(",L,") == len(OBJECTS)

    for replayed in (source, day):
        gfpp("run", replayed, "--out", tmp_path / "replay.jsonl")
        last = [
            line for line in read_lines(tmp_path / "replay.jsonl") if 27 < line["time"] - START < 31
        ]
        distances = agreement(lines, last)
        assert len(distances) >= len(OBJECTS) and distances.max() < 2.146
    gfpp("convert", "folder", day, "--out", tmp_path / "infos")
    frame = all_frames(tmp_path / "infos")[-1]
    assert frame["timestamp"] % 0.5 == pytest.approx(0.25, abs=0.2) and "radar_time" in frame
    bearing = np.angle(BUOY[0] - 5 * (frame["timestamp"] - START))
    row = cv2.imread(str(tmp_path / "infos" / frame["images"]["CAM_FRONT"]["img_path"]), 0)[50]
    assert row.argmax() == pytest.approx(200 + 400 * np.tan(bearing), abs=2)
    for path in (tmp_path / "log", out, day / "rig.json", tmp_path / "infos/rigs/day.json"):
        assert RtspSender.PASSWORD not in path.read_text()


def every(seconds, make):
    """A source that gives `make(number, time)` at that pace."""

    def connect():
        for number in itertools.count():
            time.sleep(seconds)
            yield make(number, time.time())

    return [connect]


def picture(number, moment):
    return CameraImage(moment, np.random.default_rng(number).integers(0, 255, (48, 64, 3), "u1"))


def turn(number, moment):
    image = np.zeros((360, 100), np.uint8)
    image[88:92, 50:52] = 255 - number
    return PolarTurn(moment, 0.2, 1000, image, 1)


@contextlib.contextmanager
def live(sources, out, detector=None, record=None, **outputs):
    """Yields a function that gives the lines so far."""
    find = detector and finder_for(detector, Recording("boat", RIG))
    run = LiveRun(
        "boat", RIG, Intake(RIG, sources), find, RunSettings(Destinations(out, **outputs))
    )
    stop = threading.Event()
    thread = threading.Thread(target=run.run, args=(stop, record))
    out.touch()
    thread.start()
    try:
        yield lambda: [json.loads(line) for line in out.read_text().split("\n")[:-1]]
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


def test_a_model_that_hangs_costs_pictures_and_no_radar(tmp_path, monkeypatch):
    monkeypatch.setattr("gaussianfusion.pipeline.live._STALLED_SECONDS", 0.5)
    released, seen = threading.Event(), []

    def detector(image):
        seen.append(released.wait(30))
        return []

    sources = dict(camera=every(0.05, picture), radar=every(0.2, turn))
    with live(sources, tmp_path / "a.jsonl", detector) as lines:
        wait_for(lambda: times_of(lines(), "camera_stalled") and lines()[-1]["targets"])
        assert not seen and lines()[-1]["sensors"]["radar"] == "ok"
        let_go = time.time()
        released.set()
        wait_for(lambda: len(seen) > 3)
    old, newest, *_ = [line["picture_time"] for line in lines() if "picture_time" in line]
    assert old < let_go - 0.5 and newest > let_go - 0.3


def test_a_model_that_fails_and_a_plotter_that_is_unplugged_are_alarms(tmp_path):
    def detector(image):
        raise MemoryError("the GPU is full")

    sources = dict(camera=every(0.05, picture), radar=every(0.2, turn))
    with live(sources, tmp_path / "a.jsonl", detector, nmea="/dev/serial/none") as lines:
        last = wait_for(lambda: [line for line in lines() if len(line["alarms"]) == 4])[-1]
    assert "the GPU is full" in str(last["alarms"]) and times_of([last], "output_failed")


def test_tracking_and_then_the_recording_outlast_a_full_disk(tmp_path, monkeypatch):
    is_full, write = threading.Event(), recorder.write_bytes

    def write_or_fail(path, content):
        if is_full.is_set():
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(recorder, "write_bytes", write_or_fail)
    day, sources = tmp_path / "day", dict(radar=every(0.2, turn))
    with live(sources, tmp_path / "a.jsonl", record=day, nmea="/dev/full") as lines:
        wait_for((day / "radar.csv").exists)
        is_full.set()
        wait_for(
            lambda: times_of(lines(), "recording_failed") and times_of(lines(), "output_failed")
        )
        wait_for(lambda: lines()[-1]["targets"])
        before = len(list(day.glob("radar/*")))
        is_full.clear()
        wait_for(lambda: len(list(day.glob("radar/*"))) > before)
    assert len(read_raw(day, with_camera=False).turns) == len(list(day.glob("radar/*")))


def test_half_a_row_is_never_left_and_a_first_fix_corrects_the_times(tmp_path):
    writer = recorder.Recorder(tmp_path / "day", RIG)
    writer.add(turn(0, 10.0))
    writer.add(ClockStep(0, START, corrects_the_past=True))
    writer.add(NmeaLine(START, "x" * 5000))
    usual, log = resource.getrlimit(resource.RLIMIT_FSIZE), tmp_path / "day/nmea.log"
    whole = log.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) + 9, usual[1]))
    try:
        with pytest.raises(OSError):
            writer.add(NmeaLine(START, sentence("HEHDT,10,T")))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert log.read_bytes() == whole
    log.unlink()
    assert [t.sweep.end for t in read_raw(tmp_path / "day", False).turns] == [START + 10]
    assert Rig.read(tmp_path / "day").camera is None
    writer.add(ClockStep(START, -18, corrects_the_past=False))
    writer.add(turn(0, START))
    assert len(read_raw(tmp_path / "day-2", False).turns) == 1


def test_our_own_sentences_are_no_navigation():
    lines = [rmc(0, 0), rmc(1, 3)]
    with Intake(
        RIG, dict(navigation=every(0.01, lambda n, t: NmeaLine(t, lines[n % 2])))
    ) as intake:
        intake.own_sentences = lines[:1]
        assert {line.text[-len(lines[1]) :] for line in intake.take(0.5)} == {lines[1]}


def test_what_cannot_be_run_live_is_refused(tmp_path, refused):
    def rig(**content):
        (tmp_path / "rig.json").write_text(json.dumps(content))
        return tmp_path

    boat = rig(navigation=dict(source="tcp://127.0.0.1:1"))
    assert "is not empty" in refused("run", boat, "--record", tmp_path)
    assert "camera.source" in refused("run", boat, "model.onnx")
    assert "--record DIR" in refused("convert", "folder", boat, "--out", tmp_path / "out")
    assert "tcp://HOST:PORT" in refused("run", rig(navigation=dict(source="tcp://127.0.0.1")))
    boat = rig(navigation=dict(source="udp://127.0.0.1:1"))
    assert "another port" in refused("run", boat, "--nmea", "udp://127.0.0.1:1")
    assert "left out" in refused("run", rig(radar=dict(source="navico://", orientation="north-up")))
