"""Everything that touches semopy. Nothing in semopy is patched, and it is imported only to build a model."""

from __future__ import annotations

import logging
import math
import re
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from ..errors import DsemWarning, ModelError, OptionError
from ..options import FitOptions
from ..phrases import listed
from ..syntax import (
    Call,
    Cell,
    Modifier,
    Parameter,
    Row,
    Specification,
    add,
    append_lines,
    lagged_name,
    negate,
    quote,
    read_model,
    write_cell,
    write_term,
)

if TYPE_CHECKING:
    import pandas as pd

# semopy keeps its operator tables on the class and binds them to the newest instance.
_BUILDING = threading.Lock()


class Drawable:
    """What `semopy.semplot` reads from a fitted model, besides `inspect`."""

    if TYPE_CHECKING:

        @property
        def specification(self) -> Specification: ...

    @property
    def vars(self) -> dict[str, list[str]]:
        """The nodes of the diagram. Each lag in use is a node of its own, such as `L1(y)`."""
        try:
            result = self.last_result
        except OptionError:  # a model that has not been fitted
            specification, columns = self.specification, ()
        else:
            specification, columns = result.specification, result.inspect().columns
        if regimes := [name for name in ("level", "group", "wave") if name in columns]:
            raise ModelError(
                f"semplot would draw the paths of every {listed(regimes)} on top of each other. Use `plot()`, which "
                "draws them apart."
            )
        variable_of = {name: name for name in specification.variables}
        variable_of |= {row.rval: row.right for row in specification.paths}
        latent = set(specification.latent)
        return {
            "all": list(variable_of),
            "latent": [node for node, name in variable_of.items() if name in latent],
            "observed": [node for node, name in variable_of.items() if name not in latent],
        }

    @property
    def last_result(self) -> Any:
        """semplot writes estimates on the edges only if this exists."""
        return self


class _WholeName(str):
    """graphviz splits each end of an edge at a colon, into a node and a port, and would draw `x:z` as x."""

    def partition(self, separator: str, /) -> tuple[str, str, str]:
        return (self, "", "") if separator == ":" else super().partition(separator)


def with_drawable_names(table: pd.DataFrame) -> pd.DataFrame:
    """A table of estimates, whose names with a colon `semopy.semplot` then draws as one node each."""
    import pandas as pd

    for side in ("lval", "rval"):
        if any(":" in name for name in table[side].tolist()):
            table[side] = pd.Series(list(map(_WholeName, table[side])), index=table.index, dtype=object)
    return table


class _Parsed(tuple[Any, Any]):
    """semopy's effects and operations, which it takes in place of a text. Its report prints `text` for them."""

    text: str

    def __str__(self) -> str:
        return self.text


def describe_semopy_model(model: Any) -> str:
    """A text for the parameters that a semopy model really has, whatever its own text seems to say."""
    semopy = sys.modules.get("semopy")
    if semopy is None or not isinstance(model, semopy.Model):
        raise ModelError(
            f"A model is a text, a networkx graph, a dsem.Model or a semopy model, not a {type(model).__name__}."
        )
    if set(model.matrices_names) - set(semopy.ModelMeans.matrices_names):
        raise ModelError(
            f"A semopy {type(model).__name__} has random effects or other parts that this language lacks. "
            "Check `semopy.ModelMeans(model.description)` for the rest of it."
        )
    if model.vars.get("ordinal"):
        raise ModelError("Ordinal variables are not supported. Remove DEFINE(ordinal) to treat scores as continuous.")
    if isinstance(model.description, _Parsed) and not model.baseline:
        return model.description.text
    return _Reading(model, semopy).text()


