import json
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import pytest

import semopy_dsem as dsem
from semopy_dsem.syntax import Cell, Modifier, append_lines, read_model, reread, set_modifiers

LAVAAN = Path(__file__).parents[1] / "references" / "parameter_tables" / "lavaan.jsonl"
CASES = [json.loads(line) for line in LAVAAN.read_text().splitlines()]


def values(text, **keywords):
    return {row.name: row.value for row in read_model(text, **keywords).rows}


def summed_up(entries):
    """From (row, value or parameter): the fixed rows but for zeros, and the free rows in sets that are tied."""
    fixed, tied = {}, defaultdict(set)
    for row, value in entries:
        if isinstance(value, str | tuple):
            tied[value].add(row)
        elif value:
            fixed[row] = value
    return fixed, set(map(frozenset, tied.values()))


def lavaan_entries(rows):
    for left, operator, right, level, group, fixed, label, random in rows:
        cell = {
            "~": Cell("path", left, right),
            "=~": Cell("path", right, left),
            "~~": Cell.covariance(left, right),
            "~1": Cell("intercept", left, "1"),
        }[operator]
        row = (cell, level, group, random)
        yield row, (label or row) if fixed is None else fixed


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_a_text_has_the_parameters_that_lavaan_gives_it(case):
    specification = read_model(case["text"], groups=case["groups"], group_equal=case["group_equal"])
    number = {None: 1, "a": 1, "b": 2}
    ours = [((Cell.of(row), row.level, number[row.group], row.random or ""), row.value) for row in specification.rows]
    assert summed_up(ours) == summed_up(lavaan_entries(case["rows"]))


def test_a_level_with_lags_keeps_measurement_error_and_its_sources():
    within = "f =~ y; f ~ L1(f) + x + z; x ~~ z"
    plain, blocks = read_model(within), read_model(f"level: within; {within}; level: between; y ~~ y")
    assert blocks.sources == plain.sources == ("x", "z")
    assert {row for row in plain.rows if row.name != "y ~ 1"} < set(blocks.rows)


def test_random_effects_are_latent_variables_of_level_two():
    specification = read_model("a + b ~ rv()*L1(a + b); a ~~ rv(v)*a + b")
    effects = ("slope(a ~ L1(a))", "slope(a ~ L1(b))", "slope(b ~ L1(a))", "slope(b ~ L1(b))", "v")
    assert specification.between.variables == specification.between.latent == effects
    assert tuple(row.random for row in specification.rows if row.random) == effects
    assert not specification.has_level_blocks
    between = {row.name for row in specification.rows if row.level == 2}
    assert between == {f"{name} {end} [between]" for name in effects for end in (f"~~ {name}", "~ 1")}


def test_level_two_can_name_the_effects_of_an_empty_rv():
    rows = values("level: 1; y ~ rv()*L1(y); y ~~ rv()*y; level: 2; y + slope(y ~ L1(y)) + logvar(y) ~ w")
    assert {"slope(y ~ L1(y)) ~ w [between]", "logvar(y) ~ w [between]"} < set(rows)


def test_labels_constraints_and_definitions_cross_levels():
    specification = read_model("level: 1\ny ~ a*x\nlevel: 2\ny ~ b*x + k*w\ncontext := b - a\nk == a")
    assert [row.value for row in specification.paths] == ["a", "b", "a"]
    assert specification.derived[0].name == "context"


@pytest.mark.parametrize(
    ("text", "groups", "expected"),
    [
        ("y ~ c(1, 2)*x", (), {"1": 1, "2": 2}),
        ("y ~ c(1, 2)*x", ("m", "f"), {"m": 1, "f": 2}),
        ("group: f; y ~ 1*x; group: m; y ~ 2*x", ("m", "f"), {"m": 2, "f": 1}),
        ("group: 1; y ~ 1*x; group: 2; y ~ 2*x", ("m", "f"), {"m": 1, "f": 2}),
        ("group: 1; y ~ 1*x; group: 2; y ~ 2*x", ("2", "1"), {"2": 2, "1": 1}),
        ("group: Grant-White # a school\ny ~ 1*x\ngroup: 'a b'\ny ~ 2*x", (), {"Grant-White": 1, "a b": 2}),
        ("y ~ x; group: a; y ~ 1*x; group: b; y ~ 2*x", (), {"a": 1, "b": 2}),
    ],
)
def test_groups_are_matched_by_name_before_number(text, groups, expected):
    assert {row.group: row.value for row in read_model(text, groups=groups).paths} == expected


