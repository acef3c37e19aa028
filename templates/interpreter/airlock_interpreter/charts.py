"""The data of a Matplotlib figure, in the shapes that E2B's SDKs read."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import numpy
from matplotlib import dates
from matplotlib.category import UnitData
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import PathPatch, Wedge

Chart = dict[str, Any]

UNIT = re.compile(r"\s\((.+?)\)|\[(.+?)\]")


def tidy(number: float) -> float:
    """Without the noise that arithmetic on coordinates leaves."""
    return float(f"{number:.12g}")


def name(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def labels(x: Any, y: Any) -> Chart:
    chart: Chart = {}
    for letter, axis in (("x", x), ("y", y)):
        text = axis.get_label_text()
        unit = UNIT.search(text)
        chart[f"{letter}_label"] = text or None
        chart[f"{letter}_unit"] = unit and (unit[1] or unit[2])
    return chart


def scale(axis: Any) -> str:
    if isinstance(axis.get_major_locator(), dates.DateLocator):
        return "datetime"
    return "categorical" if isinstance(axis.units, UnitData) else str(axis.get_scale())


def values(axis: Any, places: Iterable[float]) -> list[Any]:
    """Coordinates as the dates, categories or numbers that they stand for."""
    numbers = numpy.ma.filled(numpy.ma.asarray(places, dtype=float), numpy.nan).tolist()
    match scale(axis):
        case "datetime":
            return [dates.num2date(n).isoformat() if numpy.isfinite(n) else None for n in numbers]
        case "categorical":
            categories = {place: text for text, place in axis.units._mapping.items()}
            return [categories.get(n, n) for n in numbers]
    return list(numbers)


def tick_label(axis: Any, place: float) -> str:
    """What a bar or a box at that place is called. In a group, it is beside its tick."""
    ticks = axis.get_ticklocs()
    texts = [label.get_text() for label in axis.get_ticklabels()]
    is_fixed = type(axis.get_major_locator()).__name__ == "FixedLocator"
    if len(ticks) > 0 and (is_fixed or scale(axis) == "categorical"):
        return str(texts[numpy.abs(ticks - place).argmin()])
    return str(values(axis, [place])[0]) if scale(axis) == "datetime" else f"{tidy(place):.12g}"


def points(axes: Any, kind: str, series: list[tuple[str, Any]]) -> Chart:
    chart: Chart = {"type": kind, **labels(axes.xaxis, axes.yaxis), "elements": []}
    for letter, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        ticks = axis.get_ticklocs()
        chart[f"{letter}_scale"] = scale(axis)
        chart[f"{letter}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
        chart[f"{letter}_ticks"] = (
            values(axis, ticks) if scale(axis) == "datetime" else [float(tick) for tick in ticks]
        )
    for label, xy in series:
        pairs = zip(values(axes.xaxis, xy[:, 0]), values(axes.yaxis, xy[:, 1]), strict=True)
        chart["elements"].append({"label": label, "points": list(pairs)})
    return chart


def data_lines(axes: Any) -> list[Any]:
    """Not those that only mark a level, or stand in a legend."""
    return [
        line
        for line in axes.lines
        if line.get_transform() == axes.transData and len(line.get_xydata()) > 0
    ]


def pie(axes: Any) -> Chart | None:
    if not axes.patches or not all(isinstance(patch, Wedge) for patch in axes.patches):
        return None
    # Matplotlib works out the angles in single precision.
    wedges = [
        {"label": w.get_label(), "angle": round(float(abs(w.theta2 - w.theta1)), 4), "radius": w.r}
        for w in axes.patches
    ]
    return {"type": "pie", "elements": wedges}


def bars(axes: Any) -> Chart | None:
    """The categories are x, whichever way the bars lie."""
    groups = [group for group in axes.containers if isinstance(group, BarContainer)]
    if not groups:
        return None
    flat = groups[0].orientation == "horizontal"
    across, along = (axes.yaxis, axes.xaxis) if flat else (axes.xaxis, axes.yaxis)
    elements = [
        {
            "label": tick_label(across, bar.get_center()[1 if flat else 0]),
            "group": name(group, f"Group {index}"),
            "value": float(bar.get_width() if flat else bar.get_height()),
        }
        for index, group in enumerate(groups)
        for bar in group
    ]
    return {"type": "bar", **labels(across, along), "elements": elements}


def box(outline: Any, parts: list[Any], axis: Any) -> Chart | None:
    """From the two whiskers, two caps, median and outliers. Each point is (place, value)."""
    if [len(part) for part in parts[:5]] != [2] * 5:
        return None
    low, high, _, _, median = parts[:5]
    place = low[0][0]
    if not (
        place == low[1][0] == high[0][0] == high[1][0]
        and median[0][1] == median[1][1]
        and low[0][1] in outline[:, 1]
        and high[0][1] in outline[:, 1]
    ):
        return None
    return {
        "label": tick_label(axis, place),
        "min": tidy(low[1][1]),
        "first_quartile": tidy(low[0][1]),
        "median": tidy(median[0][1]),
        "third_quartile": tidy(high[0][1]),
        "max": tidy(high[1][1]),
        "outliers": [tidy(value) for _, value in parts[-1]] if len(parts) > 5 else [],
    }


def boxes(axes: Any) -> Chart | None:
    """Matplotlib keeps no record of a box plot, but draws its parts in a fixed order."""
    drawn: list[tuple[Any, list[Any]]] = []
    for artist in axes.get_children():
        if isinstance(artist, PathPatch):
            drawn.append((artist.get_path().vertices, []))
        elif artist in axes.lines:
            xy = artist.get_xydata()
            if len(xy) > 4 and (xy[0] == xy[-1]).all() and artist.get_linestyle() != "None":
                drawn.append((xy, []))
            elif drawn:
                drawn[-1][1].append(xy)
    for across, along, step in ((axes.xaxis, axes.yaxis, 1), (axes.yaxis, axes.xaxis, -1)):
        elements = [
            box(outline[:, ::step], [part[:, ::step] for part in parts], across)
            for outline, parts in drawn
        ]
        if elements and all(elements):
            return {"type": "box_and_whisker", **labels(across, along), "elements": elements}
    return None


def scatter(axes: Any) -> Chart | None:
    clouds = [cloud for cloud in axes.collections if isinstance(cloud, PathCollection)]
    if not clouds or data_lines(axes):
        return None
    series = [(name(c, f"Dataset {n}"), c.get_offsets()) for n, c in enumerate(clouds)]
    return points(axes, "scatter", series)


def lines(axes: Any) -> Chart | None:
    if any(isinstance(cloud, PathCollection) for cloud in axes.collections):
        return None
    series = [(name(it, f"Line {n}"), it.get_xydata()) for n, it in enumerate(data_lines(axes))]
    return points(axes, "line", series) if series else None


def describe_axes(axes: Any) -> Chart:
    title = {"title": axes.get_title() or None}
    for reader in (pie, bars, boxes, scatter, lines) if axes.name == "rectilinear" else ():
        # A figure can hold anything, and its picture is worth having without the data.
        with contextlib.suppress(Exception):
            if chart := reader(axes):
                return chart | title
    return {"type": "unknown", "elements": [], **title}


def describe_figure(figure: Any) -> Chart | None:
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if not any(axes.has_data() for axes in plots):
        return None
    if len(plots) == 1:
        return describe_axes(plots[0])
    elements = [describe_axes(axes) for axes in plots]
    return {"type": "superchart", "title": figure.get_suptitle() or None, "elements": elements}
