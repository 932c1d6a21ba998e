"""Unless a test says otherwise, a ship makes 3 m/s to the north with a heading of 7 degrees."""

import calendar
import gzip

import numpy as np
import pytest
from pynmeagps import NMEAReader
from scipy.spatial.transform import Rotation

from gaussianfusion import Navigation
from gaussianfusion.errors import UserError
from gaussianfusion.sensors.navigation_files import read_nmea, read_poses
from voyage import T0, clock, degrees, fields, rmc, state
from workboat import sentence

HDT = sentence("HEHDT,7.0,T")


@pytest.fixture
def logged(tmp_path):
    """Reads the log that `second` writes, given each second's number."""

    def read(second, seconds=20, variation=None, encoding="ascii", near=T0):
        lines = [line for t in range(seconds) for line in second(t)]
        (tmp_path / "nmea.log").write_text("\r\n".join(lines), encoding)
        return read_nmea(tmp_path / "nmea.log", variation, near)[0]

    return read


def assert_on_course(navigation, times=(3.3, 8, 10.1, 15.7), heading=7):
    for t in times:
        place, degrees = state(navigation, t)
        assert place == pytest.approx(3 * t, abs=0.1)
        assert degrees == pytest.approx(heading, abs=0.01)


@pytest.mark.parametrize(
    "fix",
    [
        lambda t: [rmc(t, 3 * t, "GN", ",,A,V")],
        lambda t: [rmc(t, 3 * t, tail=",")],
        lambda t: [rmc(t, 3 * t, days=-7168)],
        lambda t: [sentence(f"GPGGA,{clock(t)},{fields(3 * t)},2,9,1,5,M,40,M,,")],
        lambda t: [sentence(f"GPGLL,{fields(3 * t)},{clock(t)},A")],
        lambda t: [sentence(f"GNGNS,{clock(t)},{fields(3 * t)},NA,9,1,5,40,,,V")],
    ],
    ids=["4.1", "2.0", "rollover", "GGA", "GLL", "GNS"],
)
def test_every_source_of_position(logged, fix):
    assert_on_course(logged(lambda t: [*fix(t), HDT]))


@pytest.mark.parametrize("year", ["2026", "26"])
def test_zda_dates_the_fixes_whatever_the_hint(logged, year):
    def second(t):
        date = [sentence(f"GPZDA,{clock(t)},28,05,{year},-02,00")] if t == 5 else []
        return [sentence(f"GPGLL,{fields(3 * t)},{clock(t)},A,A"), *date, HDT]

    assert_on_course(logged(second, near=T0 + 5 * 86400))


@pytest.mark.parametrize(
    ("lines", "tail", "variation"),
    [
        (["GNTHS,7.0,A"], ",,A", None),
        (["HCHDG,12.0,1.0,W,4.0,W"], "9.0,E,A", None),
        (["HCHDG,4.0,,,,"], "3.0,E,A", None),
        (["HCHDM,10.0,M"], "3.0,W,A", None),
        (["HCHDT,10.0,M"], "3.0,W,A", None),
        (["HCHDM,359.0,M", "GPVTG,0.0,T,352.0,M,5.8,N,,K"], ",,A", None),
        (["HCHDM,5.0,M", "HCHVD,2.0,E"], ",,A", None),
        (["HCHDG,9.0,,,0.0,E"], ",,A", -2),
        (["IIVHW,7.0,T,1.0,M,5,N,9,K"], ",,A", None),
        (["IIVHW,,T,1.0,M,5,N,9,K"], "6.0,E,A", None),
        (["GNTHS,90.0,V", "HEHDT,7.0,T"], ",,A", None),
    ],
)
def test_every_source_of_heading_and_variation(logged, lines, tail, variation):
    navigation = logged(lambda t: [rmc(t, 3 * t, tail=tail), *map(sentence, lines)], 20, variation)
    assert_on_course(navigation)
    assert not navigation.knows_attitude(T0 + 8)


