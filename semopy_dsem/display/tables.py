"""Tables of text cells, as aligned text, HTML, Markdown and LaTeX.

`right` lists the columns to align on the right. In a table of several columns, a row of one cell is a heading for the
rows below it. An empty header is left out.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Sequence
from html import escape

from ..phrases import escape_latex

Rows = Iterable[Sequence[str]]

# What a page of the article class holds. A tabular cannot break across pages.
_LATEX_LINES, _LATEX_CHARACTERS, _SMALL_LATEX_CHARACTERS = 42, 70, 84


def _lines(header: Sequence[str], rows: Rows) -> tuple[list[Sequence[str]], int]:
    """The header and the rows, and the number of columns."""
    lines = [header, *rows] if header else list(rows)
    return lines, max(map(len, lines), default=0)


def _widths(lines: Rows, columns: int) -> list[int]:
    return [max(map(len, cells)) for cells in zip(*(line for line in lines if len(line) == columns), strict=True)]


def text_table(header: Sequence[str], rows: Rows, right: Collection[int] = ()) -> str:
    lines, columns = _lines(header, rows)
    indent = "  " if any(len(line) < columns for line in lines) else ""
    widths = _widths(lines, columns)

    def aligned(line: Sequence[str]) -> str:
        if len(line) < columns:
            return line[0]
        cells = (cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(line))
        return (indent + "  ".join(cells)).rstrip()

    return "\n".join(map(aligned, lines))


def html_text(text: str) -> str:
    """Escaped, also from a notebook's MathJax, which would read what stands between two dollar signs."""
    return escape(text).replace("$", "<span>$</span>")


def html_table(header: Sequence[str], rows: Rows, right: Collection[int] = ()) -> str:
    lines, columns = _lines(header, rows)

    def row(tag: str, cells: Sequence[str]) -> str:
        if len(cells) < columns:
            return f'<tr><th colspan="{columns}" style="text-align:left">{html_text(cells[0])}</th></tr>'
        inner = "".join(
            f'<{tag} style="text-align:{"right" if i in right else "left"}">{html_text(cell)}</{tag}>'
            for i, cell in enumerate(cells)
        )
        return f"<tr>{inner}</tr>"

    head = f"<thead>{row('th', lines.pop(0))}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(row('td', cells) for cells in lines)}</tbody></table>"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|~$&]|<(?=[A-Za-z/!?]))", r"\\\1", re.sub(r"\s+", " ", text))


def markdown_table(header: Sequence[str], rows: Rows, right: Collection[int] = ()) -> str:
    """A pipe table. Names of rows are code, since Markdown would strike out what stands between two `~~`."""
    lines, columns = _lines(header, rows)

    def cell(text: str) -> str:
        is_name = re.search(r" (?:~~?|:=) ", text) and not re.search(r"[`|\r\n]", text)
        return f"`{text}`" if is_name else markdown_text(text)

    table = [
        list(map(cell, line)) if len(line) == columns else [f"**{markdown_text(line[0])}**", *[""] * (columns - 1)]
        for line in (lines if header else [[""] * columns, *lines])
    ]
    widths = [max(3, width) for width in _widths(table, columns)]
    table.insert(1, ["-" * (width - 1) + (":" if i in right else "-") for i, width in enumerate(widths)])
    padded = (
        [text.rjust(widths[i]) if i in right else text.ljust(widths[i]) for i, text in enumerate(line)]
        for line in table
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def latex_table(header: Sequence[str], rows: Rows, right: Collection[int] = ()) -> str:
    """One `tabular` for each page that it needs, in LaTeX without packages.

    A wide table is set smaller, and if that is not enough, its widest column breaks its lines.
    """
    lines, columns = _lines(header, rows)
    widths = _widths(lines, columns)
    kinds = ["r" if i in right else "l" for i in range(columns)]
    is_small = sum(widths) + 2.4 * columns > _LATEX_CHARACTERS
    room = max(_SMALL_LATEX_CHARACTERS - 1.4 * columns - sum(widths) + max(widths), 0.25 * _SMALL_LATEX_CHARACTERS)
    if max(widths) > room:
        kinds[widths.index(max(widths))] = rf"p{{{room / _SMALL_LATEX_CHARACTERS:.2f}\linewidth}}"
    on_a_page = max(_LATEX_LINES // math.ceil(max(widths) / room or 1), 10)

    def row(cells: Sequence[str]) -> str:
        if len(cells) < columns:
            return rf"\multicolumn{{{columns}}}{{l}}{{\textit{{{escape_latex(cells[0])}}}}} \\"
        texts = [escape_latex(re.sub(r"(?<![\w-])-(?=[0-9])", "\u2212", " ".join(cell.split()))) for cell in cells]
        if kinds[0].startswith("p") and columns > 1:
            texts[0] = rf"\raggedright {texts[0]}"
        # Braces keep a first [ or * from being read as an argument of the line break before it.
        return ("{}" if texts[0].startswith(("[", "*")) else "") + " & ".join(texts) + r" \\"

    top = [rf"\noindent\begin{{tabular}}{{{''.join(kinds)}}}", r"\hline"]
    if header:
        top += [row(lines.pop(0)), r"\hline"]
    pages = (lines[start : start + on_a_page] for start in range(0, len(lines), on_a_page))
    tables = "\n\n".join("\n".join([*top, *map(row, page), r"\hline", r"\end{tabular}"]) for page in pages)
    return f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{3pt}}\n{tables}\\par}}" if is_small else tables
