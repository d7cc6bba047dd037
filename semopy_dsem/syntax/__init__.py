"""From a model's text to its parameter table, and edits back into the text.

`parser` gives syntax trees and `statements` what each says. `groups` and `levels` sort the equations into blocks,
`roles` adds each block's defaults, and `assembly` solves the constraints and gives the `Specification`. `explicit` adds
the rows that a study's design implies.
"""

from .assembly import read_model, reread
from .cells import Cell, written_cells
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
    is_affine,
    multiply,
    names_in,
    negate,
    power,
    require_small,
    substitute,
)
from .groups import written_modifiers
from .modifiers import PLAIN, Modifier
from .origin import Origin
from .ratios import Ratio
from .specification import (
    DataTerm,
    Level,
    Parameter,
    Row,
    SourceForm,
    Specification,
    lagged_name,
    parameters_of,
    row_name,
)
from .statements import Command, Comparison, Header, Relation, read_statements
from .terms import effect_name, quote
from .writing import append_lines, set_modifiers, spell_terms, write_cell, write_number, write_term

__all__ = [
    "ONE",
    "PLAIN",
    "ZERO",
    "Call",
    "Cell",
    "Command",
    "Comparison",
    "DataTerm",
    "Design",
    "Expression",
    "Header",
    "Level",
    "Modifier",
    "Origin",
    "Parameter",
    "Ratio",
    "Relation",
    "Row",
    "SourceForm",
    "Specification",
    "add",
    "append_lines",
    "differentiate",
    "effect_name",
    "evaluate",
    "explicit_model",
    "exponent_of",
    "irrational_parts",
    "is_affine",
    "is_multilevel",
    "lagged_name",
    "multiply",
    "names_in",
    "negate",
    "parameters_of",
    "power",
    "quote",
    "random_intercept",
    "read_model",
    "read_statements",
    "require_small",
    "reread",
    "row_name",
    "set_modifiers",
    "spell_terms",
    "start_of",
    "substitute",
    "write_cell",
    "write_number",
    "write_term",
    "written_cells",
    "written_modifiers",
]
