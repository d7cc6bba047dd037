"""Modification indices: the score test of each parameter that could be added without losing identifiability."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product

import numpy as np
import pandas as pd

from .. import limits
from ..dynamics.levels import places
from ..errors import ModelError, OptionError
from ..estimation import Fit, IndependentPoint, Problem, diagonal_scale, fit_series, reachable, unit_root_variables
from ..identifiability import Direction, analyse_rank
from ..options import require_whole_number
from ..syntax import Cell, Modifier, Parameter, Row, Specification, append_lines, read_model, set_modifiers, write_cell
from ..system import Floats, Integers
from .columns import given_columns, in_order, outcome_names, padded, read_columns
from .outcome import upper_tail

_BATCH = 300
# Shares of a parameter's information below which none is left: what rounding, and differences, can leave.
_NONE_ANALYTIC, _NONE_NUMERIC = 1e-11, 1e-7


def modification_indices(fit: Fit, top: int | None, max_lag: int | None) -> pd.DataFrame:
    if top is not None:
        require_whole_number("top", top, 1)
    specification = fit.specification
    if max_lag is not None:
        fit = _looking_back(fit, max_lag)
    cells = [cell for cell in _candidates(fit) if max_lag is None or cell.lag <= max_lag]
    step = max(_BATCH, len(fit.theta) // 2)
    scored = [one for first in range(0, len(cells), step) for one in _score_tests(fit, cells[first : first + step])]
    scored.sort(key=lambda one: -float(f"{one[1]:.8g}"))  # equivalent additions keep their order

    def offered() -> Iterator[tuple[object, ...]]:
        lacking = len(analyse_rank(specification, "0").null_space) if fit.verdicts.unidentifiable else 0
        for cell, index, change in scored:
            row, text = Row(*cell, ""), _enlarged_text(specification, cell)
            null_space = _null_space(specification, text)
            # If an addition removed a direction, its index would depend on where along that the estimates happen to be.
            if null_space is not None and len(null_space) == lacking:
                is_open = any(row.name in direction for direction in null_space.values())
                yield row.left, row.op, row.rval, index, math.nan if is_open else change, upper_tail(index, 1), text

    columns = ["lval", "op", "rval", "mi", "epc", "pvalue", "description"]
    return pd.DataFrame(list(islice(offered(), top)), columns=columns).astype(dict.fromkeys(columns[3:6], float))


def _looking_back(fit: Fit, max_lag: int) -> Fit:
    """The same model on the rows that have this many before them."""
    require_whole_number("max_lag", max_lag, 0)
    specification = fit.specification
    if max_lag > limits.LAG:
        raise OptionError(f"max_lag={max_lag} cannot be used. Lags go up to {limits.LAG:,}.")
    if max_lag <= max((lag for _, lag in given_columns(specification)), default=0):
        return fit
    if not specification.max_lag:
        raise OptionError("A model without lags does not read the times. Add a zero lag, as in `y ~ 0*L1(y)`.")
    longer = padded(specification, [(outcome_names(specification)[0], int(max_lag))])
    options = replace(fit.options, initial=fit.initial, se="observed", allow_unidentified=True)
    return fit_series(replace(fit.verdicts, specification=longer), fit.series, options, fit.theta)


def _candidates(fit: Fit) -> Iterator[Cell]:
    """Absent or fixed cells that leave the rows, the start and what is conditioned on as they are."""
    specification = fit.specification
    latent, sources, position = set(specification.latent), set(specification.sources), specification.position
    taken = {Cell.of(row) for row in specification.rows if not row.is_fixed or row.label is not None}
    exact = {row.left for row in specification.covariances if row.is_variance and row.is_zero}
    structural = [row for row in specification.paths if not row.is_loading and not row.is_zero]
    indicators = {row.left for row in specification.paths if row.is_loading} - latent
    indicators -= {row.right for row in structural if row.right != row.left}
    noisy = [name for name in specification.modelled if name not in exact]
    # A path towards a unit root could close a loop through it, and change how the series starts.
    roots = [name for name in unit_root_variables(specification) if name in latent or name in fit.diffuse]
    feeds_root = reachable(specification, specification.paths)[places(specification, roots)].sum(axis=0)
    effects = [name for name in noisy if name not in specification.white_noise and not feeds_root[position[name]]]
    for effect, (cause, lag) in product(effects, _usable_columns(fit)):
        if effect in indicators:
            is_usual = cause == effect or (not lag and (cause in latent or cause in sources))
        else:
            is_usual = cause not in indicators
        if is_usual and (lag or cause != effect) and (cell := Cell("path", effect, cause, lag)) not in taken:
            yield cell
    for one, other in combinations(noisy, 2):
        if (one in indicators) == (other in indicators) and (cell := Cell.covariance(one, other)) not in taken:
            yield cell


def _usable_columns(fit: Fit) -> list[tuple[str, int]]:
    specification = fit.specification
    latent, read = set(specification.latent), set(given_columns(specification))
    observed_depth = max((lag for _, lag in read), default=0)
    is_bound_by_rows = fit.initial == "conditional" or fit.options.missing == "drop"
    depth = observed_depth if is_bound_by_rows else specification.max_lag
    columns = list(product(specification.observed, range(depth + 1)))
    if fit.options.missing == "drop":
        later = ~np.isnan(read_columns(fit, list(read))).any(axis=1)
        is_whole = np.isnan(read_columns(fit, columns)[later]).sum(axis=0) == 0
        columns = [column for column, whole in zip(columns, is_whole, strict=True) if whole or column in read]
    depth = specification.max_lag if any(row.lag and row.right in latent for row in specification.paths) else 0
    return columns + list(product(specification.latent, range(depth + 1)))


def _score_tests(fit: Fit, cells: Sequence[Cell]) -> list[tuple[Cell, float, float]]:
    """The index and the expected change of each cell.

    The information is the expected one: the observed one need not be positive where an omission is large.
    """
    specification = fit.specification
    rows = {Cell.of(row): row for row in specification.rows}
    held = dict(zip(rows, fit.layout.row_values(fit.theta).tolist(), strict=True))
    freed = {cell: Row(*cell, Row(*cell, "").name) for cell in cells}
    enlarged = replace(
        specification,
        rows=in_order((rows | freed).values()),
        parameters=(*specification.parameters, *(Parameter(row.name) for row in freed.values())),
    )
    theta = np.concatenate([fit.theta, [held.get(cell, 0.0) for cell in cells]])
    with np.errstate(all="ignore"):
        options = replace(fit.options, initial=None if fit.initial == "none" else fit.initial)
        problem = Problem(enlarged, fit.series, options, fit.rows)
        point = problem.likelihood.at(problem.internal(theta, fit.nuisance))
        if point is None or not np.array_equal(problem.design.mask(), fit.rows):
            if len(cells) == 1:
                return []
            return _score_tests(fit, cells[: len(cells) // 2]) + _score_tests(fit, cells[len(cells) // 2 :])
        information = point.expected_information()
        scale = diagonal_scale(point.metric())
        score, information = point.score / scale, information / np.outer(scale, scale)
    floor = _NONE_ANALYTIC if isinstance(point, IndependentPoint) else _NONE_NUMERIC
    new = np.flatnonzero(problem.free >= len(fit.theta))
    cells = [cells[i - len(fit.theta)] for i in problem.free[new]]  # the data may leave one no room at all
    old = np.setdiff1d(np.arange(len(score)), new)
    known, links, slope = information[np.ix_(old, old)], information[np.ix_(old, new)], score[old]
    if (free := _free_directions(problem, point.internal, scale, old)) is not None:
        known, links, slope = free.T @ known @ free, free.T @ links, free.T @ slope
    sizes, axes = np.linalg.eigh(known)
    axes = axes[:, sizes > floor / 10] / np.sqrt(sizes[sizes > floor / 10])
    links = axes.T @ links
    left, pull = information.diagonal()[new] - (links**2).sum(axis=0), score[new] - (axes.T @ slope) @ links
    return [
        (cell, float(pull[i] ** 2 / left[i]), float(pull[i] / left[i] / scale[new[i]]))
        for i, cell in enumerate(cells)
        if left[i] > floor and math.isfinite(pull[i])
    ]


def _free_directions(problem: Problem, internal: Floats, scale: Floats, old: Integers) -> Floats | None:
    """Those that keep to the bounds and inequalities which the estimates rest on. None if there are none such."""
    restrictions = problem.restrictions
    slack = restrictions.slack(internal)
    finite = np.flatnonzero(np.isfinite(slack))
    normals = (restrictions.normals(internal, finite) / scale)[:, old]
    lengths = np.linalg.norm(normals, axis=1)
    binds = slack[finite] < 1e-6 * lengths
    if not binds.any():
        return None
    _, sizes, axes = np.linalg.svd(normals[binds] / lengths[binds, None])
    return np.asarray(axes[(sizes > 1e-9).sum() :].T)


def _enlarged_text(specification: Specification, cell: Cell) -> str:
    old = next((row for row in specification.rows if Cell.of(row) == cell), None)
    if old is not None:
        return set_modifiers(specification.text, {cell: Modifier(is_freed=old.is_loading)})
    # A factor that gains a cause would lose its default covariances.
    defaults = [row for row in specification.covariances if not row.is_written and not row.is_variance]
    kept = [Cell.of(row) for row in defaults if cell.kind == "path" and cell.left in (row.left, row.right)]
    return append_lines(specification.text, (write_cell(one, Modifier()) for one in (cell, *kept)))


def _null_space(specification: Specification, text: str) -> dict[str, Direction] | None:
    """By the exact rank test. None unless the text is the model with one more parameter."""
    try:
        enlarged = read_model(text)
        if len(enlarged.parameters) == len(specification.parameters) + 1 and enlarged.sources == specification.sources:
            return analyse_rank(enlarged, "0").null_space
    except ModelError:
        pass
    return None
