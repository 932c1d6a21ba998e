"""Encounters whose truth is known by hand. Places are complex: north + i east, in metres."""

import numpy as np
import pytest

from gaussianfusion import Measurement, Scan, Tracker
from gaussianfusion.errors import UserError

KNOT, MILE = 1852 / 3600, 1852.0
STILL = dict(north=0, east=0, heading=0)


def towards(degrees):
    return np.exp(1j * np.radians(degrees))


def place_of(z):
    return dict(north=z.real, east=z.imag)


def held(tracks):
    return [track for track in tracks if track["status"] == "tracking"]


# The own ship's knots, then the target's miles, bearing, relative course and relative knots.
SCENARIOS = (10, 8, 0, 180, 20), (10, 1, 0, 90, 10), (5, 8, 45, 225, 20), (25, 8, 45, 225, 20)


def scenario_errors(scenario, seed):
    """After 1 and 3 minutes: relative course in degrees, speed in knots, CPA in miles, TCPA in
    minutes. The radar states no noise. Its glint is 30 m in all, half of the variance an axis."""
    knots, miles, bearing, course, speed = scenario
    rng, tracker, errors = np.random.default_rng(seed), Tracker(), []
    start, way = miles * MILE * towards(bearing), speed * KNOT * towards(course)
    for time in np.arange(0, 180.1, 2.5):
        own, offset = knots * KNOT * time + 0j, start + way * time
        seen = offset * (1 + rng.normal(0, 11) / abs(offset)) * towards(rng.normal(0, 0.12))
        seen += complex(*rng.normal(0, 30 / np.sqrt(2), 2))
        tracks = tracker.update(time, [place_of(own + seen)], dict(place_of(own), heading=0))
        if time in (60, 180):
            (track,) = held(tracks)
            found = track["speed"] * towards(track["course"]) - knots * KNOT
            tcpa = -(offset * way.conjugate()).real / abs(way) ** 2
            errors.append(
                (
                    np.angle(found / way, deg=True),
                    (abs(found) - abs(way)) / KNOT,
                    (track["cpa"] - abs(offset + tcpa * way)) / MILE,
                    (track["tcpa"] - tcpa) / 60,
                )
            )
    return np.abs(errors)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_four_public_scenarios_hold_their_limits(scenario):
    errors = np.array([scenario_errors(scenario, seed) for seed in range(20)])
    limits = [[11, 1.5, 1.0, np.inf], [3, 0.8, 0.3, 0.5]]
    # Twenty runs give a 95th percentile more surely by their root mean square than by their worst.
    assert (1.96 * np.sqrt(np.mean(errors**2, 0)) <= limits).all()


def camera_target(z, echo_time):
    covariance = [[9, 0], [0, 15]]
    return dict(place_of(z), covariance=covariance, range_source="radar", echo_time=echo_time)


@pytest.mark.parametrize("knots", [15, 40, 100])
@pytest.mark.parametrize(("period", "rate"), [(1, 10), (2.5, 10), (2.5, 1)])
def test_a_fast_boat_is_one_track_and_is_where_it_is_now(knots, period, rate):
    """Each range is of an echo that was swept a whole turn before that turn's end."""
    rng, tracker, ids, speed = np.random.default_rng(0), Tracker(), set(), knots * KNOT
    noise = rng.normal(0, 1, 99)
    for time in np.arange(0, 4 * period + 0.01, 1 / rate):
        turn = int(time / period + 1e-6)
        swept = (turn - 1) * period
        seen = 1000 - speed * swept + noise[turn] + 1j * (10 + rng.normal(0, 0.5))
        tracks = tracker.update(time, [camera_target(seen, swept)], STILL)
        ids |= {track["id"] for track in tracks}
    (track,) = held(tracks)
    assert ids == {1} and track["speed"] == pytest.approx(speed, rel=0.1)
    assert track["north"] == pytest.approx(1000 - speed * time, abs=8)


