"""Columns for the terms of a model: logs, differences, trends, seasons, categories and products.

They are computed on the time grid, so a difference never crosses a gap, a day or a unit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import DataError
from ..phrases import listed
from ..syntax import DataTerm
from ..system import Floats, Integers
from .keys import group_codes
from .messages import label_text, shown
from .trends import Trend

if TYPE_CHECKING:
    from .series import Series


@dataclass(frozen=True)
class Recipe:
    """How a series' terms were made, so that they can be continued and undone."""

    terms: tuple[DataTerm, ...]  # inner ones first
    categories: Mapping[str, tuple[str, ...]]  # of each C() and season()
    trend: Trend | None
    inputs: Mapping[str, Floats]  # on the grid: raw columns, and for each C() the position of the row's category

    def for_rows(self, rows: slice) -> Recipe:
        return replace(self, inputs={name: values[rows] for name, values in self.inputs.items()})

    def needed_for(self, names: Iterable[str]) -> list[DataTerm]:
        """The terms among these variables and inside them, inner ones first."""
        needed = set(names)
        for term in reversed(self.terms):
            if term.name in needed and term.function != "C":
                needed.update(term.arguments)
        return [term for term in self.terms if term.name in needed]

    def compute(
        self,
        names: Sequence[str],
        inputs: Mapping[str, Floats],
        series: Series,
        segments: Integers,
        places: Integers,
        name_row: Callable[[int], str],
    ) -> Floats:
        """A table of these variables for consecutive rows at these places of the series' segments, or beyond them."""
        table = dict(inputs)
        for term in self.needed_for(names):
            if term.function in ("C", "season"):
                name = categorical_name(term)
                if name not in table:
                    table[name] = self._season_positions(term, series, segments, places)
                position = self.categories[name].index(str(term.category))
                table[term.name] = np.where(np.isnan(table[name]), np.nan, table[name] == position)
            elif term.function == "trend" and self.trend is not None:
                table[term.name] = self.trend.starts(series)[segments] + places
            else:
                table[term.name] = _transformed(term, [table[name] for name in term.arguments], segments, name_row)
        return np.array([table[name] for name in names]).reshape(len(names), len(places)).T

    def _season_positions(self, term: DataTerm, series: Series, segments: Integers, places: Integers) -> Floats:
        """NaN for a season that the data of the fit lack."""
        known = pd.Index([float(label) for label in self.categories[categorical_name(term)]])
        assert self.trend is not None
        positions = known.get_indexer(pd.Index(seasons(term, self.trend, series, segments, places)))
        return np.where(positions < 0, np.nan, positions)


def categorical_name(term: DataTerm) -> str:
    """The term of which this one is a dummy, such as `C(region)` for `C(region)[north]`."""
    return term.name if term.category is None else term.name.removesuffix(f"[{term.category}]")


def raw_columns(variables: Iterable[str], terms: Sequence[DataTerm]) -> tuple[list[str], list[str]]:
    """The columns behind these variables that must hold numbers, and those that C() reads."""
    read = [*variables, *(name for term in terms if term.function != "C" for name in term.arguments)]
    computed = {term.name for term in terms}
    categorical = (term.arguments[0] for term in terms if term.function == "C")
    return [name for name in dict.fromkeys(read) if name not in computed], list(dict.fromkeys(categorical))


def follows_time(terms: Iterable[DataTerm]) -> bool:
    return any(term.function in ("diff", "lag", "trend", "season") for term in terms)


def seasons(term: DataTerm, trend: Trend, series: Series, segments: Integers, places: Integers) -> Floats:
    """Whole numbers. With a period of its own, season 1 is that of the earliest time."""
    if term.steps is None:
        return trend.calendar_seasons(series, segments, places)
    return np.asarray((np.rint(trend.starts(series))[segments] + places - 1) % term.steps + 1)


def category_positions(
    column: pd.Index, name_row: Callable[[int], str], known: Sequence[str] | None = None
) -> tuple[Floats, tuple[str, ...]]:
    """Each row's position among the categories, or NaN, and those. They are sorted, unless they are `known`."""
    codes, labels = group_codes(column, "category")
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = np.argsort(column.dtype.categories.get_indexer(labels))
        codes, labels = np.append(np.argsort(order), -1)[codes], labels[order]
    texts = [label_text(label) for label in labels]
    known = list(dict.fromkeys(texts)) if known is None else known
    positions = pd.Index(known).get_indexer(pd.Index(texts))
    if (positions < 0).any():
        new = int(positions.argmin())
        raise DataError(
            f"Column {shown(column.name)} has the category {shown(texts[new])} in "
            f"{name_row(int(np.argmax(codes == new)))}, for which the fit has no effect. Its categories are "
            f"{listed(map(shown, known))}."
        )
    return np.append(positions, np.nan)[codes], tuple(known)


def _transformed(term: DataTerm, arguments: list[Floats], segments: Integers, name_row: Callable[[int], str]) -> Floats:
    values = arguments[0]
    if term.function == "log":
        if len(rows := np.flatnonzero(values <= 0)):
            raise DataError(
                f"{term.name} needs positive values, but {term.arguments[0]} is {values[rows[0]]:g} in "
                f"{name_row(int(rows[0]))}{f' (the first of {len(rows):,} rows)' if len(rows) > 1 else ''}. Correct "
                "the values, set them to NaN, or use the column without the log."
            )
        return np.log(values)
    with np.errstate(over="ignore", invalid="ignore"):
        if term.function == "product":
            result: Floats = np.prod(arguments, axis=0)
        else:
            steps, earlier = term.steps or 1, np.full(len(values), np.nan)
            earlier[steps:] = np.where(segments[steps:] == segments[:-steps], values[:-steps], np.nan)
            result = earlier if term.function == "lag" else values - earlier
    if np.isinf(result).any():
        raise DataError(f"{term.name} overflows in {name_row(int(np.isinf(result).argmax()))}. Rescale its columns.")
    return result


def own_column(recipe: Recipe | None, name: str) -> str | None:
    chain = [] if recipe is None else recipe.needed_for([name])
    if not chain or any(term.function not in ("log", "diff") for term in chain):
        return None
    return chain[0].arguments[0]


def undo(series: Series, recipe: Recipe, name: str, paths: Floats) -> Floats:
    """Turn future `paths` (..., steps, units) of a term into those of its column."""
    values, ends = np.array(paths, dtype=np.float64), series.segment_bounds[series.last_segments + 1]
    for term in reversed(recipe.needed_for([name])):
        if term.function == "log":
            with np.errstate(over="ignore"):
                values = np.exp(values)
            continue
        past = recipe.compute(term.arguments, recipe.inputs, series, series.row_segment, series.row_place, str)[:, 0]
        steps = term.steps or 1
        for phase in range(min(steps, values.shape[-2])):
            rows = ends - steps + phase
            last = np.where(rows >= series.segment_bounds[series.last_segments], past[rows.clip(0)], np.nan)
            values[..., phase::steps, :] = last + values[..., phase::steps, :].cumsum(axis=-2)
    return values