def test_a_magnetic_heading_alone_is_refused(logged):
    with pytest.raises(UserError, match=r"navigation\.variation"):
        logged(lambda t: [rmc(t, 3 * t), sentence("HCHDM,7.0,M")])


@pytest.mark.parametrize(
    "bodies",
    [
        ["HEHDT,7.0,T", "IIXDR,A,-1.5,D,PTCH,A,4.0,D,ROLL"],
        ["HEHDT,7.0,T", "YXXDR,A,-1.5,D,Pitch", "YXXDR,A,4.0,D,Roll"],
        ["HEHDT,7.0,T", "IIXDR,C,C,10.7,C,AIRTEMP,A,4.0,D,HEEL,A,-1.-5,D,TRIM"],
        ["PASHR,{},7.00,T,+4.00,-1.50,0.1,0.1,0.1,0.1,1,1"],
        ["PRDID,-1.5,4.0,7.0"],
        ["PSXN,23,4.0,-1.5,7.0,0.1"],
        ["PFEC,GPatt,7.0,-01.5,+04.0"],
        ["PSAT,HPR,{},7.0,-1.5,4.0,N"],
        ["GNHPR,{},7.0,-1.5,4.0,4,20,0,0"],
    ],
)
def test_every_source_of_roll_and_pitch(logged, bodies):
    navigation = logged(lambda t: [rmc(t, 3 * t), *(sentence(b.format(clock(t))) for b in bodies)])
    angles = Rotation.from_matrix(navigation.pose(T0 + 8)[:3, :3]).as_euler("ZYX", degrees=True)
    assert navigation.knows_attitude(T0 + 8) and angles == pytest.approx([7, -1.5, 4], abs=0.01)


@pytest.mark.parametrize(
    "form",
    ["1780000000;N;{}", "{},1780000000.25", '12:00:01,"{}",ok', "\\s:GP01,c:178*5A\\{}", "{}\t7"],
)
@pytest.mark.parametrize("heading", [HDT, "$HEHDT,7.0,T"])
def test_a_logger_s_columns_and_a_gyro_without_checksums(logged, form, heading):
    assert_on_course(logged(lambda t: map(form.format, (rmc(t, 3 * t), heading))))


def test_damaged_and_cut_sentences_are_not_believed(logged):
    bad = {5: HDT.replace("7.0", "9.0"), 7: "$HEHDT,1,", 9: "$HEHDT,9.0,T*"}
    assert_on_course(logged(lambda t: [rmc(t, 3 * t), bad.get(t, HDT)], encoding="utf-16"))


@pytest.mark.parametrize(
    "rival",
    [
        lambda t: [rmc(t + 0.5, 3 * t + 26.5 + 2 * (t % 2), "GN")],
        lambda t: [rmc(t, 3 * t + 20, "GP", decimals=2)],
        lambda t: [rmc(t - 2, 3 * t - 4, "II")],
        lambda t: [rmc(t, 40, "II", knots=0)],
        lambda t: [rmc(t, 3 * t + 9, "GN")] if t > 12 else [],
    ],
    ids=["shivers", "coarse", "late", "frozen", "seldom"],
)
@pytest.mark.parametrize("side", [1, -1])
def test_the_steadiest_receiver_is_followed(logged, rival, side):
    assert_on_course(logged(lambda t: [*[rmc(t, 3 * t), *rival(t)][::side], HDT]))


def test_two_receivers_under_one_talker_are_not_mixed(logged):
    navigation = logged(lambda t: [rmc(t, 3 * t), HDT, rmc(t + 0.5, 3 * t + 7.5), HDT])
    places = [state(navigation, t)[0] for t in np.arange(3, 15, 0.25)]
    assert np.diff(places) == pytest.approx(0.75, abs=0.02)


def test_another_receiver_stands_in_when_the_first_dies(logged):
    navigation = logged(lambda t: [rmc(t, 3 * t, "GP" if t < 30 else "GN"), HDT], 60)
    assert_on_course(navigation, (5, 28, 40, 58))


