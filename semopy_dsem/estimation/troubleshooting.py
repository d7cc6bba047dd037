"""What is wrong with a fit, in the user's names: reasons to refuse it, and warnings to go with it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..errors import ConvergenceError, UnidentifiedError
from ..graph import feedback_groups
from ..phrases import counted, listed
from ..syntax import Row, Specification, lagged_name, names_in
from ..system import Floats, System, largest_modulus, multipliers
from .fit import Fit
from .linear_algebra import Factor, product
from .optimize import Constraints, OptimizeResult, SearchResult
from .prepare.sample import observed_columns
from .prepare.structure import independent_columns, unit_root_variables
from .problem import Problem

_LISTED = 12
_STRONG_INSTRUMENTS = 10
_FAR_OUTSIDE = 4  # standard errors
_SURPASSED = (
    "This is the best maximum found, but from another start the likelihood rose higher without reaching one. "
    "The data say little about some parameters: treat the estimates with caution."
)
NO_START = (
    "No values of the parameters were found that obey the constraints and give the data a density. Check that "
    "fixed values and bounds leave the variances positive, and under a stationary start the dynamics stable."
)


def listing(names: Iterable[str], quote: str = "`") -> str:
    return listed(names, _LISTED, quote)


def _variables(names: Iterable[str]) -> str:
    return listing(names, "'")


def flattest_rows(table: Specification, parameters: Iterable[str], optimum: OptimizeResult) -> list[Row]:
    """Those that move along the direction of least curvature. `parameters` are the optimiser's."""
    information = np.nan_to_num(optimum.information, posinf=0.0, neginf=0.0)
    direction = np.abs(Factor(optimum.metric).eigen(information)[1][:, 0]) * np.sqrt(optimum.metric.diagonal().clip(0))
    moving = {name for name, size in zip(parameters, direction, strict=True) if size > 0.2 * direction.max()}
    return [row for row in table.rows if not moving.isdisjoint(names_in(row.value))]


def left_open_by_data(fit: Fit, explain: Callable[[list[str]], str]) -> list[str]:
    """The warning about any rows that the check passed and these data do not determine, or the refusal."""
    foreseen = {*fit.verdicts.unidentifiable, *fit.verdicts.derived} if fit.unidentified else set()
    names = [name for name in fit.unidentified if name not in foreseen]
    if names and not fit.options.allow_unidentified:
        raise UnidentifiedError(f"{explain(names)} With allow_unidentified=True they are left as NaN.")
    return [explain(names)] if names else []


def _equation_rows(specification: Specification, variable: str) -> str:
    return listing(row.name for row in specification.rows if row.left == variable and not row.is_fixed)


def require_disturbances(problem: Problem) -> None:
    """The likelihood has no maximum if an equation can fit its rows exactly."""
    specification, sample = problem.specification, problem.sample
    free = {row.left for row in specification.covariances if row.is_variance and not row.is_fixed}
    first = sample.values[sample.rows[:50]]
    for slot in np.flatnonzero(~(np.fmin.reduce(first) < np.fmax.reduce(first))):
        if (name := specification.observed[slot]) in free and name not in specification.sources:
            column = sample.values[sample.rows, slot]
            if np.fmin.reduce(column) == np.fmax.reduce(column):
                raise UnidentifiedError(
                    f"This data set cannot determine {_equation_rows(specification, name)}: '{name}' is constant in "
                    f"the {counted(len(column), 'row')} used. Take it out of the model, or use rows in which it varies."
                )
    if not specification.latent:
        for i in np.flatnonzero(problem.starts.regressions[0].fits_exactly(problem.starts.plain)):
            if (name := problem.main.names[i]) in free:
                raise UnidentifiedError(_exact_fit(problem, [name]))


def _exact_fit(problem: Problem, names: Sequence[str]) -> str:
    specification, count = problem.specification, len(problem.sample.rows)
    rows = listing(row.name for row in specification.rows if row.left in names and not row.is_fixed)
    quoted = _variables(names)
    if count <= len(observed_columns(specification)):
        return (
            f"This data set cannot determine {rows}: {counted(count, 'row')} are too few. "
            "Use more rows or fewer parameters."
        )
    return (
        f"This data set cannot determine {rows}: the model can fit {quoted} without any error, so the likelihood has "
        "no maximum. Too few values are observed, or the columns are collinear. Remove a redundant column, or declare "
        f"an exact identity with `{names[0]} ~~ 0*{names[0]}`."
    )


