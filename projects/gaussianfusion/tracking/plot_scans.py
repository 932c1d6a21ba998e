"""A radar's turns into the tracker, with what has been learnt of land and clutter."""

import numpy as np

from gaussianfusion.radar.clutter_map import ClutterMap
from gaussianfusion.radar.land_map import LandMap
from gaussianfusion.radar.plot_finding import Plots
from gaussianfusion.tracking.measurements import Measurement, Scan, Start
from gaussianfusion.tracking.radar_yaw import steadied
from gaussianfusion.tracking.tracker import Tracker


class PlotFeeder:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.land, self._clutter = tracker, LandMap(), ClutterMap()

    def move(self, world2world: np.ndarray) -> None:
        """To another world frame, by the pose (4, 4) of this one there."""
        self.land.move(world2world)
        self._clutter.move(world2world)

    def add_turn(self, plots: Plots, end: float, antenna: np.ndarray, reach: float) -> None:
        """A turn that ended at `end`, from an `antenna` (2,) that sees `reach` metres."""
        plots = steadied(plots, antenna, self.tracker.landmarks)
        self.land.add_turn(plots, end, antenna, reach)
        starts = np.full(len(plots.times), Start.ANY)
        starts[self.land.inland(plots.places)] = Start.MOVING
        starts[self.land.ashore(plots.places) | plots.doubtful] = Start.NONE
        times, densities = plots.times.tolist(), self._clutter.density(plots, reach).tolist()
        measurements = [
            Measurement(
                times[index],
                "radar",
                plots.places[index],
                plots.covariances[index],
                viewpoint=antenna,
                bias=plots.biases[index],
                spread=plots.spreads[index],
                clutter=densities[index],
                start=start,
            )
            for index, start in enumerate(starts)
        ]
        scan = Scan(
            "radar",
            end,
            measurements,
            lambda places: np.hypot(*(places - antenna).T) < reach,
            self.land.inland,
        )
        strays = [stray.place for stray in self.tracker.add(scan)]
        self._clutter.add_strays(np.array(strays).reshape(-1, 2))
