"""The tracks of the ship's own sensors. Radar and camera update the same filters."""

import math
from collections import deque

import numpy as np
from scipy.spatial import KDTree

from gaussianfusion.geometry.ellipses import mahalanobis, oriented, variance_along
from gaussianfusion.tracking.association import Batch, Pairs, pairs_by_bearing, pairs_by_place
from gaussianfusion.tracking.filters import Estimates, Observations
from gaussianfusion.tracking.life import Life
from gaussianfusion.tracking.measurements import Measurement, Scan, Source, Start
from gaussianfusion.tracking.motion import judge_motion
from gaussianfusion.tracking.shadows import in_shadow

_SLOWEST_TURN = 3.0  # seconds, which a radar is taken to need until its rate is known
_MAX_INTERVAL = 15.0  # seconds between a sensor's scans; a longer one is an outage
# A sensor holds a track that it saw within this many of its intervals, or this many seconds.
_HOLDING_SCANS, _HOLDING_SECONDS = 3.5, 2.0
_NEXT_LOOK = 1.3  # intervals, with room for a clock that jitters
_SAME_ECHO_SECONDS = 0.05
_RANGE_TRUST_SECONDS = 6.0  # for which a track's range outweighs a camera that disagrees
# A detector's errors last: this many seconds of frames count as one sighting.
_BEARING_SECONDS, _ROUGH_RANGE_SECONDS = 0.5, 4.0
_PARALLAX_ANGLE = 0.04  # radians; a smaller change of bearing tells little of the range
_DUPLICATE_GATE = 9.0  # squared Mahalanobis distance, of the places and of the velocities
_SAME_SPEED = 0.7  # m/s, the deviation between two tracks of one object beyond what they state
_LAND_TURNS, _NEW_LAND_TURNS = 3, 12  # A new track needs longer, to show that it moves.
# The odds against clutter that a plot needs, to update a confirmed track or a camera's own track.
_HELD_ODDS, _FIRST_ECHO_ODDS = 0.5, 12.0
_HIDDEN_COASTS = 4  # times `max_coast`, for which a track in a shadow is kept
_HULL_GATE = 8.0  # squared, in an outline's own covariance, where its ends lie at about 3


