"""Charts, as Matplotlib figures that belong to no window."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

MODEL_COLOURS = dict(
    orange=(0, 150, 255),
    red=(60, 60, 255),
    yellow=(0, 240, 255),
    pink=(230, 120, 255),
    white=(255, 255, 255),
    blue=(255, 130, 60),
)
"""In BGR, for several models on one frame."""


def chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def curve(x: np.ndarray, y: np.ndarray, x_label: str, y_label: str) -> Figure:
    """A line in the unit square."""
    figure, axes = chart(x_label, y_label)
    axes.plot(x, y)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    return figure


def error_against_range(ranges: np.ndarray, errors: np.ndarray) -> Figure:
    """Position errors (n,) in metres, NaN for a miss, with their running median."""
    figure, axes = chart("Range, m", "Position error, m")
    order = [index for index in np.argsort(ranges) if not np.isnan(errors[index])]
    axes.scatter(ranges[order], errors[order], s=7, alpha=0.4, linewidths=0)
    if len(order) >= 20:
        groups = np.array_split(order, min(10, len(order) // 10))
        medians = [[np.median(values[group]) for group in groups] for values in (ranges, errors)]
        axes.plot(*medians, color="C1", label="median")
        axes.legend()
    axes.set(xlim=(0, None), ylim=(0, None))
    return figure


def lines(x: np.ndarray, series: dict[str, np.ndarray], x_label: str, y_label: str) -> Figure:
    figure, axes = chart(x_label, y_label)
    for name, y in series.items():
        axes.plot(x, y, label=name)
    axes.legend(fontsize=6)
    return figure


def bars(settings: dict[str, list[float]], groups: tuple[str, ...], label: str) -> Figure:
    """A row of bars for each setting, one for each group."""
    figure, axes = chart(label, "Setting")
    figure.set_figheight(1.2 + 0.32 * len(settings))
    rows, height = np.arange(len(settings)), 0.8 / len(groups)
    for index, (group, values) in enumerate(zip(groups, zip(*settings.values()))):
        axes.barh(rows - 0.4 + (index + 0.5) * height, values, height, label=group)
    axes.set_yticks(rows, list(settings), fontsize=7)
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=len(groups), fontsize=7)
    return figure
