"""The verdicts of a check as text and as HTML, problems first."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..identifiability import BEST_TO_WORST, OPEN, Ambiguity, Confounding, Repair, TwinExample, Verdict, Verdicts
from ..phrases import counted, listed
from ..syntax import Row
from .tables import html_table, html_text, text_table

_WIDTH = 100
_SHOWN_REPAIRS = 4
_SHOWN_GROUPS = 10
_SHOWN_NAMES = 30


class Section(NamedTuple):
    title: str
    paragraphs: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def shown_rows(verdicts: Verdicts) -> list[Row]:
    return [row for row in verdicts.specification.rows if not row.is_fixed and not row.is_implicit]


def describe_waves(waves: int, fewest: int | None) -> str:
    needed = "No number of waves would identify it" if fewest is None else f"It needs at least {fewest}"
    return f"The model is judged with {counted(waves, 'wave')}. {needed}."


def headline(verdicts: Verdicts) -> str:
    counts = Counter(verdicts.rows[row.name].status for row in shown_rows(verdicts))
    tally = ", ".join(f"{counts[status]} {status}" for status in reversed(BEST_TO_WORST) if counts[status])
    only_signs = all(ambiguity.only_signs for ambiguity in verdicts.ambiguities)
    finding = {
        "global": "Identified: the data determine every parameter",
        "local": "Identified up to the sign of latent variables"
        if only_signs
        else "Locally identified: several solutions",
        "at_least_local": "At least locally identified: uniqueness is open",
        "unidentifiable": "Not identified: the data cannot determine every parameter",
    }[verdicts.status]
    return f"{finding} ({tally or 'none is free'})."


def _confounding_section(group: Confounding) -> Section:
    paragraphs = [f"Confounded: {listed(group.rows, _SHOWN_NAMES)}.", f"Cause: {group.cause}."]
    if group.identifiable_combinations:
        paragraphs.append(f"Still identifiable: {', '.join(group.identifiable_combinations)}.")
    return Section(f"Unidentifiable: {counted(group.missing_restrictions, 'restriction')} lacking", paragraphs)


def _ambiguity_section(ambiguity: Ambiguity, example: TwinExample | None) -> Section:
    title = f"Local: {ambiguity.solutions or 'at least 2'} solutions"
    paragraphs = [f"Differing: {listed(ambiguity.rows, _SHOWN_NAMES)}."]
    if ambiguity.signs:
        signs = listed([" with ".join(variables) for variables in ambiguity.signs])
        paragraphs.append(f"The sign of {signs} can be reversed, which is harmless.")
    if ambiguity.only_signs:
        return Section(f"{title}, in sign alone", paragraphs)
    if example is None:
        found = (
            "No second solution that is real, stable and has valid variances was found; the count is of complex ones."
        )
        return Section(title, [*paragraphs, found])
    paragraphs.append("These two sets are real, have valid variances, and give the same autocovariances and means:")
    rows = [(name, f"{one: .4f}", f"{other: .4f}") for name, (one, other) in example.items()]
    return Section(title, paragraphs, ("parameter", "one", "other"), rows)


def _repair_section(repairs: Sequence[Repair]) -> Section:
    paragraphs = []
    for number, repair in enumerate(repairs[:_SHOWN_REPAIRS], 1):
        pairs = list(zip(repair.changes, repair.assumptions, strict=True))
        for i, (change, assumption) in enumerate(pairs[:_SHOWN_GROUPS]):
            paragraphs.append(f"{'   and' if i else f'{number}.'} {change}. Assumes: {assumption}.")
        if len(pairs) > _SHOWN_GROUPS:
            paragraphs.append(f"   and {len(pairs) - _SHOWN_GROUPS} more edits, listed by report.repairs().")
    return Section("Repairs, each verified by the check", paragraphs)


def _problem_sections(verdicts: Verdicts, repairs: Sequence[Repair]) -> Iterator[Section]:
    yield from map(_confounding_section, verdicts.confoundings[:_SHOWN_GROUPS])
    if rest := verdicts.confoundings[_SHOWN_GROUPS:]:
        names = [name for group in rest for name in group.rows]
        yield Section(f"Unidentifiable: {len(rest)} further groups", [f"{listed(names, 10 * _SHOWN_NAMES)}."])
    if repairs:
        yield _repair_section(repairs)


def sections(
    verdicts: Verdicts, repairs: Sequence[Repair], examples: Mapping[Ambiguity, TwinExample | None]
) -> Iterator[Section]:
    yield from _problem_sections(verdicts, repairs)
    unsettled: defaultdict[str, list[str]] = defaultdict(list)
    for row in shown_rows(verdicts):
        if verdicts.rows[row.name].status == "at_least_local":
            unsettled[verdicts.rows[row.name].reason].append(row.name)
    for reason, names in unsettled.items():
        advice = " A larger timeout may settle it." if reason == OPEN else ""
        yield Section("Open", [f"{listed(names, _SHOWN_NAMES)}: {reason}.{advice}"])
    signs = [ambiguity for ambiguity in verdicts.ambiguities if ambiguity.only_signs]
    others = [ambiguity for ambiguity in verdicts.ambiguities if not ambiguity.only_signs]
    yield from (
        _ambiguity_section(ambiguity, examples.get(ambiguity)) for ambiguity in [*others, *signs][:_SHOWN_GROUPS]
    )
    if table := _parameter_table(verdicts):
        yield Section("Parameters", (), ("parameter", "status", "reason"), table)


def _parameter_table(verdicts: Verdicts) -> list[tuple[str, str, str]]:
    """Rows with the same verdict stand together, worst first, and only the first of them states its reason."""
    explained = {name for group in verdicts.confoundings[:_SHOWN_GROUPS] for name in group.rows}
    causes = {name: group.cause for group in verdicts.confoundings for name in group.rows}
    sharing: defaultdict[Verdict, list[str]] = defaultdict(list)
    for row in shown_rows(verdicts):
        status, reason = verdicts.rows[row.name]
        is_explained = row.name in explained or status == "at_least_local"
        reason = "see above" if is_explained else causes.get(row.name, reason)
        sharing[Verdict(status, reason)].append(f"{row.name} ({row.label})" if row.label else row.name)
    for derived in verdicts.specification.derived:
        sharing[verdicts.derived[derived.name]].append(f"{derived.name} := {derived.text}")
    return [
        (name, verdict.status, "" if place else verdict.reason)
        for verdict in sorted(sharing, key=lambda verdict: -BEST_TO_WORST.index(verdict.status))
        for place, name in enumerate(sharing[verdict])
    ]


def as_text(first_line: str, parts: Sequence[Section]) -> str:
    blocks = [first_line]
    for title, paragraphs, header, rows in parts:
        lines = [line for paragraph in paragraphs for line in _wrapped(paragraph)]
        lines += text_table(header, rows).split("\n") if rows else []
        blocks.append("\n".join([title, *(f"  {line}" for line in lines)]))
    return "\n\n".join(blocks)


def _wrapped(paragraph: str) -> list[str]:
    """Never inside a row's name, so that it can be read and searched for."""
    glued = paragraph.replace(" ~~ ", "\0~~\0").replace(" ~ ", "\0~\0")
    lines = textwrap.wrap(glued, _WIDTH, subsequent_indent="     ", break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def as_html(first_line: str, parts: Sequence[Section]) -> str:
    blocks = [f"<p><strong>{html_text(first_line)}</strong></p>"]
    for title, paragraphs, header, rows in parts:
        blocks += [f"<h4>{html_text(title)}</h4>", *(f"<p>{html_text(paragraph)}</p>" for paragraph in paragraphs)]
        blocks += [html_table(header, rows)] if rows else []
    return f"<div>{''.join(blocks)}</div>"


def refusal_text(verdicts: Verdicts, repairs: Sequence[Repair]) -> str:
    first_line = (
        "This model is not identified, so no amount of data can determine the parameters below. "
        "Repair it, or pass allow_unidentified=True to estimate the others."
    )
    return as_text(first_line, list(_problem_sections(verdicts, repairs)))


def planning_refusal_text(verdicts: Verdicts, repairs: Sequence[Repair]) -> str:
    first_line = "This study cannot determine the parameters below, however large it is, so they have no power."
    return as_text(first_line, list(_problem_sections(verdicts, repairs)))
