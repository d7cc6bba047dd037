"""The temporal, contemporaneous and between-person networks, with each variable in the same place in all three.

As is the custom of psychological networks (qgraph), nodes stand on a circle, the width of an edge shows its size, and
positive edges are blue. Negative ones are red and dashed, so that print in grey keeps the sign. One unit is one point.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ..errors import LimitError
from .charts_sheet import Sheet
from .diagram.pen import Pen
from .diagram.routing import Points
from .number_styles import short_number

MOST_NODES = 40

_TITLES = {"temporal": "Temporal", "contemporaneous": "Contemporaneous", "between": "Between-person"}
_POSITIVE, _NEGATIVE = "#1f5fa8", "#c8372d"
_WIDEST = 3.2
_NODE = 4.5  # radius
_LOOP = 7.0
_NAME_SIZE = 7.5
_PAGE = 7.2 * 72
_GAP = 8.0
_KEY = 26.0  # the room below a network for the key to its widths


class Networks(Protocol):
    @property
    def frames(self) -> Mapping[str, pd.DataFrame]: ...
    @property
    def p_values(self) -> Mapping[str, pd.DataFrame]: ...
    @property
    def description(self) -> str: ...


class _Edge(NamedTuple):
    tail: str
    head: str
    weight: float


def draw_networks(networks: Networks, alpha: float | None) -> Figure:
    """Edges with a p-value of `alpha` or more are left out."""
    frames = networks.frames
    names = _ring_order(frames)
    caption = f"{networks.description} Blue: positive. Red and dashed: negative."
    if alpha is not None:
        caption += f" Shown are edges with p < {alpha:g}."
    sheet = Sheet([*names, caption])
    labels = {name: sheet.broken(name, 0.8) for name in names}
    sizes = {name: complex(*sheet.lettering.size(label, _NAME_SIZE)) for name, label in labels.items()}
    directions = dict(zip(names, 1j * np.exp(-2j * np.pi * np.arange(len(names)) / len(names)), strict=True))
    radius = max(44.0, 6.5 * len(names))

    def label_centre(name: str, clearance: float) -> complex:
        """Outside the ring, as near as its box allows."""
        out, half = directions[name], sizes[name] / 2
        lean = complex(np.clip(3 * out.real, -1, 1) * half.real, np.clip(1.5 * out.imag, -1, 1) * half.imag)
        return complex(out * (radius + clearance) + lean)

    clearances = {key: _NODE + 3 + (1.6 * _LOOP if key == "temporal" else 0) for key in frames}
    extents = [(label_centre(name, max(clearances.values())), sizes[name] / 2) for name in names]
    half_width = max(radius + 20, *(abs(centre.real) + half.real for centre, half in extents))
    half_height = max(radius + 20, *(abs(centre.imag) + half.imag for centre, half in extents))
    # A row of panels may be shrunk a little to fit the page. Otherwise it wraps.
    columns = max(1, min(len(frames), int(1.2 * _PAGE / (2 * half_width + _GAP))))
    scale = min(1.0, (_PAGE - 20) / (columns * (2 * half_width + _GAP)))
    size = complex(2 * half_width, 2 * half_height + _KEY) * scale / 72
    shape = (-(-len(frames) // columns), columns)
    axes = sheet.bare_panels(shape, len(frames), size, complex(_GAP / 72, 0.3), 0.1 + 0.3j, caption)
    for ax, (key, frame) in zip(axes, frames.items(), strict=True):
        ax.set(xlim=(-half_width, half_width), ylim=(-half_height - _KEY, half_height))
        ax.set_title(_TITLES[key], y=1.0, pad=5, weight="bold", **sheet.style(9.0))
        pen = Pen(ax, scale, sheet.lettering.families)
        edges = list(_edges(frame, networks.p_values[key], alpha, is_directed=key == "temporal"))
        places = {name: radius * directions[name] for name in names if name in frame.index or name in frame.columns}
        _draw_edges(pen, edges, places, is_directed=key == "temporal", key_height=-half_height - 12)
        for name, place in places.items():
            _draw_node(ax, place, scale)
            pen.text(label_centre(name, clearances[key]), labels[name], _NAME_SIZE, "_name")
    return sheet.figure


def _ring_order(frames: Mapping[str, pd.DataFrame]) -> list[str]:
    names = list(dict.fromkeys(name for frame in frames.values() for name in (*frame.columns, *frame.index)))
    if len(names) > MOST_NODES:
        raise LimitError(
            f"A network of {len(names):,} variables would be unreadable; the limit is {MOST_NODES}. "
            "Draw a part of the graphs that `networks()` gives."
        )
    return names


def _edges(frame: pd.DataFrame, p_values: pd.DataFrame, alpha: float | None, is_directed: bool) -> Iterator[_Edge]:
    """An edge without a p-value is fixed, and is shown."""
    weights, ps = frame.to_numpy(), p_values.to_numpy()
    is_shown = np.isfinite(weights) & (weights != 0)
    if alpha is not None:
        is_shown &= ~(ps >= alpha)
    for row, column in np.argwhere(is_shown if is_directed else np.triu(is_shown, 1)):
        yield _Edge(frame.index[row], frame.columns[column], float(weights[row, column]))


def _draw_edges(
    pen: Pen, edges: Sequence[_Edge], places: Mapping[str, complex], is_directed: bool, key_height: float
) -> None:
    if not edges:
        pen.text(1j * key_height, "no edge", _NAME_SIZE - 0.5, "_legend", style="italic")
        return
    largest = max(abs(edge.weight) for edge in edges)
    pairs = {(edge.tail, edge.head) for edge in edges}
    for tail, head, weight in sorted(edges, key=lambda edge: abs(edge.weight)):
        if tail == head:
            curve = _loop(places[tail])
        else:
            curve = _link(places[tail], places[head], bend=0.2 if (head, tail) in pairs else 0.0)
        pen.arrow(curve, heads=1 if is_directed else 0, role="_edge", **_look(weight / largest))
    for place, size in ((-46, largest), (4, largest / 3)):
        start, rounded = complex(place, key_height), float(f"{size:.0e}")
        pen.arrow(np.array([start, start + 16]), heads=0, role="_legend", **_look(rounded / largest))
        pen.text(start + 19, short_number(rounded), _NAME_SIZE - 0.5, "_legend", ha="left")


def _look(share: float) -> dict[str, Any]:
    """Of an edge that has this share of the largest size. Weak edges are paler."""
    width, strength = max(0.5, _WIDEST * abs(share)), 0.45 + 0.55 * min(1.0, 1.5 * abs(share))
    colour = 1 - strength * (1 - np.array(to_rgb(_POSITIVE if share > 0 else _NEGATIVE)))
    return {
        "colour": tuple(colour),
        "width": width,
        "dashes": () if share > 0 else (3 + 1.2 * width, 1.6 + 0.3 * width),
    }


def _link(start: complex, end: complex, bend: float) -> Points:
    """A straight line or a parabola, between the rims of two nodes."""
    t = np.linspace(0, 1, 80)
    curve: Points = start + (end - start) * t + 2j * bend * (end - start) * t * (1 - t)
    return np.compress((np.abs(curve - start) > _NODE) & (np.abs(curve - end) > _NODE + 1), curve)


def _loop(place: complex) -> Points:
    """On the outer side of a node."""
    out = place / abs(place)
    curve: Points = place + out * (_NODE + 0.55 * _LOOP - _LOOP * np.exp(-2j * np.pi * np.linspace(0, 1, 80)))
    return np.compress(np.abs(curve - place) > _NODE, curve)


def _draw_node(ax: Axes, place: complex, scale: float) -> None:
    style: dict[str, Any] = {"facecolor": "white", "edgecolor": "#222222", "linewidth": 0.9 * scale, "zorder": 3}
    ax.add_artist(Circle((place.real, place.imag), _NODE, label="_node", **style))
