"""Text to statements to one immutable specification."""

from .assembly import read_model
from .cells import Cell, collect_cells, written_cells
from .explicit import Design, explicit_model, is_multilevel, random_intercept, start_of
from .expressions import (
    ONE,
    ZERO,
    Call,
    Expression,
    add,
    differentiate,
    evaluate,
    exponent_of,
    irrational_parts,
    multiply,
    names_in,
    negate,
    power,
    require_small,
    substitute,
)
from .origin import Origin
from .ratios import Ratio
from .specification import Level, Parameter, Row, Specification, lagged_name, row_name
from .statements import PLAIN, Command, Comparison, Modifier, Relation, read_statements
from .writing import append_lines, quote, set_modifiers, write_cell, write_number, write_term

__all__ = [
    "ONE",
    "PLAIN",
    "ZERO",
    "Call",
    "Cell",
    "Command",
    "Comparison",
    "Design",
    "Expression",
    "Level",
    "Modifier",
    "Origin",
    "Parameter",
    "Ratio",
    "Relation",
    "Row",
    "Specification",
    "add",
    "append_lines",
    "collect_cells",
    "differentiate",
    "evaluate",
    "explicit_model",
    "exponent_of",
    "irrational_parts",
    "is_multilevel",
    "lagged_name",
    "multiply",
    "names_in",
    "negate",
    "power",
    "quote",
    "random_intercept",
    "read_model",
    "read_statements",
    "require_small",
    "row_name",
    "set_modifiers",
    "start_of",
    "substitute",
    "write_cell",
    "write_number",
    "write_term",
    "written_cells",
]
