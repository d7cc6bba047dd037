"""A page of small panels with a caption, laid out in inches so that no text depends on a layout engine."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ..data import plain
from ..system import Floats
from .diagram.lettering import Lettering
from .diagram.notebook import NotebookFigure

INK, BAND, FAINT = "black", "0.83", "0.45"
TITLE_SIZE, TEXT_SIZE, TICK_SIZE = 8.5, 7.5, 7.0
LINE = 0.15  # inches taken by a line of a title
TICK_ROOM = 0.52  # and by the numbers on a vertical axis

_WIDTH = 7.2  # the text block of a journal page
_MARGIN = 0.14


class Sheet:
    """`texts` holds all that the user wrote, so that fonts can be found for it."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.lettering = Lettering(texts)
        self.figure = NotebookFigure(facecolor="white")
        self.figure.set_layout_engine("none")

    def style(self, size: float) -> dict[str, Any]:
        return {"family": self.lettering.families, "size": size, "color": INK, "parse_math": False, "usetex": False}

    def broken(self, name: str, inches: float) -> str:
        """A name on one line if it fits, and else on several."""
        whole = self.lettering.printable(name)
        return whole if self.inches(whole) <= inches else self.lettering.name(name)

    def inches(self, text: str) -> float:
        return self.lettering.size(text, TITLE_SIZE)[0] / 72

    def panels(
        self, shape: tuple[int, int], count: int, size: complex, gap: complex, corner: complex, caption: str, below: str
    ) -> list[Axes]:
        """Row by row. Sizes are width + 1j * height, and `corner` is the room to the left and above."""
        axes = self._grid(shape, count, size, gap, corner, caption, 0.32 + (LINE if below else 0))
        first, last = axes[0].get_position(), axes[min(count, shape[1]) - 1].get_position()
        width, height = self.figure.get_size_inches()
        middle = complex((first.x0 + last.x1) / 2 * width, axes[-1].get_position().y0 * height - 0.24)
        self.write(middle, below, TITLE_SIZE, ha="center", va="top")
        for ax in axes:
            _dress(ax, 5 if size.imag > 0.8 else 4)
        return axes

    def bare_panels(
        self, shape: tuple[int, int], count: int, size: complex, gap: complex, corner: complex, caption: str
    ) -> list[Axes]:
        """Like `panels`, without ticks or frames."""
        axes = self._grid(shape, count, size, gap, corner, caption, 0.0)
        for ax in axes:
            ax.set_axis_off()
        return axes

    def _grid(
        self,
        shape: tuple[int, int],
        count: int,
        size: complex,
        gap: complex,
        corner: complex,
        caption: str,
        foot: float,
    ) -> list[Axes]:
        rows, columns = shape
        block = columns * (size.real + gap.real) - gap.real
        width = max(corner.real + block + 2 * _MARGIN, 3.4)
        lines = textwrap.wrap(self.lettering.printable(caption), int((width - 2 * _MARGIN) * 17))
        bottom = _MARGIN + 0.125 * len(lines) + foot
        height = bottom + rows * (size.imag + gap.imag) - gap.imag + corner.imag
        self.figure.set_size_inches(width, height)
        self.write(complex(_MARGIN, _MARGIN - 0.04), "\n".join(lines), TEXT_SIZE, ha="left", va="bottom")
        axes = []
        for row, column in (divmod(place, columns) for place in range(count)):
            left = corner.real + column * (size.real + gap.real)
            low = bottom + (rows - 1 - row) * (size.imag + gap.imag)
            axes.append(self.figure.add_axes((left / width, low / height, size.real / width, size.imag / height)))
        return axes

    def wrapped(self, titles: Sequence[str], columns: int, most: complex, caption: str, below: str) -> list[Axes]:
        """A titled panel for each of `titles`, no larger than `most`."""
        width = min((_WIDTH - 2 * _MARGIN) / columns - TICK_ROOM - 0.08, most.real)
        texts = ["\n".join(self.broken(line, width) for line in title.split("\n")) for title in titles]
        above = 0.1 + LINE * (1 + max(text.count("\n") for text in texts))
        shape = (-(-len(titles) // columns), columns)
        gap, corner = complex(TICK_ROOM + 0.08, above + 0.26), complex(TICK_ROOM + 0.06, above + 0.06)
        axes = self.panels(shape, len(titles), complex(width, most.imag), gap, corner, caption, below)
        for ax, text in zip(axes, texts, strict=True):
            ax.set_title(text, y=1.0, pad=4, **self.style(TITLE_SIZE))
        return axes

    def write(self, at: complex, text: str, size: float, **style: Any) -> None:
        """At so many inches from the lower left corner."""
        width, height = self.figure.get_size_inches()
        self.figure.text(at.real / width, at.imag / height, text, **self.style(size), **style)

    def time_axis(self, axes: Sequence[Axes], index: pd.Index) -> Any:
        """Where each entry of `index` stands on the horizontal axes, which are given ticks for it."""
        room = axes[0].get_position().width * self.figure.get_size_inches()[0]
        most = max(3, int(room / 0.6))
        if isinstance(index, pd.PeriodIndex | pd.DatetimeIndex) and 1700 < index.year.min() <= index.year.max() < 2250:
            dates = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index.tz_localize(None)
            for ax in axes:
                locator = AutoDateLocator(minticks=2, maxticks=max(most, 4))  # type: ignore[no-untyped-call]
                labels = ConciseDateFormatter(locator, show_offset=False, usetex=False)  # type: ignore[no-untyped-call]
                ax.xaxis.set(major_locator=locator, major_formatter=labels)
            return dates.to_numpy()
        if index.dtype.kind in "iuf":
            for ax in axes:
                ax.xaxis.set_major_locator(MaxNLocator(most, integer=index.dtype.kind != "f", steps=[1, 2, 5, 10]))
                ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.10g}"))
            return index.to_numpy(np.float64)
        keys = index.get_level_values(0)
        firsts = np.flatnonzero(~keys.duplicated())
        longest = max(len(plain(key)) for key in keys[firsts[[0, -1]]])
        ticks = firsts[:: -(-len(firsts) // max(1, int(room / (0.065 * longest + 0.25))))]
        for ax in axes:
            ax.set_xticks(ticks, [self.lettering.printable(plain(key)) for key in keys[ticks]], **self.style(TICK_SIZE))
        return np.arange(len(index), dtype=np.float64)


def _dress(ax: Axes, ticks: int) -> None:
    ax.set_facecolor("white")
    ax.grid(False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(linewidth=0.6, color=INK)
    ax.tick_params(labelsize=TICK_SIZE, length=2.5, width=0.6, pad=2, colors=INK)
    ax.yaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], min_n_ticks=2))
    ax.yaxis.set_major_formatter(FuncFormatter(_tick))
    ax.margins(x=0.02, y=0.08)


def _tick(value: float, _: int) -> str:
    """The whole number, since an offset or a power in the corner would run into the title."""
    if value and not 1e-3 <= abs(value) < 1e6:
        digits, power = f"{value:.5e}".split("e")
        text = f"{float(digits):g}e{int(power)}"
    else:
        text = f"{value:.8g}"
    return text.replace("-", "\u2212")


def whole_number_axis(ax: Axes, room: int) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(room, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def curve(ax: Axes, x: Any, values: Floats, **style: Any) -> None:
    """A line, with a dot for each value that has no neighbour to be joined to."""
    is_known = np.pad(~np.isnan(values), 1)
    is_alone = is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]
    dots = {"marker": "o", "markersize": 2.2, "markevery": is_alone.tolist()} if is_alone.any() else {}
    ax.plot(x, values, **{"color": INK, "linewidth": 1.0, "linestyle": "-", **dots, **style})


def band(ax: Axes, x: Any, lower: Floats, upper: Floats) -> None:
    is_known = np.pad(np.isfinite(lower) & np.isfinite(upper), 1)
    ax.fill_between(x, lower, upper, where=is_known[1:-1].tolist(), color=BAND, linewidth=0)
    if (is_alone := is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]).any():
        ax.vlines(x[is_alone], lower[is_alone], upper[is_alone], color=BAND, linewidth=4, zorder=1)


def remark(ax: Axes, text: str) -> None:
    ax.text(
        0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", size=TICK_SIZE, color=FAINT, style="italic"
    )
