"""The tutorials show what their code really prints."""

import json
import re

import pytest
from tutorials import FOLDER, NOTEBOOK, PAGES, as_notebook, with_fresh_output

NUMBER = re.compile(r"-?\d+(?:\.(\d+))?")
REFRESH = "Run `python tests/support/tutorials.py`, and read the page again."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_shown_output_is_real(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown, fresh = page.read_text(encoding="utf-8"), with_fresh_output(page)
    assert NUMBER.sub("0", fresh).split() == NUMBER.sub("0", shown).split(), REFRESH
    for old, new in zip(NUMBER.finditer(shown), NUMBER.finditer(fresh), strict=True):
        rounding = 1.5 * 10.0 ** -len(old[1]) if old[1] else 0  # the last digit may differ between machines
        assert float(new[0]) == pytest.approx(float(old[0]), abs=rounding, rel=1e-4), REFRESH
    pictures = set(re.findall(r"!\[.*\]\((.+)\)", shown))
    assert pictures == {path.name for path in tmp_path.glob("*.png")}
    assert all((FOLDER / name).exists() for name in pictures)


def test_the_notebook_is_its_page():
    assert json.loads(NOTEBOOK.read_text(encoding="utf-8")) == as_notebook(NOTEBOOK.with_suffix(".md")), REFRESH
