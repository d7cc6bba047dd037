import pytest

from semopy_dsem.syntax import read_model, reread


@pytest.mark.parametrize(
    ("written", "causes", "columns"),
    [
        ("log( x )", ["log(x)"], "x"),
        ("L1:2(diff(log(x)))", ["L1(diff(log(x)))", "L2(diff(log(x)))"], "x"),
        ("diff(L1(x)) + log(L2(x))", ["L1(diff(x))", "L2(log(x))"], "x"),
        ("diff(x, 1) + diff(x,4)", ["diff(x)", "diff(x, 4)"], "x"),
        ("trend() + season() + season( 7 )", ["trend()", "season()", "season(7)"], ""),
        ("x:z + z:x + 2*x:x", ["x:z", "x:x"], "xz"),
        ("x:z:w + w:x:z", ["x:z:w"], "xzw"),
        ("L1(x):L1(z) + x:L2(z)", ["L1(x:z)", "x:L2(z)"], "xz"),
        ("C(g):log(x)", ["C(g):log(x)"], "gx"),
        ("log + diff + trend + C + level + group", ["log", "diff", "trend", "C", "level", "group"], None),
        ("`log(x)` + `x:z`", ["log(x)", "x:z"], None),
    ],
)
def test_a_term_is_a_variable_named_by_its_canonical_text(written, causes, columns):
    specification = read_model(f"y ~ {written}")
    assert [row.rval for row in specification.paths] == causes
    assert specification.columns == ("y", *(causes if columns is None else columns))


def test_terms_come_after_their_arguments():
    terms = read_model("diff(log(`real gdp`)) ~ x:L1(z)").terms
    assert [(term.name, term.function, term.arguments, term.steps) for term in terms] == [
        ("log(real gdp)", "log", ("real gdp",), None),
        ("diff(log(real gdp))", "diff", ("log(real gdp)",), 1),
        ("L1(z)", "lag", ("z",), 1),
        ("x:L1(z)", "product", ("x", "L1(z)"), None),
    ]


def test_known_categories_give_a_dummy_for_each_but_the_first():
    unexpanded = read_model("y ~ C(g) + x:C(g) + 0*`C(g)[c]`")
    expanded = reread(unexpanded, categories={"C(g)": ["a", "b", "c"]})
    assert expanded.sources == ("C(g)[b]", "C(g)[c]", "x:C(g)[b]", "x:C(g)[c]")
    assert [row.is_zero for row in expanded.paths] == [False, True, False, False]
    assert reread(expanded) == expanded
