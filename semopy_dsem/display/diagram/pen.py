"""Text and arrows on axes whose unit is one point at full size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from ..diagram_content import PLAIN
from .routing import HEAD_LENGTH, Points, along, length_of


class Pen(NamedTuple):
    """`role` is the label of what is drawn, by which it can be found among the axes' artists."""

    ax: Axes
    scale: float
    families: list[str]

    def text(self, at: complex, text: str, size: float, role: str, **style: Any) -> None:
        font = {"family": self.families, "size": size * self.scale, "style": "normal", "weight": "normal"}
        style = {"color": PLAIN.colour, "ha": "center", "va": "center_baseline", "zorder": 4, **font, **style}
        if "\n" in text:
            style |= {"va": "center", "linespacing": 1.2}
        self.ax.text(at.real, at.imag, text, label=role, parse_math=False, usetex=False, **style)

    def arrow(self, curve: Points, colour: Any, width: float, dashes: Sequence[float], heads: int, role: str) -> None:
        """With no head, one at the end of the curve, or one at each end. `dashes` are in points."""
        share = min(0.45, HEAD_LENGTH * (0.85 + 0.15 * width) / length_of(curve)) if heads else 0
        for end in [curve, curve[::-1]][:heads]:
            base = along(end, np.array([1 - share]))[0]
            wing = 1j * (end[-1] - base) * (0.3 + 0.05 * width)
            corners = [(point.real, point.imag) for point in (end[-1], base + wing, base - wing)]
            self.ax.add_artist(Polygon(corners, facecolor=colour, linewidth=0, zorder=2, clip_on=False))
        # Drawn from the head, so that a dash always meets it.
        line = along(curve, np.linspace(1 - 0.9 * share, 0.9 * share if heads == 2 else 0, min(len(curve), 48)))
        pattern: Any = (0, tuple(length / width for length in dashes)) if dashes else "-"
        style: dict[str, Any] = {"color": colour, "lw": width * self.scale, "ls": pattern, "solid_capstyle": "butt"}
        self.ax.add_artist(Line2D(line.real, line.imag, zorder=1, label=role, **style))
