"""The paper's verdicts beside the exact ones, as text, HTML and LaTeX."""

from __future__ import annotations

from collections.abc import Sequence

from ..mason.comparison import NOT_ASSESSED, Comparison
from ..phrases import counted, escape_latex
from .tables import html_table, html_text, latex_table, text_table

_HEADER = ("parameter", "paper", "exact", "differs", "the paper's reason")


def _cells(rows: Sequence[Comparison]) -> list[tuple[str, ...]]:
    return [(row.name, row.status, row.exact, "yes" if row.differs else "", row.reason) for row in rows]


def _conclusion(rows: Sequence[Comparison]) -> str:
    assessed = [row for row in rows if row.status != NOT_ASSESSED]
    differing = sum(row.differs for row in assessed)
    if not assessed:
        return "The paper's method gives no verdict here: the model has no free edge."
    if differing:
        return (
            f"The two methods differ on {differing} of the {counted(len(assessed), 'row')} that the paper assesses. "
            "Rely on the exact verdicts: the paper takes gains as known and counts equations, and can err either way."
        )
    if unsettled := sum(row.exact == "at_least_local" for row in assessed):
        return f"No verdicts conflict, but the exact check left global or local open for {counted(unsettled, 'row')}."
    return "The two methods agree on every row that the paper assesses."


def _differences(rows: Sequence[Comparison]) -> list[str]:
    return [f"{row.name} is {row.exact}, not {row.status} ({row.exact_reason})" for row in rows if row.differs]


def as_text(title: str, rows: Sequence[Comparison]) -> str:
    differences = "".join(f"\n- {line}" for line in _differences(rows))
    return f"{title}\n\n{text_table(_HEADER, _cells(rows))}\n\n{_conclusion(rows)}{differences}"


def as_html(title: str, rows: Sequence[Comparison]) -> str:
    differences = "".join(f"<li>{html_text(line)}</li>" for line in _differences(rows))
    return (
        f"<div><p><b>{html_text(title)}</b></p>{html_table(_HEADER, _cells(rows))}"
        f"<p>{html_text(_conclusion(rows))}</p>{differences and f'<ul>{differences}</ul>'}</div>"
    )


def as_latex(title: str, rows: Sequence[Comparison]) -> str:
    table = latex_table(_HEADER, _cells(rows))
    return "\n\n".join([escape_latex(title), table, escape_latex(_conclusion(rows))])
