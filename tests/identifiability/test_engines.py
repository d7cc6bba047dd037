import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import semopy_dsem as dsem
from semopy_dsem.identifiability.algebra import groebner
from semopy_dsem.identifiability.algebra.deadline import Deadline, OutOfTimeError
from semopy_dsem.identifiability.local.jacobian_rank import analyse_rank
from semopy_dsem.identifiability.uniqueness import solutions as fibre
from semopy_dsem.syntax import read_model

THREE_CYCLE = "a ~ b; b ~ c; c ~ a"
# Neither engine finishes this block within minutes.
HARD = """DEFINE(latent) v3 v5
v1 ~ v2 + v3 + v4 + L1(v1 + v3 + v4 + v5)
v2 ~ v1 + v3 + v5 + L1(v4)
v3 ~ v1 + L1(v3 + v4)
v4 ~ v2 + v3 + L1(v4 + v5)
v5 ~ v1 + v2 + v3 + L1(v2 + v3)
v5 ~~ 1*v5
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the process table from /proc")


@pytest.fixture(params=["msolve", "sympy"])
def engine(request, monkeypatch):
    if request.param == "sympy":
        monkeypatch.setattr(groebner, "msolve_program", lambda: None)
    elif groebner.msolve_program() is None:
        pytest.skip("msolve has no build for this platform")
    return request.param


def children(pid):
    return [
        int(word) for task in Path(f"/proc/{pid}/task").iterdir() for word in (task / "children").read_text().split()
    ]


@pytest.mark.parametrize(
    ("text", "solutions"),
    [(THREE_CYCLE, 2), ("DEFINE(latent) e; y ~~ 0*y; y ~ 1*e + L1:2(e)", 4), ("a ~ b; b ~ c; c ~ d; d ~ a", 2)],
)
def test_both_engines_count_the_solutions(engine, text, solutions, monkeypatch):
    assert [group.solutions for group in dsem.identify(text, timeout=120).ambiguities] == [solutions]
    monkeypatch.setattr(fibre, "values_of_one_unknown", lambda *_: [])  # leaves it to the engine
    assert [group.solutions for group in dsem.identify(text, timeout=120).ambiguities] == [solutions]


@on_linux
def test_a_timeout_leaves_the_hard_block_open_and_no_child(engine):
    before = set(children(os.getpid()))
    report = dsem.identify(HARD + "f =~ p + q + r", timeout=1)
    table = report.table.set_index(["lval", "op", "rval"]).status
    assert (table["v2", "~~", "v2"], table["q", "~", "f"]) == ("at_least_local", "global")
    assert set(children(os.getpid())) <= before


def test_a_hard_block_does_not_starve_another():
    report = dsem.identify(HARD + THREE_CYCLE, timeout=5)
    assert any(group.solutions == 2 and "a ~ b" in group.rows for group in report.ambiguities)


@on_linux
def test_an_interrupt_ends_the_child():
    command = [sys.executable, "-m", "semopy_dsem", "check", HARD, "--timeout", "200"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as parent:
        while not (running := children(parent.pid)):
            assert parent.poll() is None
            time.sleep(0.05)
        time.sleep(0.2)
        parent.send_signal(signal.SIGINT)
        assert parent.wait(60) == 130
    assert not any(Path(f"/proc/{pid}").exists() for pid in running)


@pytest.mark.parametrize("timeout", [-1, float("nan"), "soon", None])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(dsem.OptionError):
        dsem.identify("y ~ x", timeout=timeout)


def test_twins_found_in_one_sweep_survive_the_next(monkeypatch):
    """Two loops share a district. The second is solved only when it is tried again."""
    solve, calls = fibre.simple_roots, []

    def failing_at_first(equations, point, deadline):
        calls.append(point.seed)
        if len(calls) in (2, 4):
            raise OutOfTimeError
        return solve(equations, point, deadline)

    monkeypatch.setattr(fibre, "values_of_one_unknown", lambda *_: [])
    monkeypatch.setattr(fibre, "simple_roots", failing_at_first)
    specification = read_model("a ~ b; b ~ c; c ~ a; p ~ q; q ~ r; r ~ p; u ~~ a + b + c + p + q + r")
    analysis = analyse_rank(specification, "0")
    (block,) = analysis.blocks
    both = fibre.Fibre(block, analysis, [])
    for _ in range(2):
        assert both.unsettled
        both.solve(Deadline(120))
    assert not both.unsettled
    assert {name for core in both.twins[0] for twin in core for name in twin.values} >= {"a ~ b", "p ~ q"}


def test_several_loops_in_one_large_district_are_all_counted():
    loops = [f"a{i} ~ b{i}; b{i} ~ c{i}; c{i} ~ a{i}; u ~~ a{i} + b{i} + c{i}" for i in range(5)]
    assert [group.solutions for group in dsem.identify("\n".join(loops), timeout=120).ambiguities] == [2**5]