def failure(problem: Problem, optimum: OptimizeResult | None) -> ConvergenceError | UnidentifiedError:
    if optimum is None:
        if problem.sample.known.all() and not problem.specification.latent and (collinear := _collinear(problem)):
            return UnidentifiedError(_exact_fit(problem, [name for name, _ in collinear]))
        return ConvergenceError(NO_START)
    main, internal = problem.main, optimum.point.internal
    omega = main.matrices(internal)[1]
    noisy = np.flatnonzero([name not in problem.scaling.layout.undisturbed for name in main.names])
    typical = np.sqrt(problem.starts.typical[main.variables[noisy]])
    variances, axes = np.linalg.eigh(omega[np.ix_(noisy, noisy)] / np.outer(typical, typical))
    if len(noisy) and abs(variances[0]) < 1e-7 and not problem.specification.latent:
        return UnidentifiedError(_exact_fit(problem, [main.names[i] for i in noisy[np.abs(axes[:, 0]) > 1e-2]]))
    running = flattest_rows(problem.specification, problem.names, optimum)
    rows = listing(row.name for row in running) or "the equations of incomplete sources"
    advice = " For trending series, try initial='conditional'." if problem.sample.initial == "stationary" else ""
    scaled = {row.left for row in problem.specification.covariances if row.is_variance and row.is_fixed}
    if unmoved := [row.left for row in running if row.left in scaled and row.left in problem.specification.latent]:
        advice += f" If '{unmoved[0]}' has no disturbance of its own, fix one of its paths at 1 and free its variance."
    return ConvergenceError(
        "No maximum of the likelihood was found from any start, or only a far lower one: it is flattest or still "
        f"rising in {rows}. The data may say too little about them, as with weak instruments or indicators. Simplify "
        f"the model, bound or fix one of them, or suggest a value with start().{advice}"
    )


def _collinear(problem: Problem) -> list[tuple[str, int]]:
    """The observed columns that are constant, or combinations of others, in the complete rows."""
    specification, sample = problem.specification, problem.sample
    columns = observed_columns(specification)
    slots, lags = np.array(columns).T
    rows = sample.rows[sample.rows - np.repeat(sample.begin - sample.lead, sample.end - sample.begin) >= lags.max()]
    table = sample.values[rows[:, None] - lags, slots]
    table = table[~np.isnan(table).any(axis=1)]
    kept = set(independent_columns(np.column_stack([np.ones(len(table)), table - table[:1]])))
    return [
        (specification.observed[slot], lag) for i, (slot, lag) in enumerate(columns, 1) if i not in kept and len(table)
    ]


def undetermined(problem: Problem, names: Sequence[str]) -> str:
    """Says which rows the data leave open, and the likeliest cause."""
    specification, sample = problem.specification, problem.sample
    rows = [row for row in specification.rows if row.name in names]
    involved = {side for row in rows for side in (row.left, row.right)}
    slots = [slot for slot, name in enumerate(specification.observed) if name in involved]
    seen = sample.known[sample.rows]
    together = seen.T.astype(np.float64) @ seen
    apart = [(i, j) for i in slots for j in range(len(together)) if not together[i, j]]
    longest = int((sample.end - sample.begin).max()) + sample.lead
    if empty := [specification.observed[i] for i, j in apart if i == j]:
        cause = f"{_variables(empty)} has no values. Fill it in or take it out of the model."
    elif (
        len(sample.rows) > len(together)
        and seen.all(axis=1).sum() > len(together)
        and (collinear := _collinear(problem))
    ):
        columns = _variables(lagged_name(*column) for column in collinear)
        cause = f"{columns} is constant, or collinear with other columns, in the rows used. Remove a redundant term."
    elif apart:
        pair = " and ".join(f"'{specification.observed[slot]}'" for slot in apart[0])
        cause = f"{pair} are never observed together. Fix or remove what links them."
    elif not sample.is_static and longest <= 2 * specification.max_lag + 2:
        cause = f"the longest unbroken run has {counted(longest, 'row')}, too few waves for this model. "
        cause += "Add waves or simplify it."
    else:
        cause = (
            "the likelihood is flat in them at the estimate, because too few values are observed, a path or variance "
            "that they rely on is estimated at zero, or an intercept trades off with a latent mean. Fix or remove one."
        )
    return f"This data set cannot determine {listing(names)}: {cause}"


