"""`gfpp run` on the voyage of `steamer`. Places are complex: north + i east, in metres."""

import json

import av
import cv2
import numpy as np
import pytest

from gaussianfusion.converters.raw import read_raw
from gaussianfusion.outputs.destinations import Destinations
from gaussianfusion.pipeline.finders import finder_for
from gaussianfusion.pipeline.publishing import RunSettings
from gaussianfusion.pipeline.running import run_recording
from steamer import (
    ASTERN,
    BUOY,
    OBJECTS,
    PERIOD,
    SPOKES,
    START,
    TANKER,
    add_camera,
    globe,
    times_of,
    tracks_of,
    voyage,
    white_box,
    write_log,
)
from track_scores import confirmed, read_lines


@pytest.fixture
def run(gfpp, tmp_path):
    def lines(folder, *options):
        gfpp("run", folder, "--out", tmp_path / "tracks.jsonl", *options)
        return read_lines(tmp_path / "tracks.jsonl")

    return lines


def test_radar_alone_tracks_all_round_and_not_on_land(tmp_path, run):
    folder = voyage(tmp_path / "a")
    lines = run(folder, "--video", tmp_path / "a.mp4", "--geojson", tmp_path / "a.geojson")
    assert [line["time"] - START for line in lines] == list(np.arange(0, 61, PERIOD))
    assert all(line["sensors"] == dict(radar="ok", navigation="ok") for line in lines)
    assert len({t["id"] for line in lines for t in line["targets"]}) == len(OBJECTS)
    buoy, astern, crossing, tanker = tracks_of(lines[-1])
    assert (buoy["speed"], tanker["speed"], buoy["sources"]) == (0, 0, ["radar"])
    assert (astern["speed"], crossing["speed"]) == pytest.approx((6, 18), abs=0.3)
    assert (astern["course"], crossing["course"]) == pytest.approx((270, 90), abs=2)
    # We and the crossing boat are both 500 m north of the start at 100 s.
    assert [(a["kind"], a["id"]) for a in lines[-1]["alarms"]] == [("cpa", crossing["id"])]
    assert crossing["tcpa"] == pytest.approx(40, abs=1.5) and crossing["cpa"] < 25
    assert {a["id"] for line in lines for a in line["alarms"]} == {crossing["id"]}
    assert len(list(av.open(str(tmp_path / "a.mp4")).decode(video=0))) == len(lines)
    assert run(folder) == lines
    assert not times_of(run(folder, "--tcpa", 30), "cpa")


def test_a_silent_radar_is_named_and_its_targets_are_lost(tmp_path, run):
    lines = run(voyage(tmp_path / "a", 70, radar=lambda t: t <= 25), "--nmea", tmp_path / "a.nmea")
    silent = times_of(lines, "radar_silent")
    assert 25 + PERIOD < silent[0] <= 25 + 2 * PERIOD and lines[-1]["sensors"]["radar"] == "silent"
    lost = {a["id"]: a for line in lines for a in line["alarms"] if a["kind"] == "lost_target"}
    (buoy,) = tracks_of(lines[10], [BUOY])
    assert len(lost) == 4 and not lines[-1]["targets"] and silent[-1] > 68
    assert (lost[buoy["id"]]["latitude"], lost[buoy["id"]]["longitude"]) == pytest.approx(
        globe(BUOY[0]), abs=2e-4
    )
    assert ",A,V,RADAR SILENT*" in (tmp_path / "a.nmea").read_text()


@pytest.mark.parametrize(
    ("known", "kind"), [((False, True), "no_position"), ((True, False), "no_heading")]
)
def test_tracking_goes_on_without_a_position_or_a_heading(tmp_path, run, known, kind):
    lines = run(voyage(tmp_path / "a", 80, poses=lambda t: known if 20 < t < 65 else (True, True)))
    alarmed = times_of(lines, kind)
    assert 20 < alarmed[0] <= 23 and 62 <= alarmed[-1] < 65
    by_time = {line["time"] - START: line for line in lines}
    before, after = (tracks_of(by_time[time]) for time in (20, 80))
    assert [t["id"] for t in before] == [t["id"] for t in after]
    # After half a minute of reckoning, a track has a range and a bearing, and no place.
    buoy = next(t for t in by_time[60]["targets"] if t["id"] == before[0]["id"])
    assert (buoy["latitude"], buoy["north"], buoy["course"]) == (None, None, None)
    assert buoy["range"] == pytest.approx(abs(BUOY[0] - 300), abs=10)
    assert buoy["relative_bearing"] == pytest.approx(np.angle(BUOY[0] - 300, deg=True), abs=1)