@pytest.mark.parametrize("wrong", [(0,), (8,), (8, 9), (19,)])
@pytest.mark.parametrize("metres", [40, 9000j])
def test_a_jump_is_dropped(logged, wrong, metres):
    assert_on_course(logged(lambda t: [rmc(t, 3 * t + metres * (t in wrong)), HDT]))


def test_no_pose_is_made_up_across_a_lasting_jump_or_a_frozen_position(logged):
    navigation = logged(lambda t: [rmc(t, 3 * t + 500 * (t >= 50)), HDT], 100)
    assert state(navigation, 49.5) is None
    assert state(navigation, 80)[0] == pytest.approx(740, abs=0.1)
    navigation = logged(lambda t: [rmc(t, 3 * min(t, 20)), HDT], 60)
    assert_on_course(navigation)
    assert state(navigation, 40) is None


def test_a_stuck_compass_gives_way_or_is_refused(logged):
    def second(t):
        stuck = sentence(f"IIHDT,{2 * min(t + 0.5, 20.5)},T")
        return [rmc(t, 3 * t), stuck, sentence(f"HCHDG,{2 * t + 1},,,0.0,E")]

    assert state(logged(second, 60), 45)[1] == pytest.approx(90, abs=0.01)
    moored = logged(
        lambda t: [rmc(t, 0, knots=0), sentence("IIHDT,0.0,T"), sentence("HCHDM,77,M")], 20, 3
    )
    assert state(moored, 9)[1] == pytest.approx(80)
    with pytest.raises(UserError, match="stuck"):
        logged(lambda t: [rmc(t, 60 * np.exp(0.05j * t)), HDT], 40)


def test_other_traffic_does_not_move_a_heading_in_time(logged):
    def second(t):
        headings = [sentence(f"HEHDT,{3 * (t + k / 10 + 0.05):.2f},T") for k in range(10)]
        return [rmc(t, 3 * t), *[sentence("GPGSV,3,1,11,03,03,111,00")] * 12, *headings]

    assert_on_course(logged(second), [8.4], 25.2)
    # A satellite compass sends the heading of its fix's own instant.
    assert_on_course(logged(lambda t: [rmc(t, 3 * t), sentence(f"GPHDT,{3 * t},T")]), [8.4], 25.2)


def test_a_live_history_is_bounded_predicts_briefly_and_says_when_it_has_no_pose():
    navigation = Navigation(near=T0)
    assert navigation.pose(T0) is None
    for t in range(400):
        navigation.add_sentence(rmc(t, 3 * t).encode())
        for k in range(5):
            navigation.add_sentence(sentence(f"HEHDT,{(t + k / 5 + 0.1) / 10:.2f},T"))
        if t % 50 == 49:
            assert_on_course(navigation, [t + 1.2], (t + 1.2) / 10)
    assert state(navigation, 345) and state(navigation, 404) is None
    navigation.add_sentence(HDT)
    assert state(navigation, 330) is None and len(navigation.fix_times) < 70


def poses(tmp_path, row, header="time,latitude,longitude,heading", times=range(20)):
    rows = [",".join(map(str, (T0 + t, *row(t)))) for t in times]
    (tmp_path / "poses.csv").write_text("\n".join([header, *rows]))
    return read_poses(tmp_path / "poses.csv")


@pytest.mark.parametrize(
    "bad",
    [(0, 0, 0), ("", "", ""), ("NaN", "NaN", 7), (54.1, 10, 7), (91, 181, 7)]
    + [(None, None, heading) for heading in (511, -1, 655.35, 190, "")],
)
@pytest.mark.parametrize("when", [0, 8, 19])
def test_a_table_s_impossible_rows_are_dropped(tmp_path, bad, when):
    def row(t):
        good = (*degrees(3 * t + 0j), 7)
        return [g if b is None or t != when else b for g, b in zip(good, bad)]

    assert_on_course(poses(tmp_path, row))