def concerns(problem: Problem, optimum: OptimizeResult, variances: Floats, fit: Fit) -> Iterator[str]:
    """`variances` are those of the internal parameters."""
    yield from boundary_warnings(problem.working, problem.constraints, optimum)
    yield from _weak_instruments(problem, optimum, variances, fit)
    yield from system_warnings(fit, problem.scaling.scale[: len(fit.specification.variables)])


def search_warnings(found: SearchResult, fit: Fit, to_theta: Callable[[Floats], Floats]) -> Iterator[str]:
    """Of points that the search met and that the estimates and their standard errors give no hint of."""
    if found.is_surpassed:
        yield _SURPASSED
    elif found.rivals and found.optimum:
        ambiguous = {name for one in fit.verdicts.ambiguities if not one.only_signs for name in one.rows}
        skipped = {*ambiguous, *fit.unidentified}  # they have warnings of their own
        rows = {row.value: row.name for row in fit.table.rows if not row.is_implicit and row.name not in skipped}
        mirrored = {name for flip in fit.verdicts.sign_flips for name in flip.parameters}
        names = [parameter.name for parameter in fit.table.parameters]
        errors = np.sqrt(fit.covariance.diagonal().clip(0))
        errors[(errors == 0) | [name not in rows for name in names]] = np.inf
        for rival in found.rivals:
            theta = to_theta(rival.internal)
            theta = np.where([name in mirrored for name in names], np.copysign(theta, fit.theta), theta)
            distances = np.abs(theta - fit.theta) / errors
            if far := [i for i in np.argsort(-distances).tolist() if distances[i] > _FAR_OUTSIDE]:
                yield (
                    f"Another solution fits about as well: its log-likelihood is only "
                    f"{abs(found.optimum.point.value - rival.value):.2f} lower, with `{rows[names[far[0]]]}` at "
                    f"{theta[far[0]]:.3g} instead of {fit.theta[far[0]]:.3g}. These data do not settle "
                    f"{listing(rows[names[i]] for i in far)}, whose standard errors hold only near the estimate. Bound "
                    "or fix a row that theory decides, or add an indicator or an instrument."
                )
                return


def system_warnings(fit: Fit, scale: Floats) -> Iterator[str]:
    """Of impossible covariances and unstable dynamics in the fit's regime. `scale` is each variable's rough spread."""
    if not fit.specification.max_lag and all(row.is_variance for row in fit.specification.covariances):
        return
    system = fit.system
    system = system._replace(paths=system.paths * scale / scale[:, None], omega=system.omega / np.outer(scale, scale))
    if not fit.unidentified:
        yield from _improper(fit.specification, system)
    yield from _unstable(fit, system)


def boundary_warnings(table: Specification, constraints: Constraints, optimum: OptimizeResult) -> Iterator[str]:
    """The optimiser's first parameters are those of `table`. Implicit rows are passed over."""
    places = [i for i in constraints.bounded(optimum.binding).tolist() if i < len(table.parameters)]
    bounded = {table.parameters[i].name: optimum.point.internal[i] for i in places}
    rows = [row for row in table.rows if row.value in bounded and not row.is_implicit] if bounded else []
    if variances := [row.name for row in rows if row.is_variance and bounded[str(row.value)] == 0]:
        yield (
            f"Estimated at zero: the variance {listing(variances)}. It has no standard error, and the others treat it "
            "as known. The model may have more noise terms than the data can separate."
        )
    rules = [constraints.texts[i - 2 * constraints.size] for i in optimum.binding.tolist() if i >= 2 * constraints.size]
    if others := [row.name for row in rows if row.name not in variances] + rules:
        yield f"The estimate rests on the limit of {listing(others)}. Standard errors treat that limit as an equality."


