"""A converted folder's frames as sequences in time, each in one world frame."""

from itertools import groupby

import numpy as np

from gaussianfusion.datasets.schema import Frame
from gaussianfusion.geometry.geodesy import world2world


def by_sequence(frames: list[Frame]) -> list[list[Frame]]:
    """Each in order of time."""
    ordered = sorted(frames, key=lambda frame: (frame["sequence"], frame["timestamp"]))
    return [list(group) for _, group in groupby(ordered, lambda frame: frame["sequence"])]


def spaced(frames: list[Frame], every: float) -> list[Frame]:
    """By sequence and time, and at least `every` seconds apart. Pictures without times all stay."""
    chosen = []
    for sequence in by_sequence(frames):
        last, is_timed = -np.inf, any(frame["timestamp"] for frame in sequence)
        for frame in sequence:
            if frame["timestamp"] - last >= 0.99 * every or not is_timed:
                chosen.append(frame)
                last = frame["timestamp"]
    return chosen


def in_one_world(sequence: list[Frame]) -> list[Frame]:
    """Copies of a sequence's frames, whose `cam2world` runs on where the origin moves.

    Each world is laid against the one before it. The result is right between neighbouring
    frames, and is not for a chart.
    """
    copies, origin, world2first = [], None, np.eye(4)
    for frame in (original.copy() for original in sequence):
        if "cam2world" in frame and "origin" in frame:
            latitude, longitude = frame.pop("origin")
            world2first = world2first @ world2world((latitude, longitude), origin)
            origin = latitude, longitude
            frame["cam2world"] = (world2first @ frame["cam2world"]).tolist()
        copies.append(frame)
    return copies
