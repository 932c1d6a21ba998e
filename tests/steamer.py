"""A voyage drawn by hand, apart from the simulator.

We steam north at 5 m/s under a 24 rpm radar. Places are complex: north + i east, in metres.
"""

import json

import cv2
import numpy as np
import pyais
import pymap3d

from gaussianfusion.labelling.sightings import Box2D
from track_scores import confirmed
from workboat import sentence

START, ORIGIN, PERIOD, REACH = 1_780_000_020, (60.0, 10.0), 2.5, 3000
SPOKES, BINS, FOCAL = 720, 400, 400
# Each is a place at the time 0, a velocity, and a length, which lies east and west.
BUOY, ASTERN = (900 + 150j, 0, 4), (-1100 + 300j, -6j, 30)
CROSSING, TANKER = (500 - 1800j, 18j, 10), (-2000 - 900j, 0, 400)
OBJECTS = BUOY, ASTERN, CROSSING, TANKER
SHORE = 2000j + np.arange(-1200, 1200, 5)
HOUSES = 2300j + np.array([-500, 0, 400])


def at(thing, time):
    return thing[0] + thing[1] * time


def globe(z):
    return pymap3d.ned2geodetic(z.real, z.imag, 0, *ORIGIN, 0)[:2]


def turn_image(end, rng, yaw, things):
    image = np.zeros((SPOKES, BINS), np.uint8)
    hulls = [(z + 1j * np.arange(-size / 2, size / 2, 3), v) for z, v, size in things]
    specks = rng.uniform(100, REACH, 15) * np.exp(2j * np.pi * rng.uniform(size=15))
    for points, velocity in [*hulls, (np.concatenate([SHORE, HOUSES, specks]), 0)]:
        times = end
        for _ in range(3):
            seen = (points + velocity * times - 5 * times) * np.exp(-1j * np.radians(yaw))
            share = np.angle(seen) / (2 * np.pi) % 1
            times = end - PERIOD * (1 - share)
        bins = (np.abs(seen) / REACH * BINS).astype(int)
        image[np.rint(share * SPOKES).astype(int)[bins < BINS] % SPOKES, bins[bins < BINS]] = 255
    return cv2.dilate(image, np.ones((3, 3), np.uint8))


def voyage(
    folder, seconds=60, yaw=0, radar=lambda t: True, poses=lambda t: (True, True), things=OBJECTS
):
    (folder / "radar").mkdir(parents=True)
    rng, rows = np.random.default_rng(0), ["time,file"]
    for number, end in enumerate(np.arange(0, seconds + 1, PERIOD)):
        if radar(end):
            cv2.imwrite(str(folder / f"radar/{number}.png"), turn_image(end, rng, yaw, things))
            rows.append(f"{START + end},{number}.png")
    (folder / "radar.csv").write_text("\n".join(rows))
    rows = ["time,latitude,longitude,heading"]
    for time in np.arange(-5, seconds + 2, 0.5):
        position, heading = poses(time)
        place = "{:.8f},{:.8f}".format(*globe(5 * time + 0j)) if position else ","
        rows.append(f"{START + time},{place},{'0' if heading else ''}")
    (folder / "poses.csv").write_text("\n".join(rows))
    (folder / "rig.json").write_text(json.dumps(dict(radar=dict(layout="polar", range=REACH))))
    return folder


def tracks_of(line, things=OBJECTS, within=25):
    """The one confirmed track on each of these objects."""
    tracks, places, _ = confirmed(line, ORIGIN)
    near = [np.abs(places - at(thing, line["time"] - START)) < within for thing in things]
    assert [mask.sum() for mask in near] == [1] * len(things)
    return [tracks[mask.argmax()] for mask in near]


def times_of(lines, kind):
    return [
        line["time"] - START for line in lines if any(a["kind"] == kind for a in line["alarms"])
    ]


def write_log(folder, seconds):
    """The poses as NMEA, with AIS from the boat astern and from the tanker's stern."""
    (folder / "poses.csv").unlink()
    lines = []
    for time in range(-5, seconds + 2):
        latitude, moment = globe(5 * time + 0j)[0], (START + time) % 86400
        clock = f"{moment // 3600:02d}{moment // 60 % 60:02d}{moment % 60:02d}"
        place = f"{int(latitude)}{latitude % 1 * 60:08.5f},N,01000.00000,E"
        lines += [sentence(f"GPRMC,{clock},A,{place},9.7,0,280526,,"), sentence("HEHDT,0.0,T")]
        if time % 10:
            continue
        boat = at(ASTERN, time - 4), dict(mmsi=211000001, speed=11.7, course=270, heading=270)
        tanker = TANKER[0] - 180j, dict(mmsi=211000002, speed=0, course=360, heading=90)
        messages = [dict(type=5, mmsi=211000002, shipname="BIG, ONE", to_bow=380, to_stern=20)]
        for z, facts in (boat, tanker):
            lat, lon = globe(z)
            messages.append(dict(facts, type=1, lat=lat, lon=lon, second=(moment - 4) % 60))
        for message in messages:
            lines += pyais.encode_dict(message, talker_id="AI", sentence_type="VDM")
        lines += pyais.encode_dict(dict(type=1, mmsi=211000009, lat=60.001, lon=10))  # ourselves
    (folder / "nmea.log").write_text("\r\n".join(lines))


def add_camera(folder, fault):
    """Two frames a second. The fault lasts from 20 to 40 s."""
    (folder / "camera").mkdir()
    rig, rng, rows = json.loads((folder / "rig.json").read_text()), np.random.default_rng(0), []
    camera = dict(width=400, height=100, cam2img=[[FOCAL, 0, 200], [0, FOCAL, 50], [0, 0, 1]])
    (folder / "rig.json").write_text(json.dumps(dict(rig, camera=camera, camera_height=3)))
    for number, time in enumerate(np.arange(0.2, 60, 0.5)):
        failing = 20 < time < 40
        if not (failing and fault == "frozen"):
            image = rng.integers(90, 120, (100, 400, 3), np.uint8)
            column = round(200 + FOCAL * np.tan(np.angle(BUOY[0] - 5 * time)))
            image[48:52, column - 1 : column + 1] = 255
        if not (failing and fault == "silent"):
            shown = image // 16 if failing and fault == "dark" else image
            cv2.imwrite(str(folder / f"camera/{number}.png"), shown)
            rows.append(f"{START + time},{number}.png")
    (folder / "camera.csv").write_text("\n".join(rows))


def white_box(image):
    x, y, width, height = cv2.boundingRect((image[..., 0] == 255).astype(np.uint8))
    return [Box2D((x, y, x + width, y + height), "buoy")] * (width > 0)