@pytest.mark.parametrize("seed", range(5))
def test_anchored_ships_whose_echoes_wander_have_no_speed(seed):
    rng, tracker, seen = np.random.default_rng(seed), Tracker(), []
    ships = 700 + 90 * (np.arange(8) % 2) + 1j * (250 * np.arange(8) - 900)
    for time in np.arange(0, 120, 2.5):
        own = 2.5 * time + 0j
        echoes = ships + (ships - own) / np.abs(ships - own) * rng.normal(0, 30, 8)
        seen += held(tracker.update(time, list(map(place_of, echoes)), place_of(own)))
    assert len({t["id"] for t in seen}) == 8 and max(t["speed"] for t in seen) < 3 * KNOT


def test_a_slow_radar_s_target_is_confirmed_between_a_fast_camera_s_empty_frames():
    tracker, ids = Tracker(), set()
    for step in range(200):
        echo = dict(north=-300, east=0, radar_time=step / 10, mmsi=123)
        tracks = tracker.update(step / 10, [echo] * (step % 25 == 0), STILL)
        ids |= {track["id"] for track in tracks}
    assert ids == {1} and (tracks[0]["status"], tracks[0]["mmsi"]) == ("tracking", 123)


def test_one_stray_sighting_neither_moves_a_track_nor_renews_its_life():
    def life(stray):
        tracker, places = Tracker(), []
        for time in range(70):
            targets = [dict(north=400 + 3 * time, east=0, covariance=[[9, 0], [0, 9]])] * (
                time < 30
            )
            if time == 44 and stray:
                targets = [dict(north=400 + 3 * time, east=9, covariance=[[9, 0], [0, 9]])]
            places += [(t["north"], t["east"]) for t in held(tracker.update(time, targets, STILL))]
        return places

    assert life(stray=True) == life(stray=False) and len(life(stray=False)) == 49


def test_a_boat_that_was_hidden_keeps_its_id():
    tracker = Tracker()
    for time in np.arange(0, 50, 0.5):
        target = dict(north=400, east=5 * time, covariance=[[9, 0], [0, 9]])
        tracks = tracker.update(time, [target] * (not 20 < time < 35), STILL)
    assert [(t["id"], t["status"], round(t["east"] - 5 * time)) for t in tracks] == [
        (1, "tracking", 0)
    ]


def test_a_late_frame_is_used_at_its_own_time():
    tracker = Tracker()
    for step in range(60):
        time = step / 2 - 1.2 * (step % 2)
        target = dict(north=100 + 10 * time, east=0, covariance=[[1, 0], [0, 1]])
        (track,) = tracker.update(time, [target])
    assert (track["north"], track["speed"]) == pytest.approx((100 + 10 * 29, 10), abs=0.2)


@pytest.mark.parametrize(
    ("target", "own"),
    [
        (dict(north=np.nan, east=5), STILL),
        (dict(north=100, east=0, covariance=[[np.nan, 0], [0, 1]]), STILL),
        (dict(north=100, east=0), dict(STILL, north=np.nan)),
    ],
)
def test_a_nan_is_refused_and_spoils_no_track(target, own):
    tracker, good = Tracker(), [dict(north=100, east=0)]
    tracker.update(0, good, STILL)
    with pytest.raises(UserError, match="NaN"):
        tracker.update(1, [target], own)
    (track,) = tracker.update(2, good, STILL)
    assert (track["id"], track["north"]) == (1, 100)


def measured(time, source, z, deviation, **more):
    return Measurement(time, source, np.array([z.real, z.imag]), deviation**2 * np.eye(2), **more)


def fused(echo, vessel, seconds):
    """The tracks after each turn, of a radar that sees `echo(t)` and AIS that says `vessel(t)`."""
    tracker, history = Tracker(), []
    for time in np.arange(0, seconds, 2.5):
        seen = echo(time - 1)
        plots = [] if seen is None else [measured(time - 1, "radar", seen, 8, clutter=1e-7)]
        tracker.add(Scan("radar", time, plots))
        if time % 10 == 0 and vessel(time) is not None:
            report = measured(time, "ais", vessel(time), 4, mmsi=7, details=dict(name="A"))
            tracker.add(Scan("ais", time, [report]))
        history.append([t for t in tracker.tracks(time, np.zeros(2)) if t.status == "tracking"])
    return history


