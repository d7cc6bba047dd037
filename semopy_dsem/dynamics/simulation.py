"""New series from a model text with values in it, or from estimates."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from ..data import Header, listing, numeric_columns
from ..errors import DataError, LimitError, ModelError, OptionError
from ..options import require_choice, require_flag, require_whole_number
from ..syntax import Specification, names_in
from ..system import Floats, Layout, System
from .levels import identities, places, unit_shifts
from .process import Past, Process, times
from .quantities import CELLS
from .recursion import cholesky, is_root_of
from .wiring import Wiring


def require_seed(seed: object) -> None:
    if seed is not None:
        require_whole_number("seed", seed, 0)


def simulate_model(
    specification: Specification,
    steps: int,
    *,
    seed: int | None = None,
    units: int | None = None,
    sources: object = None,
    values: Mapping[str, float] | None = None,
    between: float | Mapping[str, float] | pd.DataFrame | None = None,
    latent: bool = False,
) -> pd.DataFrame:
    """`steps` time points of the observed variables, for each of `units` if given, from the stationary law.

    A free parameter takes its entry in `values` (by label or row name), or else its start. Failing both, a variance is
    1, an intercept or a covariance that the text does not write is 0, and any other is refused by name. `sources` has
    the sources' values, with `steps` rows or that many for each unit; without it they are white noise. `between` is
    the variance of the units' means: one for all, one for each name, or a covariance matrix. Variables with a unit
    root or explosive dynamics start from 0.
    """
    layout = Layout(specification)
    row_values = layout.row_values(_parameters(specification, {} if values is None else values))
    if undefined := [
        row.name for row, value in zip(specification.rows, row_values, strict=True) if not math.isfinite(value)
    ]:
        raise ModelError(f"These values leave {listing(undefined, len(undefined))} undefined. Give others.")
    system = layout.system(row_values)
    written = {row.left for row in specification.covariances if row.is_variance}
    unwritten = places(specification, (name for name in specification.sources if name not in written))
    system.omega[unwritten, unwritten] = 1.0
    if between is not None and units is None:
        raise OptionError("between= is the variance of the units' means. Pass units= with it.")
    try:
        process = Process(Wiring(specification), system)
    except np.linalg.LinAlgError:
        raise ModelError("At these values a loop within one time step has a gain of 1, and no solution.") from None
    covariance = _between_covariance(specification, system, between)
    return simulate_process(process, steps, seed, units, sources, covariance, np.zeros(process.size), latent)


def _parameters(specification: Specification, values: Mapping[str, float]) -> Floats:
    known = {parameter.name: parameter.start for parameter in specification.parameters}
    aliases = {name: name for name in known} | {r.name: r.value for r in specification.rows if isinstance(r.value, str)}
    aliases |= {f"{r.right} ~~ {r.left}": r.value for r in specification.covariances if isinstance(r.value, str)}
    if not isinstance(values, Mapping | pd.Series):
        raise OptionError(f"values= must be a dict of numbers by label or row name, not {type(values).__name__}.")
    for name, value in values.items():
        require_choice("values", name, aliases)
        known[aliases[name]] = _number(f"values[{name!r}]", value)
    defaults: dict[str, set[float | None]] = {name: set() for name, value in known.items() if value is None}
    for row in specification.rows:
        is_zero = row.kind == "intercept" or (row.kind == "covariance" and not row.is_written)
        default = None if not isinstance(row.value, str) else 1.0 if row.is_variance else 0.0 if is_zero else None
        for name in defaults.keys() & names_in(row.value):
            defaults[name].add(default)
    known |= {name: found.pop() for name, found in defaults.items() if len(found) == 1}
    if absent := [name for name, value in known.items() if value is None]:
        raise ModelError(
            f"A simulation needs a number for {listing(absent, len(absent), most=20)}. Write it in the text, as in "
            f"`y ~ 0.5*x`, or pass values={{{absent[0]!r}: 0.5}}."
        )
    return np.array(list(known.values()), dtype=np.float64)


def _number(argument: str, value: object) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{argument}={value!r} cannot be used. Give a finite number.")
    return float(value)


def _between_covariance(specification: Specification, system: System, between: object) -> pd.DataFrame:
    fixed = {*specification.sources, *(specification.variables[i] for i in identities(specification, system, ()))}
    offered = [name for name in specification.observed if name not in fixed]
    if not isinstance(between, pd.DataFrame):
        variances = (
            dict(between.items())
            if isinstance(between, Mapping | pd.Series)
            else dict.fromkeys(offered, 0.0 if between is None else between)
        )
        between = pd.DataFrame(np.diag([_number("between", v) for v in variances.values()]), [*variances], [*variances])
    for name in between.index:
        require_choice("between", name, offered)
    if not between.index.is_unique or list(between.columns) != list(between.index):
        raise OptionError("between= must have the same variables, each once, as its rows and as its columns.")
    return between.map(lambda cell: _number("between", cell))


def simulate_process(
    process: Process,
    steps: int,
    seed: int | None,
    units: int | None,
    sources: object,
    between: pd.DataFrame,
    origin: Floats,
    latent: bool,
) -> pd.DataFrame:
    """`between` is the covariance of the units' means. Variables with unstable dynamics start from `origin`."""
    specification, system, own = process.specification, process.system, process.sources
    require_whole_number("steps", steps, 1)
    require_whole_number("units", count := 1 if units is None else units, 1)
    require_seed(seed)
    require_flag("latent", latent)
    if int(steps) * int(count) * process.size > 5 * CELLS:
        raise LimitError(f"A simulation may have {5 * CELLS:,} cells. Ask for fewer steps or units.")
    random, levels = np.random.default_rng(seed), np.tile(system.intercepts[own], (count, 1))
    spread = _root(system.omega[np.ix_(own, own)], "The covariances of the sources")
    if sources is None:
        given = levels + times(random.standard_normal((steps, count, len(own))), spread.T)
        past = Past(levels, levels, np.zeros(len(own)), spread, origin)
    else:
        given = _given_sources(specification, sources, steps, count)
        past = Past(given[0], given[0], np.zeros(len(own)), np.zeros_like(spread), origin)
    effects = (
        random.standard_normal((count, len(between))) @ _root(between.to_numpy(np.float64), "The values of between=").T
    )
    offsets, shifts = (effects @ part for part in unit_shifts(specification, system, tuple(between.index)))
    with np.errstate(all="ignore"):
        history = process.history(random, past._replace(origin=origin + offsets), shifts)
        cells = process.advance(
            history, process.pushes(given, levels) + shifts + process.shocks(random, (steps, count))
        )
    if not np.isfinite(cells).all():
        raise LimitError("The dynamics are explosive, and outgrow the largest number. Ask for fewer steps.")
    names = specification.observed + (specification.latent if latent else ())
    index: pd.Index = pd.RangeIndex(steps, name="time")
    if units is not None:
        index = pd.MultiIndex.from_product([pd.RangeIndex(units, name="unit"), index])
    elif isinstance(sources, pd.DataFrame | pd.Series):
        index = sources.index.copy()
    return pd.DataFrame(
        cells.swapaxes(0, 1).reshape(len(index), -1)[:, places(specification, names)], index, list(names)
    )