class _Reading:
    """A semopy model's parameters, cell by cell."""

    def __init__(self, model: Any, semopy: Any) -> None:
        self.model, self.semopy = model, semopy
        roles = model.vars
        self.exogenous = {*roles["exogenous"], *roles.get("observed_exogenous", ())} - roles["latent"]
        self.owners: dict[Cell, str] = {}
        self.errors: list[Cell] = []  # covariances that semopy keeps among measurement errors
        self.labels: dict[str, str] = {}
        for name, parameter in model.parameters.items():
            for location in parameter.locations:
                self._place(name, parameter, location)

    def _place(self, name: str, parameter: Any, location: Any) -> None:
        model = self.model
        at = next(i for i, matrix in enumerate(model.matrices) if matrix is location.matrix)
        left, right = (names[i] for names, i in zip(model.names[at], location.indices, strict=True))
        if model.matrices_names[at] in ("psi", "theta"):
            cell = Cell.covariance(left, right)
            is_sampled = not parameter.active and (parameter.start is None or name in model.params_to_start)
            if "1" in (left, right) or (is_sampled and {left, right} <= self.exogenous):
                return
        else:
            cell = Cell("intercept" if right == "1" else "path", left, right)
        other = model.parameters[self.owners.setdefault(cell, name)]
        if other is not parameter and (other.active or parameter.active or other.start != parameter.start):
            raise ModelError(f"semopy holds two parameters for `{cell.name}`, and one has no effect. Write it once.")
        if not parameter.active and (parameter.start is None or not math.isfinite(float(parameter.start))):
            raise ModelError(f"`{cell.name}` is fixed, but not at a known finite number. Write one, as in `0.5*x`.")
        if model.matrices_names[at] == "theta" and cell not in self.errors:
            self.errors.append(cell)

    def _value(self, name: str) -> str:
        """A parameter in arithmetic. A free one is labelled from now on."""
        parameter = self.model.parameters[name]
        if not parameter.active:
            return f"({float(parameter.start)!r})"
        is_usable = name not in self.model.vars["all"] and quote(name) == name
        return quote(self.labels.setdefault(name, name if is_usable else f"label {name}"))

    def _restrictions(self) -> list[str]:
        model, lines = self.model, []
        description = model.description
        operations = (self.semopy.parser.parse_desc(description) if isinstance(description, str) else description)[1]
        rules = [rule.params[0] for rule in operations["CONSTRAINT"]] + [r.params for r in operations["constraint"]]
        if len(rules) != len(model.constraints):
            raise ModelError("This semopy model has constraints that its text does not state. Write them in the text.")

        def value(word: re.Match[str]) -> str:
            return self._value(word[0]) if word[0] in model.parameters else word[0]

        lines += [re.sub(r"(?<![\w.])[^\W\d]\w*+(?!\s*\()", value, rule) for rule in rules]
        for name in dict.fromkeys(self.owners.values()):
            parameter = model.parameters[name]
            if parameter.active and parameter.bound not in ((None, None), (0, None)):
                lower, upper = parameter.bound
                lower, upper = -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)
                label = self._value(name)
                lines.append(f"{label} == {lower!r}" if lower == upper else f"BOUND({lower!r}, {upper!r}) {label}")
        return lines

    def _leaks(self) -> dict[Cell, list[str]]:
        """A measurement error of m does not reach m's effects. As a disturbance it must be taken out of them again."""
        leaks = defaultdict(list)
        paths = [cell for cell in self.owners if cell.kind == "path"]
        causes = {path.right for path in paths}
        for error, path in product((cell for cell in self.errors if cell.left != cell.right), paths):
            if path.right in (error.left, error.right):
                other = error.left if path.right == error.right else error.right
                cell = Cell.covariance(path.left, other)
                is_plain = cell in self.owners and self._modifier(self.owners[cell]) == Modifier()
                if not is_plain or path.left in causes:  # else the cell's own parameter absorbs it
                    factors = "*".join(self._value(self.owners[factor]) for factor in (path, error))
                    leaks[cell].append(f"{1 + (path.left == other)}*{factors}")
        return leaks

    def text(self) -> str:
        model, lines = self.model, self._restrictions()
        for name in self.owners.values():
            parameter = model.parameters[name]
            if parameter.active and (len(parameter.locations) > 1 or not re.fullmatch(r"_[bc][0-9]+", name)):
                self._value(name)
        leaks = self._leaks()
        for cell, terms in leaks.items():
            own = self._value(self.owners[cell]) if cell in self.owners else "0"
            lines.append(f"`disturbances {cell.name}` == {own} - ({' + '.join(terms)})")
            if cell in self.owners and model.parameters[self.owners[cell]].active:
                holder = f"`semopy's {cell.name}`"  # a label needs a cell, so it gets an idle constant
                lines += [f"{holder} ~ {own}*1", f"{holder} ~~ 0*{holder}", f"DEFINE(latent) {holder}"]
        modifiers = {cell: self._modifier(name) for cell, name in self.owners.items()}
        modifiers |= {cell: Modifier(label=f"disturbances {cell.name}") for cell in leaks}
        if hasattr(model, "mx_gamma1"):
            for name in model.vars["observed"]:
                modifiers.setdefault(Cell("intercept", name, "1"), Modifier(value=Fraction(0)))
        text = append_lines("", [*self._relations(modifiers), *lines]).lstrip()
        unwanted = (
            write_cell(Cell.of(row), Modifier(value=Fraction(0)))
            for row in read_model(text).covariances
            if not row.is_written and not row.is_variance and not self._covary_freely(row.left, row.right)
        )
        return append_lines(text, unwanted)

    def _covary_freely(self, one: str, other: str) -> bool:
        """ModelMeans conditions on some exogenous variables, and takes the others as independent of these."""
        modelled = self.model.vars["observed"]
        return {one, other} <= self.exogenous and (one in modelled) == (other in modelled) and not self.model.baseline

    def _modifier(self, name: str) -> Modifier:
        parameter = self.model.parameters[name]
        if parameter.active:
            return Modifier(label=self.labels.get(name))
        return Modifier(value=Fraction(repr(float(parameter.start))))

    def _relations(self, modifiers: Mapping[Cell, Modifier]) -> list[str]:
        roles = self.model.vars
        statements: defaultdict[tuple[str, str], dict[str | None, Modifier]] = defaultdict(dict)
        for cell, modifier in modifiers.items():
            if cell.kind == "path" and cell.right in roles["latent"] and cell.left in roles["indicator"]:
                statements["=~", cell.right][cell.left] = modifier
            else:
                operator = "~~" if cell.kind == "covariance" else "~"
                statements[operator, cell.left][None if cell.kind == "intercept" else cell.right] = modifier
        lines = []
        for (operator, left), terms in sorted(statements.items(), key=lambda statement: statement[0][0]):
            first = next(iter(terms))
            if operator == "=~" and not any(modifier.value for modifier in terms.values()):
                first = next((name for name, modifier in terms.items() if modifier.value is None), first)
                terms = {first: terms[first]._replace(is_freed=terms[first].value is None)} | {
                    name: modifier for name, modifier in terms.items() if name != first
                }
            lines.append(f"{quote(left)} {operator} {' + '.join(write_term(v, 0, m) for v, m in terms.items())}")
        named = {side for cell in modifiers for side in (cell.left, cell.right)}
        caused = {cell.left for cell in modifiers if cell.kind == "path"}
        unmeasured = {name for name in roles["latent"] if ("=~", name) not in statements}
        for command, names in (("DEFINE(latent)", unmeasured), ("FORCE(endo)", roles["endogenous"] - caused)):
            if names & named and not self.model.baseline:
                lines.append(" ".join([command, *map(quote, sorted(names & named))]))
        return lines