def _weak_instruments(problem: Problem, optimum: OptimizeResult, variances: Floats, fit: Fit) -> Iterator[str]:
    """Shea's partial R-squared is the ratio of a path's variance under least squares to its actual one."""
    regressions, main = problem.starts.regressions[0], problem.main
    if not regressions.endogenous.any():
        return
    a, b, parameter, _ = main.slopes(optimum.point.internal)
    is_observed = np.array([name not in fit.specification.latent for name in main.names])
    at = np.flatnonzero((b >= main.size) & (b < 2 * main.size))
    at = at[(regressions.endogenous[:, : main.size] & is_observed & is_observed[:, None])[a[at], b[at] - main.size]]
    excluded = (regressions.instruments & ~regressions.used)[:, :-1].sum(axis=1).clip(1, 3)[a[at]]

    def strength(ordinary: Floats) -> Floats:
        gaps = np.maximum(variances - ordinary, 0.0)
        return np.asarray(fit.nobs * (ordinary / gaps)[parameter[at]] / excluded)

    if (strength(1 / optimum.metric.diagonal()) >= _STRONG_INSTRUMENTS).all():  # a bound that needs no inverse
        return
    names = [f"{main.names[i]} ~ {main.names[j - main.size]}" for i, j in zip(a[at], b[at], strict=True)]
    strengths = dict(zip(names, strength(Factor(optimum.metric).inverse().diagonal()).tolist(), strict=True))
    yield from weak_instruments(strengths, fit)


def weak_instruments(strengths: Mapping[str, float], fit: Fit) -> Iterator[str]:
    """`strengths` are first-stage F statistics, by the name of their path."""
    if weak := {name: f for name, f in strengths.items() if f < _STRONG_INSTRUMENTS and name not in fit.unidentified}:
        yield (
            f"Weak instruments for {listing(weak)}: the first-stage F is about {min(weak.values()):.1f}, where "
            f"{_STRONG_INSTRUMENTS} or more is wanted. Their estimates and standard errors are unreliable. Add a cause "
            "of the right-hand variable that has no direct effect on the left-hand one."
        )


def _improper(specification: Specification, system: System) -> Iterator[str]:
    linked = {side for row in specification.covariances if not row.is_variance for side in (row.left, row.right)}
    names = [name for name in specification.modelled if name in linked]
    if not names:
        return
    places = [specification.position[name] for name in names]
    variances, axes = np.linalg.eigh(system.omega[np.ix_(places, places)])
    if variances[0] < -1e-8:
        culprits = _variables(name for name, size in zip(names, axes[:, 0], strict=True) if abs(size) > 0.1)
        yield (
            f"The disturbances of {culprits} have an impossible covariance matrix, as with a correlation beyond 1. "
            "They may be one variable, or the model may be wrong."
        )


def _unstable(fit: Fit, system: System) -> Iterator[str]:
    specification = fit.specification
    if not specification.max_lag:
        return
    reduced_slopes = product(np.concatenate(system.paths[1:].mT), multipliers(system.paths[0]).T)
    if np.abs(reduced_slopes).sum(axis=0).max() < 0.99:  # a bound on the roots
        return
    open_equations = (row.left for row in specification.paths if row.name in fit.unidentified)
    skipped = {*unit_root_variables(specification), *open_equations}
    for names in feedback_groups(specification, specification.paths, delayed=True):
        if not skipped.isdisjoint(names):
            continue
        largest = largest_modulus(system, [specification.position[name] for name in names])
        if fit.initial == "stationary" and largest > max(0.99, 1 - 2 * fit.counts.segments / fit.nobs):
            yield (
                f"The estimated dynamics of {_variables(names)} are nearly unstable: the largest root is "
                f"{largest:.5f}, and a stationary start keeps it below 1. If the series trend, pass "
                "initial='conditional', or write a random walk as `f ~ 1*L1(f)`."
            )
        elif largest >= 1:
            yield (
                f"The estimated dynamics of {_variables(names)} are unstable: the largest root is {largest:.4g}. "
                "Shocks never die out, long-run effects do not exist, and the usual standard errors may not hold. "
                "Consider differencing the series or adding a trend."
            )