def _root(covariance: Floats, what: str) -> Floats:
    root = cholesky(covariance, np.arange(len(covariance)))
    if not is_root_of(root, covariance):
        raise OptionError(f"{what} must be symmetric, with no negative variance and no correlation beyond 1.")
    return root


def _given_sources(specification: Specification, sources: object, steps: int, units: int) -> Floats:
    """(steps, units, sources), taken by position."""
    if not specification.sources:
        raise OptionError("sources= gives the values of variables without a cause, and this model has none.")
    if not isinstance(sources, pd.DataFrame | pd.Series | Mapping):
        raise DataError(f"sources= must be a DataFrame or a dict of columns, not {type(sources).__name__}.")
    try:
        is_constant = isinstance(sources, Mapping) and all(map(np.isscalar, sources.values()))
        frame = pd.DataFrame(sources, index=range(steps) if is_constant else None)
    except (ValueError, TypeError) as error:
        raise DataError(f"sources= does not form a table ({error}).") from None
    values = numeric_columns(frame, Header(list(frame.columns)), specification.sources)
    if len(values) not in (steps, steps * units):
        each = f", or {steps * units} with one unit after another" if units > 1 else ""
        raise DataError(f"sources= has {len(values)} rows. Give {steps}{each}.")
    if len(gaps := np.argwhere(np.isnan(values))):
        raise DataError(
            f"sources= has no value of '{specification.sources[gaps[0, 1]]}' in row {gaps[0, 0] + 1}. Fill it in."
        )
    return np.broadcast_to(values.reshape(-1, steps, values.shape[1]).swapaxes(0, 1), (steps, units, values.shape[1]))