def test_with_no_navigation_at_all_the_sea_is_not_empty(tmp_path, run):
    (voyage(tmp_path / "a", 30) / "poses.csv").unlink()
    last = run(tmp_path / "a", "--nmea", tmp_path / "a.nmea", "--own-ship")[-1]
    assert last["sensors"]["navigation"] == "no position and no heading" and not last["own_ship"]
    nearest = min(last["targets"], key=lambda track: track["range"])
    assert nearest["range"] == pytest.approx(abs(BUOY[0] - 150), abs=10)
    assert nearest["latitude"] is None and nearest["cpa"] == pytest.approx(150, abs=40)
    text = (tmp_path / "a.nmea").read_text()
    assert ",R,,,T," in text and "RMC" not in text and "NO POSITION" in text


def test_tracks_are_kept_when_the_navigation_starts_late(tmp_path, run):
    lines = run(voyage(tmp_path / "a", 40, poses=lambda t: (t > 26, t > 26)))
    assert len({t["id"] for line in lines for t in line["targets"]}) == len(OBJECTS)
    buoy, _, crossing, _ = tracks_of(next(line for line in lines if line["own_ship"]))
    assert (buoy["speed"], crossing["speed"]) == pytest.approx((0, 18), abs=1)


def test_a_long_ship_across_the_bow_is_one_track_and_its_end_raises_the_alarm(tmp_path, run):
    """At 120 s we are 600 m north, where its stern then is. Its middle is 190 m to the east."""
    ship = 600 - 50j, 2j, 400
    lines = run(voyage(tmp_path / "a", 80, things=[ship]))
    assert len({t["id"] for line in lines for t in line["targets"]}) == 1
    tracks_of(lines[20], [ship], within=15)
    (track,) = tracks_of(lines[-1], [ship])
    assert track["speed"] == pytest.approx(2, abs=0.4) and track["cpa"] > 150
    assert times_of(lines, "cpa")[-1] == 80


def test_an_echo_that_breaks_where_the_turn_starts_is_one_plot(tmp_path, run):
    """It closes at 15 m/s, so its two halves are five bins apart."""
    ship = 1500 + 30j, -10, 300
    lines = run(voyage(tmp_path / "a", 40, things=[ship]))
    assert len(lines[-1]["targets"]) == len(tracks_of(lines[-1], [ship])) == 1


def test_the_own_ship_in_an_ais_table_is_no_target(tmp_path, run):
    rows = ["{},7,{},{}".format(START + t, *globe(5 * t + 8j)) for t in range(0, 41, 10)]
    (voyage(tmp_path / "a", 40, things=[]) / "ais.csv").write_text("\n".join(rows))
    assert not any(line["targets"] for line in run(tmp_path / "a"))


def test_ais_names_a_track_and_finds_the_radar_s_yaw(tmp_path, run, gfpp):
    folder = voyage(tmp_path / "a", 130, yaw=-3)
    write_log(folder, 130)
    last = run(folder)[-1]
    astern, tanker = tracks_of(last, [ASTERN, TANKER], within=12)
    assert (astern["mmsi"], astern["sources"]) == (211000001, ["radar", "ais"])
    assert (tanker["mmsi"], tanker["name"], tanker["speed"]) == (211000002, "BIG, ONE", 0)
    assert len(last["targets"]) == len(OBJECTS)
    assert json.loads(gfpp("calibrate", folder))["radar_yaw"] == pytest.approx(-3, abs=0.3)
    alone = run(folder, "--no-ais", "--radar-yaw", -3)[-1]
    assert [t["mmsi"] for t in tracks_of(alone)] == [None] * 4


@pytest.mark.parametrize("fault", ["dark", "frozen", "silent"])
def test_a_failed_camera_is_named_within_three_seconds_and_its_track_keeps_its_id(
    tmp_path, fault, capsys
):
    add_camera(voyage(tmp_path / "a"), fault)
    recording, out = read_raw(tmp_path / "a", with_camera=True), tmp_path / "a.jsonl"
    find = finder_for(white_box, recording)
    run_recording(recording, find, RunSettings(Destinations(out), video=tmp_path / "a.mp4"))
    lines = read_lines(out)
    alarmed = times_of(lines, f"camera_{fault}")
    assert 20 < alarmed[0] <= 23 and 37 < alarmed[-1] < 40.2
    assert f"ALARM camera_{fault}" in capsys.readouterr().err
    by_time = {round(line["time"] - START, 1): line for line in lines}
    buoys = [tracks_of(by_time[time], [BUOY])[0] for time in (19.7, 35, 59.7)]
    assert [t["sources"] for t in buoys] == [["camera", "radar"], ["radar"], ["camera", "radar"]]
    assert {(t["id"], t["class_name"], t["speed"]) for t in buoys} == {(buoys[0]["id"], "buoy", 0)}
    assert [t["bbox"] is None for t in buoys] == [False, True, False]


@pytest.mark.parametrize("fault", ["blank", "frozen"])
def test_a_radar_that_shows_nothing_or_one_picture_is_named(tmp_path, run, fault):
    folder = voyage(tmp_path / "a", 30)
    image = cv2.imread(str(folder / "radar/6.png"), 0) * (fault == "frozen")
    for number in range(7, 13):
        cv2.imwrite(str(folder / f"radar/{number}.png"), image)
    assert times_of(run(folder), f"radar_{fault}") == [20, 22.5, 25, 27.5, 30]