@pytest.mark.parametrize(
    ("text", "groups", "advice"),
    [
        ("group: a; y ~ x; group: b; y ~ x", ("a", "c"), "`a` and `c`"),
        ("group: 1; y ~ x; group: 2; y ~ x", ("0", "1"), "its name in the data"),
        ("group: a; y ~ x; z ~ y; group: b; y ~ x", (), "does not name it"),
        ("group: a; f =~ y + z; group: b; y + z ~ f", (), "latent in one group"),
        ("group: a; y ~ rv()*x; group: b; y ~ x", (), "same levels"),
        ("group: a; y ~ x; group: b", (), "no equation"),
        ("level: 2; y ~ x", (), "no equation at level 1"),
    ],
)
def test_blocks_that_do_not_match_are_refused(text, groups, advice):
    with pytest.raises(dsem.ModelError, match=advice):
        read_model(text, groups=groups)


def test_a_source_that_one_group_explains_is_modelled_in_all():
    specification = read_model("group: a; y ~ x + z; x ~ z; group: b; y ~ x + z")
    assert not specification.sources
    assert {row.group for row in specification.covariances if (row.left, row.right) == ("x", "z")} == {"b"}


def test_equal_regressions_tie_the_averages_of_random_slopes():
    rows = values("y ~ rv(s)*x", groups=("a", "b"), group_equal="regressions")
    assert rows["s ~ 1 [between] [group a]"] == rows["s ~ 1 [between] [group b]"]
    assert rows["s ~~ s [between] [group a]"] != rows["s ~~ s [between] [group b]"]


def test_an_edit_lands_in_its_own_block_and_leaves_the_rest_as_written():
    text = "level: 1  # days\n  log(y) ~ x + rv()*z  # why\nlevel: 2\n  log(y) ~ x\nk := 2\n"
    zero = {Cell("path", "log(y)", "x"): Modifier(value=Fraction(0))}
    assert set_modifiers(text, zero) == text.replace("~ x +", "~ 0*x +")
    assert set_modifiers(text, zero, level=2) == text.replace("~ x\n", "~ 0*x\n")
    assert append_lines(text, ["`log(y)` ~ q"]) == text.replace("why\n", "why\n  log(y) ~ q\n")
    one_line = append_lines("level: 1; y ~ x; level: 2; y ~ w", ["y ~ q"])
    assert one_line == "level: 1; y ~ x; y ~ q; level: 2; y ~ w\n"


@pytest.mark.parametrize(
    "text",
    [
        "f =~ a + b + c; f ~ c(k, 0.5)*x",
        "group: m\nf =~ a + b + c\nf ~ k*x\ngroup: f\nf =~ a + b + c\nf ~ 0.5*x",
        "f =~ a + b + c\ngroup: m\nf ~ k*x\ngroup: f\nf ~ 0.5*x",
    ],
)
@pytest.mark.parametrize("group", [None, "m", "f"])
@pytest.mark.parametrize(
    "cell", [Cell("path", "a", "f"), Cell("path", "f", "x"), Cell.covariance("a", "b"), Cell.covariance("c", "c")]
)
def test_an_edit_changes_one_cell_in_the_groups_that_it_names(text, group, cell):
    before = read_model(text, groups=("m", "f"))
    after = reread(before, set_modifiers(text, {cell: Modifier(value=Fraction(3))}, group=group, groups=before.groups))
    expected = {row.name: row.value for row in before.rows}
    expected |= {f"{cell.name} [group {label}]": 3 for label in ([group] if group else before.groups)}
    assert {row.name: row.value for row in after.rows if not row.is_zero} == expected
