"""Responses, forecasts, trajectories, autocorrelations, unit effects and power curves, in black and grey."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import plain
from ..dynamics import Responses
from ..errors import OptionError
from ..options import normal_multiple
from ..phrases import counted
from ..system import Floats
from .charts_sheet import (
    BAND,
    FAINT,
    INK,
    LINE,
    TICK_ROOM,
    TICK_SIZE,
    TITLE_SIZE,
    Sheet,
    band,
    curve,
    remark,
    whole_number_axis,
)

_GRID_SIDE = 8
_PANELS = 24
# Up to so many series take so many columns, in panels of this height.
_SERIES_LAYOUTS = ((1, 1, 2.0), (3, 1, 1.25), (10, 2, 1.05), (_PANELS, 3, 0.7))
_DASHED = (0, (3, 2))
_CURVES = [{"color": colour, "linestyle": style} for colour in (INK, "0.6") for style in ("-", "--", ":", "-.")]


def draw_responses(responses: Responses) -> Figure:
    """A grid with a column for each impulse. Past 8 by 8, the 24 responses that stand out most from zero."""
    frames = (responses.estimate, responses.lower, responses.upper, responses.std_err)
    causes, effects = (list(responses.estimate.columns.unique(level)) for level in (0, 1))
    values = np.array([frame.to_numpy() for frame in frames]).reshape(4, -1, len(causes), len(effects))
    is_linked = (values[0] != 0).any(axis=0)
    if not is_linked.any():
        raise OptionError("These responses are all zero: no path leads from a cause to an effect in this time.")
    caption = responses.description
    if np.isfinite(values[1]).any():
        caption += f" Shaded: {responses.method}"
    starts, ends = np.flatnonzero(is_linked.any(axis=1)), np.flatnonzero(is_linked.any(axis=0))
    sheet = Sheet([*causes, *effects, caption])
    if min(len(starts), len(ends)) > 1 and max(len(starts), len(ends)) <= _GRID_SIDE:
        names = [causes[i] for i in starts], [effects[i] for i in ends]
        _response_grid(sheet, values[:3, :, starts][..., ends], *names, caption)
        return sheet.figure

    pairs = np.argwhere(is_linked)
    if len(pairs) > _PANELS:
        caption += f" Shown are the {_PANELS} clearest of {len(pairs):,} responses; cause= and effect= choose others."
        with np.errstate(all="ignore"):
            sizes = np.abs(values[0]) / (1.0 if np.isnan(values[3]).all() else values[3])
        clarity = np.where(np.isfinite(sizes), sizes, 0.0).max(axis=0)[is_linked]
        is_own = np.array([causes[cause] == effects[effect] for cause, effect in pairs])
        pairs = pairs[np.sort(np.lexsort((-clarity, is_own))[:_PANELS])]
    columns = _columns(len(pairs))
    titles = [f"{causes[cause]} \u2192 {effects[effect]}" for cause, effect in pairs]
    if max(map(sheet.inches, titles)) > min(6.9 / columns - 0.6, 2.2):
        titles = [f"{causes[cause]}\n\u2192 {effects[effect]}" for cause, effect in pairs]
    axes = sheet.wrapped(titles, columns, _lag_panel(len(pairs)), caption, "Lag")
    for ax, (cause, effect) in zip(axes, pairs, strict=True):
        _response(ax, values[:3, :, cause, effect], 6)
    return sheet.figure


def _columns(panels: int) -> int:
    if panels == 4:
        return 2
    return min(panels, 3) if panels <= 9 else 4


def _lag_panel(panels: int) -> complex:
    return 2.2 + (0.85j if panels > 9 else 1.3j)


def _response_grid(sheet: Sheet, values: Floats, causes: list[str], effects: list[str], caption: str) -> None:
    """`values` is (estimate and limits, lags, causes, effects). A row shares its scale unless that hides a response."""
    known = np.where(np.isfinite(values), values, 0.0)
    lows, highs = np.minimum(known.min(axis=(0, 1)), 0.0), np.maximum(known.max(axis=(0, 1)), 0.0)
    is_shared = _can_share_scales(lows, highs, np.equal.outer(causes, effects))
    labels = [sheet.broken(name, 0.9) for name in effects]
    left, between = 0.42 + max(map(sheet.inches, labels)) + TICK_ROOM - 0.08, 0.12 if is_shared else TICK_ROOM - 0.05
    width = float(np.clip((6.95 - left + between) / len(causes) - between, 0.62, 2.0))
    titles = [sheet.broken(name, width + between - 0.08) for name in causes]
    width = max(width, max(map(sheet.inches, titles)) + 0.08 - between)
    above = 0.38 + LINE * (1 + max(title.count("\n") for title in titles))
    size, shape = complex(width, max(0.66, 0.68 * width)), (len(effects), len(causes))
    axes = sheet.panels(shape, shape[0] * shape[1], size, complex(between, 0.16), complex(left, above), caption, "Lag")
    for place, ax in enumerate(axes):
        effect, cause = divmod(place, len(causes))
        _response(ax, values[:, :, cause, effect], 6 if width > 1.2 else 3)
        ax.tick_params(labelbottom=effect == len(effects) - 1)
        if is_shared and (low := lows[:, effect].min()) < (high := highs[:, effect].max()):
            ax.set_ylim(low - 0.08 * (high - low), high + 0.08 * (high - low))
            ax.tick_params(labelleft=not cause)
        elif lows[cause, effect] == highs[cause, effect]:
            ax.set_yticks([])
        if not effect:
            ax.set_title(titles[cause], y=1.0, pad=4, **sheet.style(TITLE_SIZE))
        if not cause:
            ax.set_ylabel(labels[effect], rotation=0, ha="right", va="center", **sheet.style(TITLE_SIZE))
            ax.yaxis.set_label_coords((0.06 - TICK_ROOM) / width, 0.5)
    page, first, last = sheet.figure.get_size_inches(), axes[0].get_position(), axes[-1].get_position()
    heading: dict[str, Any] = {"ha": "center", "va": "center", "style": "italic"}
    sheet.write(complex((first.x0 + last.x1) / 2 * page[0], page[1] - 0.17), "Impulse in", TITLE_SIZE, **heading)
    sheet.write(complex(0.2, (first.y1 + last.y0) / 2 * page[1]), "Response of", TITLE_SIZE, rotation=90, **heading)


def _can_share_scales(lows: Floats, highs: Floats, is_own: Any) -> bool:
    """False if the units of some variable would flatten all that it does to others, or all that others do to it."""
    rows = highs.max(axis=0) - lows.min(axis=0)
    shares = np.where(is_own, 0.0, highs - lows) / np.where(rows > 0, rows, 1.0)
    largest = np.concatenate([shares.max(axis=0), shares.max(axis=1)])
    return bool(((largest == 0) | (largest > 0.1)).all())


def _response(ax: Axes, values: Floats, ticks: int) -> None:
    estimate, lower, upper = values
    lags = np.arange(len(estimate))
    whole_number_axis(ax, ticks)
    margin = 0.03 * lags[-1] or 0.5
    ax.set_xlim(-margin, lags[-1] + margin)
    if np.isnan(estimate).all() or not estimate.any():
        remark(ax, "no effect" if not estimate.any() else "not\nidentified")
        return
    ax.axhline(0.0, color=FAINT, linewidth=0.5, linestyle=_DASHED)
    band(ax, lags, lower, upper)
    curve(ax, lags, estimate)
    if np.isnan(estimate).any():
        remark(ax, "partly not\nidentified")


def draw_forecast(history: pd.DataFrame, forecast: Sequence[pd.DataFrame], level: float, unit: Hashable) -> Figure:
    """`forecast` holds the mean and its lower and upper limits, for one unit. `history` has the same columns."""
    caption = f"Solid: observed. Dashed: forecast. Shaded: {100 * level:g}% interval."
    index, past = history.index.append(forecast[0].index), len(history)
    sheet, axes = _series_panels(history.columns, index, caption, unit)
    x = sheet.time_axis(axes, index)
    for ax, name in zip(axes, history.columns, strict=False):
        seen, parts = history[name].to_numpy(), np.array([frame[name].to_numpy() for frame in forecast])
        curve(ax, *_parted_by_day(history.index, x[:past], seen), linewidth=0.9)
        if past and not np.isnan(seen[-1]):
            parts = np.column_stack([np.full(3, seen[-1]), parts])
        if past:
            ax.axvline(x[past - 1], color=FAINT, linewidth=0.5, linestyle=(0, (1, 2)))
        ahead = x[-parts.shape[1] :]
        band(ax, ahead, parts[1], parts[2])
        curve(ax, ahead, parts[0], linestyle=(0, (3.5, 1.5)))
    return sheet.figure


def draw_trajectories(paths: Sequence[pd.DataFrame], level: float, unit: Hashable) -> Figure:
    """`paths` holds the smoothed mean and its lower and upper limits, for one unit."""
    caption = f"Latent variables given all the data. Shaded: {100 * level:g}% interval."
    index = paths[0].index
    sheet, axes = _series_panels(paths[0].columns, index, caption, unit)
    positions = sheet.time_axis(axes, index)
    for ax, name in zip(axes, paths[0].columns, strict=False):
        x, values = _parted_by_day(index, positions, np.column_stack([frame[name].to_numpy() for frame in paths]))
        mean, lower, upper = values.T
        if len(x) > 4000:  # a band of more points than the page has dots is drawn by its outline
            firsts = np.arange(0, len(x), len(x) // 2000)
            band(ax, x[firsts], np.fmin.reduceat(lower, firsts), np.fmax.reduceat(upper, firsts))
        else:
            band(ax, x, lower, upper)
        curve(ax, x, mean, linewidth=0.9 if len(x) < 300 else 0.5)
    return sheet.figure


def _series_panels(names: pd.Index, index: pd.Index, caption: str, unit: Hashable) -> tuple[Sheet, list[Axes]]:
    caption = caption if unit is None else f"Unit {plain(unit)}. {caption}"
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):  # the ticks may not name a year or a day
        caption += f" From {plain(index[0])} to {plain(index[-1])}."
    titles, caption = _first_panels(names, caption)
    below = "" if index.names[0] is None else plain(index.names[0])
    labels = [] if index.get_level_values(0).dtype.kind in "iufM" else list(map(plain, index.unique(0)))
    columns, height = next((columns, height) for most, columns, height in _SERIES_LAYOUTS if len(titles) <= most)
    sheet = Sheet([*titles, caption, below, *labels])
    return sheet, sheet.wrapped(titles, columns, complex(np.inf, height), caption, below)


def _first_panels(names: pd.Index, caption: str) -> tuple[list[str], str]:
    if len(names) > _PANELS:
        caption += f" Shown are the first {_PANELS} of {len(names):,}."
    return list(names[:_PANELS]), caption


def _parted_by_day(index: pd.Index, x: Any, values: Floats) -> tuple[Any, Floats]:
    """With a gap between days, which no lag crosses."""
    if index.nlevels == 1:
        return x, values
    firsts = np.flatnonzero(~index.get_level_values(0).duplicated())[1:]
    return np.insert(x, firsts, x[firsts]), np.insert(values, firsts, np.nan, axis=0)


def draw_autocorrelations(values: pd.DataFrame, limits: pd.DataFrame, level: float) -> Figure:
    """`limits` are the half-widths within which white noise would stay."""
    caption = f"Autocorrelations of the one-step prediction errors. Shaded: {100 * level:g}% range for white noise."
    titles, caption = _first_panels(values.columns, caption)
    sheet, lags = Sheet(titles), values.index.to_numpy()
    axes = sheet.wrapped(titles, _columns(len(titles)), _lag_panel(len(titles)), caption, "Lag")
    reach = 1.12 * np.nan_to_num(np.abs([values[titles].to_numpy(), limits[titles].to_numpy()])).max() or 1.0
    for ax, name in zip(axes, titles, strict=True):
        heights, limit = values[name].to_numpy(), limits[name].to_numpy().repeat(2)
        ax.fill_between((lags[:, None] + [-0.5, 0.5]).ravel(), -limit, limit, color=BAND, linewidth=0)
        ax.axhline(0.0, color=INK, linewidth=0.5)
        ax.vlines(lags, 0.0, heights, color=INK, linewidth=0.9)
        ax.plot(lags, heights, linestyle="none", marker="o", markersize=2.4 if len(lags) <= 24 else 1.2, color=INK)
        ax.set(xlim=(0.5, lags[-1] + 0.5), ylim=(-reach, reach))
        whole_number_axis(ax, 5)
    return sheet.figure


def draw_unit_effects(mean: pd.DataFrame, std_err: pd.DataFrame, level: float) -> Figure:
    """A caterpillar plot for each column: the units in the order of their estimates, with normal intervals."""
    caption = f"Each unit's estimate with its {100 * level:g}% interval. Dashed: their average."
    titles, caption = _first_panels(mean.columns, caption)
    sheet = Sheet(titles)
    panel = 2.6 + (1.0j if len(titles) > 9 else 1.5j)
    axes = sheet.wrapped(titles, _columns(len(titles)), panel, caption, "Units, from lowest to highest")
    for ax, name in zip(axes, titles, strict=True):
        order = np.argsort(mean[name].to_numpy(), kind="stable")
        estimates, margins = mean[name].to_numpy()[order], normal_multiple(level) * std_err[name].to_numpy()[order]
        ranks = np.arange(1, len(order) + 1)
        if not np.isfinite(estimates).any():
            remark(ax, "not\nidentified")
            continue
        is_crowded = len(ranks) > 60
        shown = slice(None, None, 1 + len(ranks) // 1000)  # the page has no more dots
        limits = (estimates - margins)[shown], (estimates + margins)[shown]
        ax.vlines(ranks[shown], *limits, color=BAND if is_crowded else FAINT, linewidth=0.7, zorder=1)
        ax.plot(ranks, estimates, linestyle="none", marker="o", markersize=1.0 if is_crowded else 2.2, color=INK)
        ax.axhline(float(np.nanmean(estimates)), color=FAINT, linewidth=0.6, linestyle=_DASHED)
        whole_number_axis(ax, 5)
    return sheet.figure


def draw_power_curves(table: pd.DataFrame, target: float = 0.8, alpha: float = 0.05) -> Figure:
    """`table` has the columns `row`, `units`, `steps` and `power`. Each row gets a panel, and each length a line."""
    along, across = ("units", "steps") if table["units"].nunique() > 1 else ("steps", "units")
    caption = f"Power of a two-sided test at the {100 * alpha:g}% level. The thin line marks a power of {target:g}."
    titles, caption = _first_panels(pd.Index(table["row"].unique()), caption)
    sizes = sorted(table[across].unique())
    sheet = Sheet(titles)
    axes = sheet.wrapped(titles, _columns(len(titles)), 2.8 + 1.7j, caption, along.capitalize())
    for ax, name in zip(axes, titles, strict=True):
        ax.axhline(target, color=FAINT, linewidth=0.5)
        for size, look in zip(sizes, cycle(_CURVES)):
            own = table[(table["row"] == name) & (table[across] == size)].sort_values(along)
            label = counted(int(size), across.removesuffix("s"))
            curve(ax, own[along].to_numpy(), own["power"].to_numpy(np.float64), label=label, **look)
        ax.set_ylim(0, 1.03)
        whole_number_axis(ax, 5)
    if len(sizes) > 1:
        axes[0].legend(fontsize=TICK_SIZE, frameon=False, handlelength=2.8, labelspacing=0.25, reverse=True)
    return sheet.figure