def test_a_rig_without_a_camera_converts_and_checks(tmp_path, gfpp, refused):
    folder, out = voyage(tmp_path / "a", 10), tmp_path / "out"
    gfpp("convert", "folder", folder, "--out", out)
    assert "a: 5 radar turns over 10 s" in gfpp("check", out)
    assert len(list(out.glob("check/*.jpg"))) == 5
    assert "no camera" in refused("predict", "a.onnx", "--data", out, "--out", tmp_path / "a.jsonl")


def test_what_cannot_be_run_is_refused(tmp_path, refused):
    folder = voyage(tmp_path / "a", 10)
    assert f"such as {folder}" in refused("run", tmp_path)
    assert "no `camera`" in refused("run", folder, "a.onnx")
    assert "may be a recording" in refused("run", folder, "--nmea", folder / "poses.csv")
    assert "takes a radar, navigation, and AIS" in refused("calibrate", folder)
    (folder / "ais.csv").write_text(f"time,mmsi,lat,lon\n{START + 7200},211000001,60,10\n")
    assert "never run together" in refused("run", folder)
    (folder / "ais.csv").unlink()
    for path in folder.glob("radar/*"):
        path.write_text("no image")
    assert "none of its files" in refused("run", folder, "--out", tmp_path / "a.jsonl")
    assert not (tmp_path / "a.jsonl").exists()


def test_a_simulated_voyage_on_another_rig_runs_as_it_is_written(tmp_path, gfpp, run):
    rig = "--radar-period", 2.5, "--radar-beam", 3, "--radar-range", 3000, "--radar-noise", 6
    scene = "--camera-height", 9, "--boats-all-round", 5, "--fast-boats", 1, "--ais", 1, "--truth"
    frames = "--frames", 2, "--sequence-frames", 2, "--rate", 0.03, "--sensors", "radar"
    gfpp("simulate", tmp_path / "a", *rig, *scene, *frames, "--fail", "radar-silent", 3, 9)
    lines = run(tmp_path / "a/sim0000")
    truth = json.loads((tmp_path / "a/sim0000/objects.json").read_text())
    line = next(line for line in lines if line["time"] > truth["time"] + 25)
    tracks, places, _ = confirmed(line, truth["origin"])
    seconds = line["time"] - truth["time"]
    true = {
        o["mmsi"]: complex(*o["place"]) + seconds * complex(*o["velocity"])
        for o in truth["objects"]
    }
    assert all(abs(z - true[t["mmsi"]]) < 25 for t, z in zip(tracks, places) if t["mmsi"])
    assert sum(t["sources"] == ["radar", "ais"] for t in tracks) >= 4
    assert any(line["sensors"]["radar"] == "silent" for line in lines)


def edit_turns(folder, change):
    for path in sorted((folder / "radar").iterdir(), key=lambda path: int(path.stem)):
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        change(image, int(path.stem) * PERIOD)
        cv2.imwrite(str(path), image)
    return folder


def test_a_ship_in_its_side_lobes_is_one_track_at_its_thick_part(tmp_path, run):
    def draw(image, _):  # It keeps pace with us, 750 m off on the port beam.
        image[520:560, 92:108] = 255
        image[500:660, 99:101] = 255
        for spoke in (40, 100, 260, 330, 420):
            image[spoke : spoke + 6, 99:101] = 255

    lines = run(edit_turns(voyage(tmp_path / "a", things=()), draw))
    (track,) = lines[-1]["targets"]
    assert (track["range"], track["speed"]) == pytest.approx((750, 5), rel=0.05)
    assert track["relative_bearing"] == pytest.approx(270, abs=1.5)


def test_a_shore_is_still_land_when_it_comes_out_of_a_shadow(tmp_path, run):
    def shade(image, time):
        if time > 25:  # From 60 s on, only pieces that are shorter than a ship show again.
            seen = (np.arange(SPOKES) // 12 % 2 == 0) & (time >= 60)
            image[~seen, 200:] = 0

    lines = run(edit_turns(voyage(tmp_path / "a", seconds=85, things=[BUOY]), shade))
    assert len({t["id"] for line in lines for t in line["targets"]}) == 1


def test_a_buoy_is_kept_while_a_ship_hides_it_and_lost_if_nothing_does(tmp_path, run):
    buoy, ship = (-2800 + 0j, 0, 4), (-1000 + 0j, 0, 150)

    def hide(image, time):
        if time > 15:
            image[350:370, 300:] = 0

    for name, things, ids in ("hidden", [buoy, ship], 2), ("gone", [buoy], 0):
        things = [(place + 600, velocity, length) for place, velocity, length in things]
        lines = run(edit_turns(voyage(tmp_path / name, seconds=70, things=things), hide))
        assert len(lines[-1]["targets"]) == ids
        assert bool(times_of(lines, "lost_target")) == (name == "gone")