def require_one_regime(specification: Specification) -> None:
    if not specification.is_single_regime:
        raise ModelError(
            "semopy and statsmodels take one set of coefficients, and so cannot express levels, groups, waves or "
            "rv(). Use `fit`."
        )


def to_semopy(
    specification: Specification,
    frame: pd.DataFrame,
    options: FitOptions,
    intercepts: str | None,
    missing: str | None,
) -> Any:
    """A `semopy.Model` on lagged columns, holding their complete rows and the maximum likelihood estimates."""
    from ..diagnostics import fit_lagged_columns

    require_one_regime(specification)
    table, values, cautions = fit_lagged_columns(specification, frame, options, intercepts, missing)
    names = {row: _parameter_name(row) for row in values if not row.is_fixed}
    with _BUILDING:
        semopy = _import_semopy()
        model = semopy.Model(_parsed(semopy, specification, list(values), names), cov_diag=True)
    for name in [name for name, parameter in model.parameters.items() if _is_self_loop(model, parameter)]:
        del model.parameters[name]
    for row, name in names.items():
        model.parameters[name].start = values[row]
    _restrict(model, specification, names)
    model.load(table)
    # semopy's own search is left out: it stops early, and where depends on the units.
    discrepancy = model.obj_mlw(model.param_vals)
    if not math.isfinite(discrepancy):  # semopy's reading of a rounding error below zero, in a perfect fit
        model.param_vals = model.param_vals * (1 + 1e-7)
        discrepancy = model.obj_mlw(model.param_vals)
        discrepancy = discrepancy if math.isfinite(discrepancy) else 0.0
    model.last_result = semopy.solver.SolverResult(
        discrepancy, True, 0, model.param_vals, "Maximum found by semopy_dsem", "Newton", "MLW"
    )
    if any(":" in name for name in table.columns):
        model.inspect = partial(_inspect, model)
    for caution in cautions:
        warnings.warn(caution, DsemWarning, stacklevel=3)
    return model


