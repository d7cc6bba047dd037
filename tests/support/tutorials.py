"""Runs the tutorials. As a script, it rewrites their shown output, their pictures and the notebook."""

import contextlib
import io
import json
import re
import sys
import warnings
from pathlib import Path

import semopy_dsem as dsem

FOLDER = Path(__file__).parents[2] / "docs" / "tutorials"
PAGES = sorted(FOLDER.glob("*.md"))
NOTEBOOK = FOLDER / "panel.ipynb"

CODE_AND_OUTPUT = re.compile(r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?", re.M | re.S)


def with_fresh_output(page):
    """The page's text with what its code prints now. Pictures go to the current folder."""
    namespace = {"__name__": "__main__"}

    def run(block):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block["code"], page.name, "exec"), namespace)
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().rstrip().splitlines())
        return f"```python\n{block['code']}```\n" + (f"\n```text\n{output}```\n" if output else "")

    with warnings.catch_warnings(action="ignore", category=dsem.DsemWarning):
        return CODE_AND_OUTPUT.sub(run, page.read_text(encoding="utf-8"))


def as_notebook(page):
    text, cells, position = page.read_text(encoding="utf-8"), [], 0

    def add(kind, source, **fields):
        if source.strip():
            lines = source.strip().splitlines(keepends=True)
            cells.append({"cell_type": kind, "id": f"cell-{len(cells)}", "metadata": {}, "source": lines, **fields})

    for count, block in enumerate(CODE_AND_OUTPUT.finditer(text), 1):
        add("markdown", text[position : block.start()])
        lines = (block["output"] or "").splitlines(keepends=True)
        outputs = [{"output_type": "stream", "name": "stdout", "text": lines}] if lines else []
        add("code", block["code"], execution_count=count, outputs=outputs)
        position = block.end()
    add("markdown", text[position:])
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}


if __name__ == "__main__":
    with contextlib.chdir(FOLDER):
        for page in [FOLDER / f"{name}.md" for name in sys.argv[1:]] or PAGES:
            page.write_text(with_fresh_output(page), encoding="utf-8")
    if NOTEBOOK.with_suffix(".md").exists():
        NOTEBOOK.write_text(json.dumps(as_notebook(NOTEBOOK.with_suffix(".md")), indent=1) + "\n", encoding="utf-8")
