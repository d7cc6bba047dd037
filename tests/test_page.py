import os
import re
import shutil
import subprocess

import pytest

import semopy_dsem as dsem
from semopy_dsem.cli import main

HOSTILE = "</pre><script>document.title='run'</script><img src=x>$\\oops$"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

# Opens the page in a frame and reports on what the browser made of it.
PROBE = """<iframe src="page.html" onload="
const page = this.contentDocument;
document.body.dataset.found = [
  page.title, page.scripts.length, [...page.images].filter(image => image.naturalWidth > 100).length,
  page.images.length, page.querySelector('pre').textContent.includes('<script>'),
  [...page.querySelectorAll('nav a')].every(link => page.querySelector(link.hash))].join('|')"></iframe>"""


@pytest.fixture(scope="module")
def page():
    text = f"f =~ 1*a + {{0}}b + {{0}}`{HOSTILE}`\nf ~ {{0}}L1(f)"
    frame = dsem.simulate(text.format("0.7*"), 150, seed=1)
    return dsem.Model(text.format("")).fit(frame).to_html()


def test_a_fit_has_every_part_and_fetches_nothing(page):
    headings = set(re.findall(r"<h2>(.*?)</h2>", page))
    assert headings >= {"Path diagram", "Identifiability", "Estimates", "Fit statistics", "Latent trajectories"}
    assert re.findall(r"<h2>(.*?)</h2>", page)[:2] == ["Verdict", "Estimates"]
    assert "Not shown" not in page and not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", page))
    assert "<script" not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))


@pytest.mark.skipif(BROWSER is None, reason="no Chromium or Chrome on the PATH")
def test_in_a_browser_pictures_load_and_names_stay_text(page, tmp_path):
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run([*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120)
    assert re.search(r'data-found="(.*?)"', done.stdout)[1] == "Fitted model|0|5|5|true|true"


@pytest.mark.parametrize("method", ["exact", "mason"])
def test_the_page_of_a_check_has_repairs_and_a_diagram(tmp_path, method):
    assert main(["check", "x ~ y; y ~ x", "--method", method, "--report", str(tmp_path / "page.html")]) == 1
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "add an instrument" in page and "data:image/png" in page


def test_a_diagram_too_large_is_explained_and_the_rest_is_kept():
    page = dsem.identify("\n".join(f"y{i} ~ y{i + 1}" for i in range(200))).to_html()
    assert "Not shown" in page and "y199 ~ y200" in page