def _inspect(model: Any, *arguments: Any, **keywords: Any) -> Any:
    found = type(model).inspect(model, *arguments, **keywords)
    return with_drawable_names(found) if "lval" in found else found


def _import_semopy() -> Any:
    """Without graphviz, semopy logs a line on import, which gives the root logger a handler unless it has one."""
    guard = logging.NullHandler()
    logging.root.addHandler(guard)
    try:
        import semopy
    finally:
        logging.root.removeHandler(guard)
    return semopy


def _parameter_name(row: Row) -> str:
    """semopy would read some labels as numbers, or as its own automatic names."""
    name = row.value if isinstance(row.value, str) else row.name
    return (
        f"label {name}" if re.fullmatch(r"(?i)[\s+-]*(?:[\d._e+-]+|inf|infinity|nan|start|_[bc]\d+)\s*", name) else name
    )


def _parsed(semopy: Any, specification: Specification, rows: list[Row], names: Mapping[Row, str]) -> _Parsed:
    from ..estimation import covarying_sources

    effects, operations = semopy.parser.parse_desc("")
    for row in rows:
        multiplier = repr(float(row.value)) if isinstance(row.value, Fraction) else names[row]
        effects[row.op][row.left][lagged_name(row.right, row.lag)] = multiplier
    operations["DEFINE"].append(semopy.parser.Operation("DEFINE", ["latent"], list(specification.latent)))
    # A path from a variable to itself, removed again, makes semopy take it as endogenous and as a cause. Only among
    # causes, or among variables that cause nothing, is a covariance one of disturbances.
    caused = {row.left for row in specification.paths}
    causes = {row.right for row in specification.paths if not row.lag}
    joint = specification.variables if covarying_sources(specification) else specification.modelled
    looped = {name for name in joint if name not in caused and (name not in specification.latent or name not in causes)}
    looped |= set(specification.latent) - causes
    while straddling := {
        side
        for row in specification.covariances
        for side, other in ((row.left, row.right), (row.right, row.left))
        if other in causes | looped and side in caused - causes - looped
    }:
        looped |= straddling
    for name in sorted(looped):
        effects["~"][name][name] = "0"
    parsed = _Parsed((effects, operations))
    parsed.text = specification.text
    return parsed


def _is_self_loop(model: Any, parameter: Any) -> bool:
    location = parameter.locations[0]
    return location.matrix is model.mx_beta and location.indices[0] == location.indices[1]


def _restrict(model: Any, specification: Specification, names: Mapping[Row, str]) -> None:
    """Constraints go in as functions: semopy would evaluate their text, and fail on it in its baseline model."""
    from ..system import VectorFunction

    place = {name: i for i, name in enumerate(n for n, parameter in model.parameters.items() if parameter.active)}
    own = {row.value: name for row, name in names.items() if isinstance(row.value, str)}
    for parameter in (parameter for parameter in specification.parameters if parameter.name in own):
        bounds = (parameter.lower, parameter.upper)
        model.parameters[own[parameter.name]].bound = tuple(edge if math.isfinite(edge) else None for edge in bounds)
    rules = [("ineq", rule.expression) for rule in specification.inequalities]
    rules += [("eq", add(row.name, negate(row.value))) for row in names if isinstance(row.value, Call)]
    meaning = {name: value for value, name in own.items()}
    ordered = tuple(Parameter(meaning.get(name, name)) for name in place)
    for kind, expression in rules:
        function = VectorFunction([expression], replace(specification, parameters=ordered))
        model.constraints.append(
            {"type": kind, "fun": lambda x, f=function: f(x)[0], "jac": lambda x, f=function: f.jacobian(x)[0]}
        )