class SensorTracks:
    """`lives[i]` and row i of `estimates` are one track, at `time`.

    Attributes:
        ended: The confirmed tracks that were given up or merged. The caller empties it.
    """

    def __init__(self, max_coast: float) -> None:
        self.max_coast, self.time = max_coast, -math.inf
        self.lives: list[Life] = []
        self.estimates = Estimates.empty()
        self.ended: list[tuple[Life, Estimates, bool]] = []  # and whether it was lost
        self._scan_times: dict[Source, deque[float]] = {}
        self._intervals: dict[Source, float] = dict(radar=_SLOWEST_TURN)  # type: ignore[dict-item]
        self._scans = 0

    def advance(self, time: float) -> None:
        """Predict to a later time, and give up the tracks that have been unseen for too long."""
        if time <= self.time:
            return
        self.estimates, self.time = self.estimates.predicted(time - self.time), time
        self._remove([row for row, life in enumerate(self.lives) if self._is_over(life)], lost=True)

    def holders(self, life: Life) -> list[Source]:
        """The sensors that have seen a track lately."""
        return [
            source
            for source, record in life.records.items()
            if self.time - record.last.time <= self._holding_seconds(source)
        ]

    def _holding_seconds(self, source: Source) -> float:
        # A radar's echo is up to a turn old when it arrives.
        scans = _HOLDING_SCANS + 1 if source == "radar" else _HOLDING_SCANS
        return max(_HOLDING_SECONDS, scans * self._intervals.get(source, 0.0))

    def _is_over(self, life: Life) -> bool:
        unseen = self.time - life.seen
        if life.confirmed and unseen <= min(self.max_coast, 2 * (life.seen - life.born)):
            return False
        lately_hidden = self.time - life.hidden <= self._holding_seconds("radar")
        if lately_hidden and unseen <= _HIDDEN_COASTS * self.max_coast:
            return False
        if life.is_by_evidence:
            return not self.holders(life) or (life.is_clutter and not life.confirmed)
        # A slow sensor always gets one more look before a track is given up.
        interval = max(self._intervals.get(source, 0.0) for source in life.records)
        return self.time - life.heard > max(_HOLDING_SECONDS, _NEXT_LOOK * interval)

    def _remove(self, rows: list[int], lost: bool) -> None:
        if not rows:
            return
        for row in rows:
            if self.lives[row].confirmed:
                self.ended.append((self.lives[row], self.estimates.rows(np.array([row])), lost))
        kept = np.delete(np.arange(len(self.lives)), rows)
        self.lives, self.estimates = [self.lives[row] for row in kept], self.estimates.rows(kept)

    def add_velocity(self, change: np.ndarray) -> None:
        """What seemed to lie still may then move, so each track's mode is judged anew."""
        means, covariances = self.estimates.combined()
        places = Observations(means[:, :2], covariances[:, :2, :2], np.zeros((len(means), 2, 2)))
        velocities = means[:, 2:] + change
        self.estimates = Estimates.start(places).with_velocities(velocities, _SAME_SPEED)
        self._confirm()

    def add(self, scan: Scan) -> list[Measurement]:
        """Take a scan. Returns its measurements that no likely track explains."""
        self._note_rate(scan)
        self.advance(scan.time)
        self._scans += 1
        batch = Batch.of(scan.measurements, self.time)
        by_place, by_bearing, replaced = self._associate(scan, batch)
        self._update(scan, batch, by_place, by_bearing)
        pairs = by_place.joined(by_bearing)
        self._note_misses(scan, pairs)
        self._confirm()
        explained = {column for row, column, _ in zip(*pairs) if self.lives[row].is_likely}
        self._remove(sorted({*replaced, *self._land_rows(scan)}), lost=False)
        self._start(scan, batch, np.delete(np.arange(len(scan.measurements)), pairs.columns))
        self._merge_duplicates()
        return [m for column, m in enumerate(scan.measurements) if column not in explained]

    def _note_rate(self, scan: Scan) -> None:
        times = self._scan_times.setdefault(scan.source, deque(maxlen=8))
        times.append(scan.time)
        steps = np.abs(np.diff(times))
        if len(steps := steps[steps <= _MAX_INTERVAL]):
            self._intervals[scan.source] = float(np.median(steps))

    def _associate(self, scan: Scan, batch: Batch) -> tuple[Pairs, Pairs, list[int]]:
        """The pairs by place and by bearing alone, and the new tracks that old ones replace."""
        confirmed = np.array([life.confirmed for life in self.lives], bool)
        held = confirmed & np.array([bool(self.holders(life)) for life in self.lives], bool)
        candidates = pairs_by_place(self.estimates, batch)
        free = np.ones(len(scan.measurements), bool)

        # A camera's vague range leaves a long gate, in which some clutter is always found.
        vague = np.array([life.lacks_echo for life in self.lives], bool) & (scan.source == "radar")
        odds = np.select([vague, confirmed], [_FIRST_ECHO_ODDS, _HELD_ODDS], 0.0)
        likely = candidates.beating(odds[candidates.rows] * batch.clutter[candidates.columns])

        # Held tracks choose first, or a stray sighting would soon steal a boat from its track.
        of_held = likely.between(held, free).assigned()
        free[of_held.columns] = False

        # A camera's range is often wrong where its bearing is right.
        ages = self.time - np.array([life.range_time for life in self.lives])
        waiting = held & (ages <= _RANGE_TRUST_SECONDS) & (scan.source == "camera")
        waiting[of_held.rows] = False
        by_bearing = pairs_by_bearing(self.estimates, batch, waiting, free).assigned()
        free[by_bearing.columns] = False

        # An unseen track has a wide gate. It takes only a measurement that continues a new track,
        # so that one stray sighting neither moves it nor renews its life.
        of_new = likely.between(~confirmed, free).assigned()
        repeated = np.zeros(len(free), bool)
        for row, column, density in zip(*of_new):
            repeated[column] = self.lives[row].is_promising(scan.measurements[column], density)
        unseen = confirmed & (~held | vague)
        unseen[of_held.rows] = False
        regained = candidates.between(unseen, repeated).assigned()
        replaced = np.isin(of_new.columns, regained.columns)
        for row, column in zip(regained.rows, regained.columns):
            new = self.lives[of_new.rows[of_new.columns == column][0]]
            self.lives[row].evidence = max(self.lives[row].evidence, new.evidence)
        by_place = of_held.joined(of_new.where(~replaced)).joined(regained)
        return by_place, by_bearing, of_new.rows[replaced].tolist()

    def _wants_range(self, life: Life, measurement: Measurement) -> bool:
        """A range is used once, and never in place of a better one."""
        if measurement.source == "camera" and "radar" in self.holders(life):
            return False
        if measurement.echo_time is not None:
            return measurement.echo_time > life.echo_time + _SAME_ECHO_SECONDS
        return not (measurement.rough_range and self.time - life.echo_time < _RANGE_TRUST_SECONDS)

    def _update(self, scan: Scan, batch: Batch, by_place: Pairs, by_bearing: Pairs) -> None:
        pairs = by_place.joined(by_bearing)
        with_range = np.arange(len(pairs.rows)) < len(by_place.rows)
        inflations = np.ones((len(pairs.rows), 2))  # of the variances, along and across
        for index, (row, column, density) in enumerate(zip(*pairs)):
            life, measurement = self.lives[row], scan.measurements[column]
            with_range[index] &= self._wants_range(life, measurement)
            inflations[index] = _inflation(life, measurement)
            life.hit(measurement, self._scans, self.time, density)
            if with_range[index]:
                life.take_range(measurement)
        estimates = self.estimates.rows(pairs.rows)
        means, doubts = estimates.combined()
        predicted = means[:, :2]
        seen, directions = batch.about(pairs.columns, predicted)
        bearings = batch.bearings(pairs.columns, predicted)
        stretch = oriented(directions, *np.sqrt(inflations).T)
        covariances = np.where(with_range[:, None, None], seen.covariances, bearings.covariances)
        places = np.where(with_range[:, None], seen.places, bearings.places)
        # While a track's range is vague, a slight change of bearing would pass for a parallax.
        slack = _PARALLAX_ANGLE**2 * variance_along(directions, doubts[:, :2, :2])
        covariances = stretch @ covariances @ stretch + oriented(directions, 0, slack)
        used = Observations(places, covariances, seen.lags)
        self.estimates.put(pairs.rows, estimates.updated(used))

    def _note_misses(self, scan: Scan, pairs: Pairs) -> None:
        places = self.estimates.combined()[0][:, :2]
        missed = scan.sees(places) if scan.sees else np.ones(len(self.lives), bool)
        missed[pairs.rows] = False
        for row in np.flatnonzero(missed):
            self.lives[row].miss(scan.source)
        if scan.source != "radar":
            return
        rows = [row for row in np.flatnonzero(missed) if self.lives[row].is_settled]
        spreads = np.array([self.lives[row].spread for row in rows]).reshape(-1, 2, 2)
        objects = [scan.measurements[c] for row, c, _ in zip(*pairs) if self.lives[row].confirmed]
        for row, hidden in zip(rows, in_shadow(places[rows], spreads, objects)):
            if hidden:
                self.lives[row].hidden = self.time

    def _land_rows(self, scan: Scan) -> list[int]:
        """The tracks that stand still where the radar has since found land."""
        if scan.inland is None:
            return []
        rows = []
        for row, inland in enumerate(scan.inland(self.estimates.combined()[0][:, :2]).tolist()):
            life = self.lives[row]
            suspect = inland and not life.moving and not life.is_known_to_camera
            life.turns_inland = life.turns_inland + 1 if suspect else 0
            if life.turns_inland > (_LAND_TURNS if life.confirmed else _NEW_LAND_TURNS):
                rows.append(row)
        return rows

    def _confirm(self) -> None:
        was_moving = np.array([life.moving for life in self.lives], bool)
        for life, moving in zip(self.lives, judge_motion(self.estimates, was_moving).tolist()):
            life.moving = moving
        ready = [i for i, life in enumerate(self.lives) if life.has_evidence and not life.confirmed]
        if ready:
            places = self.estimates.combined()[0][:, :2]
            for row in ready:
                self.lives[row].confirmed = not self._is_on_a_hull(places[row], places)

    def _is_on_a_hull(self, place: np.ndarray, places: np.ndarray) -> bool:
        """A long ship's echo breaks into pieces, which are not further objects."""
        rows = [row for row, life in enumerate(self.lives) if life.confirmed]
        spreads = np.array([self.lives[row].spread for row in rows]).reshape(-1, 2, 2)
        return bool((mahalanobis(place - places[rows], spreads + np.eye(2)) < _HULL_GATE).any())

    def _start(self, scan: Scan, batch: Batch, columns: np.ndarray) -> None:
        columns = columns[[scan.measurements[c].start is not Start.NONE for c in columns]]
        for column in columns:
            measurement = scan.measurements[column]
            life = Life(measurement.time)
            life.hit(measurement, self._scans, self.time, None)
            life.take_range(measurement)
            self.lives.append(life)
        self.estimates = self.estimates.joined(Estimates.start(batch.observations.rows(columns)))

    def _merge_duplicates(self) -> None:
        rows = np.flatnonzero([life.confirmed for life in self.lives])
        if len(rows) < 2:
            return
        means, covariances = self.estimates.rows(rows).combined()
        areas = covariances[:, :2, :2] + [self.lives[row].bias for row in rows]
        sizes = np.trace(areas, axis1=1, axis2=2)
        # Each track looks for surer ones, so its own size bounds how far they can be.
        radii = np.sqrt(2 * _DUPLICATE_GATE * sizes)
        near = KDTree(means[:, :2]).query_ball_point(means[:, :2], radii)
        vague, sure = np.repeat(np.arange(len(rows)), list(map(len, near))), np.concatenate(near)
        gaps, both = means[vague] - means[sure], covariances[vague] + covariances[sure]
        apart = mahalanobis(gaps[:, :2], areas[vague] + areas[sure])
        unlike = mahalanobis(gaps[:, 2:], both[:, 2:, 2:] + _SAME_SPEED**2 * np.eye(2))
        same = (sizes[vague] > sizes[sure]) & (np.maximum(apart, unlike) < _DUPLICATE_GATE)
        merged: list[int] = []
        for index in np.flatnonzero(same)[np.argsort(apart[same])]:
            dropped, kept = rows[vague[index]], rows[sure[index]]
            if dropped not in merged and kept not in merged and self._merge(dropped, kept):
                merged.append(dropped)
        self._remove(merged, lost=False)

    def _merge(self, dropped_row: int, kept_row: int) -> bool:
        """The surer state lives on, under the older id. False if they are two objects."""
        dropped, kept = self.lives[dropped_row], self.lives[kept_row]
        if dropped.was_seen_beside(kept) or not self.holders(kept):
            return False
        if kept.id is None or (dropped.id is not None and dropped.born < kept.born):
            kept.id, dropped.id = dropped.id, kept.id
        kept.absorb(dropped)
        return True


def _inflation(life: Life, measurement: Measurement) -> tuple[float, float]:
    """The factors, along and across, by which a sighting tells less than its covariance says."""
    record = life.records.get(measurement.source)
    if record is None or measurement.clutter is not None:
        return 1.0, 1.0
    elapsed = max(abs(measurement.time - record.last.time), 1e-3)
    across = max(1.0, _BEARING_SECONDS / elapsed)
    if measurement.echo_time is not None:
        return 1.0, across
    along = max(1.0, _ROUGH_RANGE_SECONDS / elapsed) if measurement.rough_range else across
    return along, along if measurement.viewpoint is None else across
