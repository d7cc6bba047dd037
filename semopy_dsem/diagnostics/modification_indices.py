"""Modification indices: the score test of each parameter that could be added without losing identifiability."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np
import pandas as pd

from .. import limits
from ..errors import ModelError, OptionError
from ..estimation import Fit, unit_root_variables
from ..graph import ancestors
from ..identifiability import Direction, analyse_rank
from ..options import require_whole_number
from ..syntax import Cell, Modifier, Row, Specification, append_lines, read_model, set_modifiers, write_cell
from .chi_square import upper_tail
from .columns import given_columns, padded, read_columns, without_disturbance


def modification_indices(fit: Fit, top: int | None, max_lag: int | None) -> pd.DataFrame:
    if top is not None:
        require_whole_number("top", top, 1)
    specification = fit.specification
    if max_lag is not None:
        fit = _looking_back(fit, max_lag)
    cells = [cell for cell in _candidates(fit) if max_lag is None or cell.lag <= max_lag]
    tests = zip(cells, *fit.score_tests([Row(*cell, "") for cell in cells]), strict=True)
    scored = [(cell, index, change) for cell, index, change in tests if math.isfinite(index)]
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
    longer = padded(fit, [(fit.outcomes[0], int(max_lag))])
    return fit.refit(longer, series=fit.series, start=fit.theta)


def _candidates(fit: Fit) -> Iterator[Cell]:
    """Absent or fixed cells that leave the rows, the start and what is conditioned on as they are."""
    specification = fit.specification
    latent, sources = set(specification.latent), set(specification.sources)
    taken = {Cell.of(row) for row in specification.rows if not row.is_fixed or row.label is not None}
    exact = without_disturbance(specification)
    structural = [row for row in specification.paths if not row.is_loading and not row.is_zero]
    indicators = {row.left for row in specification.paths if row.is_loading} - latent
    indicators -= {row.right for row in structural if row.right != row.left}
    noisy = [name for name in specification.modelled if name not in exact]
    # A path towards a unit root could close a loop through it, and change how the series starts.
    roots = [name for name in unit_root_variables(specification) if name in latent or name in fit.diffuse]
    feeds_root = ancestors(specification.paths, roots)
    effects = [name for name in noisy if name not in specification.white_noise and name not in feeds_root]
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
