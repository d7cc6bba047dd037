"""Putting a scene and its legend on matplotlib axes. One unit of the axes is one point at full size."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, Polygon, Rectangle

from ...errors import LimitError, OptionError
from ...identifiability import Status
from ...syntax import Specification
from ..diagram_content import PLAIN, Content, Estimates, Look, Stroke, describe, time_name
from .lettering import LABEL_SIZE, LINE_HEIGHT, NAME_SIZE, Lettering
from .notebook import NotebookFigure
from .routing import HEAD_LENGTH, Points, along, length_of
from .scene import Scene, compose

# Nodes and arrows past which nobody could read the picture.
COMPACT_LIMITS = (80, 250)
UNROLLED_LIMITS = (200, 500)

_MARGIN = 8.0
_LEGEND_LINE = 13.0
_SAMPLE = 24.0  # the length of an arrow in the legend
_DASHES = {"solid": (), "dashed": (4.5, 2.5), "dotted": (1.2, 1.8)}


def draw_diagram(
    specification: Specification,
    *,
    verdicts: Mapping[str, Status] | None = None,
    estimates: Estimates | None = None,
    steps: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The path diagram: compact, or unrolled over `steps` time steps.

    `verdicts` and `estimates` (with p-values) are keyed by row name. A new figure takes the size that the diagram
    needs. On given axes the diagram is scaled to fit, text included.
    """
    if ax is not None and not isinstance(ax, Axes):
        raise OptionError(f"ax= takes one matplotlib Axes, not {type(ax).__name__}.")
    content = describe(specification, verdicts, estimates, steps)
    _check_size(content)
    lettering = Lettering([*(n.variable + n.note for n in content.nodes), *(arrow.text for arrow in content.arrows)])
    scene = compose(content, lettering)
    entries, legend_size = _lay_out_legend(content, lettering, max(scene.high.real - scene.low.real, 230))
    width = max(scene.high.real - scene.low.real, legend_size.real) + 2 * _MARGIN
    left = (scene.low.real + scene.high.real - width) / 2
    bottom = scene.low.imag - legend_size.imag - _MARGIN
    top = scene.high.imag + _MARGIN + (20 if steps else 0)
    if ax is None:
        figure = NotebookFigure(figsize=(width / 72, (top - bottom) / 72))
        figure.set_layout_engine("none")
        ax = figure.add_axes((0, 0, 1, 1))
    room = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    pen = _Pen(ax, min(room.width / width, room.height / (top - bottom)) * 72 / ax.figure.dpi, lettering.families)
    _draw_scene(pen, content, scene, lettering)
    for entry in entries:
        _draw_entry(pen, entry, complex(left + (width - legend_size.real) / 2, scene.low.imag))
    ax.set(xlim=(left, left + width), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return ax.figure.figure


def _check_size(content: Content) -> None:
    nodes, arrows = UNROLLED_LIMITS if content.steps else COMPACT_LIMITS
    if len(content.nodes) > nodes or len(content.arrows) > arrows:
        raise LimitError(
            f"A diagram of {len(content.nodes):,} nodes and {len(content.arrows):,} arrows would be unreadable; the "
            f"limits are {nodes} and {arrows}. {'Use fewer steps, draw' if content.steps else 'Draw'} a part of the "
            "model, or export DOT, which has no such limit."
        )


class _Pen(NamedTuple):
    ax: Axes
    scale: float
    families: list[str]

    def text(self, at: complex, text: str, size: float, role: str, **style: Any) -> None:
        font: dict[str, Any] = {
            "family": self.families,
            "size": size * self.scale,
            "style": "normal",
            "weight": "normal",
        }
        style = {"color": PLAIN.colour, "ha": "center", "va": "center_baseline", "zorder": 4, **style}
        if "\n" in text:
            style |= {"va": "center", "linespacing": 1.2}
        self.ax.text(at.real, at.imag, text, label=role, parse_math=False, usetex=False, **font, **style)

    def arrow(self, curve: Points, stroke: Stroke, look: Look, *, heads: bool = True) -> None:
        head = HEAD_LENGTH * (0.85 + 0.15 * look.width)
        share = min(0.45, head / length_of(curve)) if heads else 0
        for end in ([curve, curve[::-1]] if stroke == "dotted" else [curve]) if heads else []:
            base = along(end, np.array([1 - share]))[0]
            wing = 1j * (end[-1] - base) * (0.3 + 0.05 * look.width)
            corners = [(point.real, point.imag) for point in (end[-1], base + wing, base - wing)]
            self.ax.add_artist(Polygon(corners, facecolor=look.colour, linewidth=0, zorder=2, clip_on=False))
        # Drawn from the head, so that a dash always meets it.
        line = along(curve, np.linspace(1 - 0.9 * share, 0.9 * share * (stroke == "dotted"), min(len(curve), 48)))
        dashes = tuple(length / look.width for length in _DASHES[stroke])
        style: Any = (0, dashes) if dashes else "-"
        width = look.width * self.scale
        self.ax.add_artist(
            Line2D(line.real, line.imag, color=look.colour, lw=width, ls=style, solid_capstyle="butt", zorder=1)
        )


def _draw_scene(pen: _Pen, content: Content, scene: Scene, lettering: Lettering) -> None:
    for node, name, centre, half in zip(
        content.nodes, scene.names, scene.shapes.centres, scene.shapes.halves, strict=True
    ):
        style: dict[str, Any] = {"edgecolor": PLAIN.colour, "linewidth": 0.9 * pen.scale, "zorder": 3, "label": "_node"}
        size = (2 * half.real, 2 * half.imag)
        if node.is_latent:
            pen.ax.add_artist(Ellipse((centre.real, centre.imag), *size, facecolor="#f0f0f0", **style))
        else:
            pen.ax.add_artist(
                Rectangle(((centre - half).real, (centre - half).imag), *size, facecolor="white", **style)
            )
        pen.text(centre + 0.5j * LINE_HEIGHT * LABEL_SIZE * bool(node.note), name, NAME_SIZE, "_name")
        if node.note:
            below = centre - 0.5j * (lettering.size(name, NAME_SIZE)[1] + 1)
            pen.text(below, lettering.printable(node.note), LABEL_SIZE, "_variance", color=_ink(node.look))
    backing = {"boxstyle": "square,pad=0.2", "facecolor": "white", "linewidth": 0}
    for k, arrow in enumerate(content.arrows):
        pen.arrow(scene.routes.curves[k], arrow.stroke, arrow.look)
        if arrow.text:
            pen.text(scene.routes.labels[k], scene.texts[k], LABEL_SIZE, "_mark", color=_ink(arrow.look), bbox=backing)
    if content.steps:
        for step, columns in enumerate(scene.shapes.centres.real.reshape(content.steps, -1)):
            at = complex((columns.min() + columns.max()) / 2, scene.high.imag + 13)
            pen.text(at, time_name(content.steps - 1 - step), NAME_SIZE + 1, "_time")


def _ink(look: Look) -> str:
    """Thin lines may be grey, but text must stay legible."""
    return "#555555" if look.width < PLAIN.width else look.colour


class _Entry(NamedTuple):
    at: complex  # from the legend's top left corner
    text: str
    stroke: Stroke | None
    look: Look | None


def _lay_out_legend(content: Content, lettering: Lettering, width: float) -> tuple[list[_Entry], complex]:
    """Kinds of arrow, marks and notes each start a line."""
    has_kinds = set(content.strokes) - {"solid"}
    groups: list[list[_Entry]] = [
        [_Entry(0, text, stroke, None) for stroke, text in content.strokes.items() if has_kinds],
        [_Entry(0, f"{look.symbol} {look.meaning}".strip(), "solid", look) for look in content.looks],
        [_Entry(0, note, None, None) for note in content.notes],
    ]
    entries, widest, y = [], 0.0, -6.0
    for group in groups:
        x = np.inf
        for entry in group:
            length = lettering.size(entry.text, LABEL_SIZE)[0] + (_SAMPLE + 5 if entry.stroke else 0)
            if x + length > width:
                x, y = 0.0, y - _LEGEND_LINE
            entries.append(entry._replace(at=complex(x, y)))
            widest, x = max(widest, x + length), x + length + 14
    return entries, complex(widest, _LEGEND_LINE / 2 - y if entries else 0)


def _draw_entry(pen: _Pen, entry: _Entry, corner: complex) -> None:
    at = corner + entry.at
    if entry.stroke:
        pen.arrow(np.array([at, at + _SAMPLE]), entry.stroke, entry.look or PLAIN, heads=entry.look is None)
        at += _SAMPLE + 5
    pen.text(at, entry.text, LABEL_SIZE, "_legend", ha="left")
