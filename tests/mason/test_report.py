"""The comparison with the exact check, and how the stages print."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys

import networkx as nx
import pytest
import sympy
from random_models import random_model

import semopy_dsem as dsem
from semopy_dsem import mason
from semopy_dsem.identifiability import check
from semopy_dsem.identifiability.verdicts import Verdict
from semopy_dsem.mason import paper_verdicts
from semopy_dsem.mason_report import MasonReport
from semopy_dsem.syntax import read_model

TWO_LAGS = "x ~ L1(x)\ny ~ a*x + L1(y)\ntwice := 2*a"
STAGES = ("graph", "gains", "equations", "matrices", "reduction", "theorem", "paper")


def report_on(text):
    return MasonReport(paper_verdicts(text), check(read_model(text)))


def test_the_table_has_both_verdicts():
    report = report_on(TWO_LAGS)
    table = report.table.set_index(["lval", "op", "rval"])
    assert list(table.columns) == ["label", "status", "reason", "exact", "differs", "exact_reason"]
    columns = ["status", "exact", "differs"]
    assert list(table.loc[("x", "~", "L1(x)"), columns]) == ["local", "global", True]
    assert list(table.loc[("y", "~", "x"), columns]) == ["global", "global", False]
    for silent in [("y", "~~", "y"), ("y", "~", "1"), ("twice", ":=", "2*a")]:
        assert list(table.loc[silent, columns]) == ["not_assessed", "global", False]
    assert (report.status, report.exact_status) == ("local", "global")
    assert report.differences == ("x ~ L1(x)", "y ~ L1(y)")


def test_differences_are_said_in_every_form():
    report = report_on(TWO_LAGS)
    for rendering in (str(report), repr(report), report._repr_html_(), report.to_latex()):
        assert "differ on 2 of the 3 rows" in rendering
    assert "x ~ L1(x) is global, not local" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["differences"] == list(report.differences)
    assert "agree on every row" in str(report_on("y ~ x"))
    assert "no free edge" in str(report_on("y ~ 2*x"))


def test_an_open_exact_verdict_is_neither_a_difference_nor_an_agreement():
    verdicts = check(read_model("y ~ x"))
    report = MasonReport(
        paper_verdicts(verdicts.specification),
        dataclasses.replace(verdicts, rows={"y ~ x": Verdict("at_least_local", "")}),
    )
    assert report.differences == ()
    assert "left global or local open for 1 row" in str(report)


def test_repairs_are_those_of_the_exact_check():
    report = dsem.identify("x ~ y\ny ~ x", method="mason")
    assert (report.status, report.exact_status) == ("global", "unidentifiable")
    repairs = [repair.description for repair in report.repairs()]
    assert repairs == [repair.description for repair in dsem.identify("x ~ y\ny ~ x").repairs()]
    assert repairs


def test_a_stage_takes_a_text_a_specification_or_a_model():
    assert mason.paper_verdicts(TWO_LAGS) == mason.paper_verdicts(read_model(TWO_LAGS))
    assert mason.paper_verdicts(TWO_LAGS) == mason.paper_verdicts(dsem.Model(TWO_LAGS))


def test_the_report_is_immutable_and_pickles_with_its_stages():
    report = report_on("y ~ x + w + L1(y)\nw ~ y\nw ~~ y")
    printed = [str(getattr(report, stage)) for stage in STAGES]
    copy = pickle.loads(pickle.dumps(report))
    assert copy == report
    assert [str(getattr(copy, stage)) for stage in STAGES] == printed
    assert str(pickle.loads(pickle.dumps(report.graph))) == printed[0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.paper = None
    with pytest.raises(nx.NetworkXError):
        report.graph.add_node("new")


def test_polynomials_print_with_signs_powers_and_decimals():
    gain = mason.mason_gain("m ~ a*x + -0.5*L1(x)\ny ~ a*m + b*L1(m) + 0.25*L2(y)", "x", "y").expanded
    assert str(gain) == "(a^2 - (0.5*a - a*b)*z^-1 - 0.5*b*z^-2) / (1 - 0.25*z^-2)"
    assert gain.denominator.to_latex() == r"1 - 0.25\,z^{-2}"


def test_names_stay_text():
    name = r"\input{x}_$1%<b>"
    report = report_on(f"y ~ `{name}` + w + L1(y)\nw ~ y")
    escaped = r"\textbackslash{}input\{x\}\_\$1\%\textless{}b\textgreater{}"
    for stage in [report, *(getattr(report, stage) for stage in STAGES if stage != "theorem")]:
        assert escaped in stage.to_latex()
        assert r"\input" not in stage.to_latex()
        assert name in str(stage)
    assert "&lt;b&gt;" in report._repr_html_()


def test_labels_are_plain_symbols_and_never_the_z_of_the_transform():
    gain = mason.mason_gain("y ~ z*L1(x) + beta*x + I*L2(x)", "x", "y")
    z, label, beta, i = map(sympy.Symbol, ["z", "[z]", "beta", "I"])
    assert gain.expression == beta + label / z + i / z**2


def test_output_does_not_depend_on_the_hash_seed_nor_need_heavy_imports():
    script = (
        "import sys; from semopy_dsem import mason\n"
        "for text in sys.argv[1:]:\n"
        "    print(mason.paper_verdicts(text), mason.reduce_matrices(text), mason.mason_gains(text))\n"
        "assert not {'sympy', 'pandas', 'numpy'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, *(random_model(f, seed) for f in ("tied", "hidden") for seed in range(4))]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}, text=True) for seed in "12"
    )
    assert first == second
    assert "After reduction" in first


def test_terms_are_nodes_like_any_other():
    report = dsem.identify("diff(log(y)) ~ L1(diff(log(y))) + x:z + trend() + L1(trend())", method="mason")
    assert "diff(log(y)) ~ trend()" in report.differences
    assert r"\text{x:z}" in report.gain("x:z", "diff(log(y))").to_latex()