def test_a_fast_logger_s_repeats_of_a_slow_fix_are_no_staircase(tmp_path):
    times = np.arange(200) / 10
    assert_on_course(poses(tmp_path, lambda t: (*degrees(3 * int(t) + 0j), 7), times=times))


def test_radians_and_magnetic_headings_are_understood_or_refused(tmp_path):
    def east(t):
        return (*degrees(3j * t), np.pi / 2)

    assert state(poses(tmp_path, east, "time,lat,lon,heading_rad"), 8)[1] == pytest.approx(90, 1e-4)
    with pytest.raises(UserError, match="radians"):
        poses(tmp_path, east)
    header = "time,lat,lon,heading (magnetic),variation"
    assert_on_course(poses(tmp_path, lambda t: (*degrees(3 * t + 0j), 21, -14), header))
    with pytest.raises(UserError, match="no variation"):
        poses(tmp_path, lambda t: (*degrees(3 * t + 0j), 21, ""), header)


def real_log(samples, tmp_path, name):
    path = tmp_path / "nmea.log"
    path.write_bytes(gzip.decompress((samples / f"nmea/{name}.log.gz").read_bytes()))
    return read_nmea(path)[0], path.read_text().splitlines()


def test_real_own_speed_follows_the_logged_one(samples, tmp_path):
    navigation, lines = real_log(samples, tmp_path, "hakefjord")
    misses = []
    for fix in (NMEAReader.parse(line) for line in lines if line.startswith("$GPRMC")):
        moment = calendar.timegm(fix.date.timetuple())
        moment += 3600 * fix.time.hour + 60 * fix.time.minute + fix.time.second
        before, after = (navigation.pose(moment + shift) for shift in (-2.5, 2.5))
        speed = (
            np.nan if before is None or after is None else np.hypot(*(after - before)[:2, 3]) / 5
        )
        misses.append(abs(speed - fix.spd * 1852 / 3600))
    assert len(misses) == 990 and np.mean(np.array(misses) < 0.5) >= 0.95


def test_real_moored_boat(samples, tmp_path):
    navigation, _ = real_log(samples, tmp_path, "gofree-merrimac")
    pose = navigation.pose(1397678262.5)  # just after its RMC of 19:57:42 on 16 April 2014
    angles = Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX", degrees=True)
    assert angles % 360 == pytest.approx([182.45, 358.7, 0.5], abs=0.3)


@pytest.mark.parametrize(
    "second",
    [
        lambda t: [rmc(t, 9j * (20 < t < 60), knots=0), HDT],
        lambda t: [rmc(t, 3 * min(t, 120 - t)), HDT],
        lambda t: [rmc(t, t * (2 + 1.5j), decimals=2, knots=4.9), HDT],
        lambda t: [rmc(t, 3 * t), HDT, sentence(f"HCHDG,{12 + 4 * np.sin(t):.1f},,,0.0,E")],
    ],
    ids=["the receiver wanders", "astern", "coarse positions", "a swinging fluxgate"],
)
def test_a_steady_compass_is_not_stuck(logged, second):
    navigation = logged(second, 120)
    assert [state(navigation, t)[1] for t in range(5, 110)] == pytest.approx([7] * 105, abs=0.01)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,lat,a,lon,b,heading", (33.5, "S", 71.3, "W", 7)),
        ("time,lat,lon,NS,EW,Heading (°T)", (33.5, 71.3, "S", "W", 7)),
        ("GPSTime,lat,lon,Heading (°M),variation,dir", (-33.5, -71.3, 10, 3, "W")),
    ],
)
def test_letters_give_the_hemisphere(tmp_path, header, row):
    navigation = poses(tmp_path, lambda t: row, header)
    assert navigation.origin(T0) == (-33.5, -71.3) and state(navigation, 5)[1] == pytest.approx(7)


def test_hdg_beside_a_variation_is_ambiguous(tmp_path):
    with pytest.raises(UserError, match="true or magnetic"):
        poses(tmp_path, lambda t: (54, 10, 7, 3), "time,lat,lon,hdg,variation")