def test_an_echo_and_an_ais_vessel_are_one_track_until_they_part():
    def vessel(time):
        return 2000 + 6j * time

    history = fused(lambda t: vessel(t) * towards(3) - 4 * max(t - 100, 0), vessel, 180)
    assert all(len(tracks) == 1 for tracks in history[:40])
    (track,) = history[39]
    assert (track.id, track.sources, track.mmsi, track.details["name"]) == (
        1,
        ("radar", "ais"),
        7,
        "A",
    )
    assert [(t.id, t.sources, t.mmsi) for t in history[-1]] == [
        (1, ("ais",), 7),
        (2, ("radar",), None),
    ]


def test_the_echo_carries_the_id_on_when_ais_falls_silent():
    history = fused(lambda t: 2000 + 6j * t, lambda t: 2000 + 6j * t if t < 60 else None, 300)
    assert {t.id for tracks in history for t in tracks} == {1}
    assert history[-1][0].sources == ("radar",)
    assert history[-1][0].place == pytest.approx([2000, 6 * 297.5], abs=2)


def test_a_camera_s_bearing_sharpens_a_radar_track_and_starts_none():
    tracker, origin = Tracker(), np.zeros(2)
    for step in range(200):
        time = step / 10
        if step % 25 == 0:
            plot = measured(time - 2, "radar", 800 + 20j, 25, clutter=1e-8)
            tracker.add(Scan("radar", time, [plot]))
        bearings = [Measurement.of_bearing(time, origin, angle, 0.002) for angle in (0, 1)]
        tracker.add(Scan("camera", time, bearings))
    (track,) = tracker.tracks(time)
    assert track.sources == ("camera", "radar") and track.place == pytest.approx([800, 0], abs=2)


def test_a_target_seen_in_five_turns_of_ten_is_kept():
    tracker, rng, ids = Tracker(), np.random.default_rng(0), []
    pattern = [True] * 6 + [seen for _ in range(10) for seen in rng.permutation([True, False] * 5)]
    for turn, seen in enumerate(pattern):
        plot = measured(2.5 * turn, "radar", 900 + 10j * turn, 8, clutter=1e-7)
        tracker.add(Scan("radar", 2.5 * turn, [plot] * bool(seen)))
        ids.append([t.id for t in tracker.tracks(2.5 * turn) if t.status == "tracking"])
    assert ids[5:] == [[1]] * 101


def test_vague_ranges_on_two_bearings_do_not_meet_at_the_camera():
    tracker, camera = Tracker(), np.zeros(2)
    for time, (metres, degrees) in enumerate([(350, 0), (600, 1.5), (470, -1), (560, 1)]):
        beam = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        along = np.outer(beam, beam)
        covariance = (0.45 * metres) ** 2 * along + (0.003 * metres) ** 2 * (np.eye(2) - along)
        seen = Measurement(time, "camera", metres * beam, covariance, camera, rough_range=True)
        tracker.add(Scan("camera", time, [seen]))
        ranges = [np.hypot(*track.place) for track in tracker.tracks(time)]
        assert min(ranges) > 300 and max(ranges) < 650


@pytest.mark.parametrize("seed", range(3))
def test_a_track_does_not_live_on_sea_clutter_when_its_object_has_gone(seed):
    tracker, rng, count, side = Tracker(), np.random.default_rng(seed), 60, 500
    for time in range(70):
        places = [*(side * (rng.uniform(size=(count, 2)) - 0.5) @ [1, 1j]), *[0j] * (time < 15)]
        plots = [measured(time, "radar", z, 1.5, clutter=count / side**2) for z in places]
        tracker.add(Scan("radar", time, plots))
        ids = [track.id for track in tracker.tracks(time)]
        assert (1 in ids) if 8 <= time < 30 else (1 not in ids or 3 <= time < 50)
