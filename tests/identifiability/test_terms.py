import pytest

import semopy_dsem as dsem
from semopy_dsem.identifiability import check
from semopy_dsem.syntax import read_model

TREND = "DEFINE(latent) level slope; y ~ 1*level; level ~ 1*L1(level + slope); slope ~ 1*L1(slope); "


@pytest.mark.parametrize(
    ("text", "unidentifiable"),
    [
        ("y ~ trend() + L1(y) + season() + x", []),
        ("y ~ trend() + L1(trend()) + x", ["y ~ trend()", "y ~ L1(trend())", "y ~ 1"]),
        ("y ~ trend() + L1(trend()) + 0*1", []),
        ("y ~ diff(trend()) + x", ["y ~ diff(trend())", "y ~ 1"]),
        ("a ~ b + trend(); b ~ a + L1(trend()); a ~~ b", ["a ~ b", "b ~ a", "a ~ trend()", "b ~ L1(trend())", ...]),
        ("f =~ y; f ~ L1(f) + trend()", []),
        ("f =~ y; f ~ L1(f) + trend(); y ~ trend()", ["f ~ trend()", "y ~ trend()", "y ~ 1"]),
        ("f =~ y; f ~ 1*L1(f); y ~ trend()", []),
        ("f =~ y; f ~ 1*L1(f) + 1; y ~ trend()", ["y ~ trend()", "f ~ 1"]),
        (TREND + "y ~ trend()", ["y ~ trend()"]),
        ("z ~ y + diff(y)", []),
        ("z ~ y + L1(y) + diff(y)", ["z ~ y", "z ~ L1(y)", "z ~ diff(y)"]),
        ("z ~ log(y) + L4(log(y)) + diff(log(y), 4)", ["z ~ log(y)", "z ~ L4(log(y))", "z ~ diff(log(y), 4)"]),
        ("z ~ y + L1(y) + diff(y, 4)", []),
        ("z ~ L0:1(diff(y)) + diff(y, 2)", ["z ~ diff(y)", "z ~ L1(diff(y))", "z ~ diff(y, 2)"]),
        ("z ~ diff(diff(y)) + L0:2(y)", ["z ~ diff(diff(y))", "z ~ y", "z ~ L1(y)", "z ~ L2(y)"]),
        ("diff(y) ~ L1(y + x + diff(y)) + diff(x)", []),
        ("diff(y) ~ L1:2(y) + L1(diff(y))", ["diff(y) ~ L1(y)", "diff(y) ~ L2(y)", "diff(y) ~ L1(diff(y))"]),
        ("y ~ L1:2(y) + L1(diff(y))", ["y ~ L1(y)", "y ~ L2(y)", "y ~ L1(diff(y))"]),
        ("diff(y) ~ y + L1(y)", ["diff(y) ~ y", "diff(y) ~ L1(y)", ...]),
        ("y ~ season() + L1(season())", ["y ~ season()", "y ~ L1(season())"]),
        ("y ~ season(7) + L3(season(7))", ["y ~ season(7)", "y ~ L3(season(7))"]),
        ("y ~ season(4) + season(12)", ["y ~ season(4)", "y ~ season(12)"]),
        ("y ~ season(7) + season(12)", []),
        ("f =~ a + b + c; f ~ L1(f) + season()", []),
        ("f =~ a + b + c; f ~ L1(f); a, b, c ~ season()", []),
        ("f =~ y; f ~ L1(f) + season(); y ~ season()", ["f ~ season()", "y ~ season()"]),
        ("f =~ y; f ~ -1*L1:3(f); y ~ season(4)", ["y ~ season(4)"]),
        ("y ~ trend() + L1(trend()) + season() + w + diff(x) + L1(x); y ~~ v; w ~ v", ["y ~ trend()", ...]),
    ],
)
def test_terms_obey_their_relations(text, unidentifiable):
    report = dsem.identify(text, timeout=120)
    found = {name for group in report.confounded for name in group.rows}
    assert found >= set(unidentifiable) - {...}
    assert ... in unidentifiable or found == set(unidentifiable)
    if not found:
        assert report.status == "global"
    else:
        assert dsem.identify(report.repairs()[0].description).status != "unidentifiable"


def test_the_dummies_of_a_season_are_collinear_with_their_lags_but_not_with_each_other():
    categories = {"season()": ("1", "2", "3", "4")}
    assert check(read_model("y ~ L1(y) + season()", categories=categories)).status == "global"
    assert check(read_model("y ~ season() + L1(season())", categories=categories)).missing_restrictions == 3
    assert check(read_model("y ~ season() + season(2)", categories=categories)).missing_restrictions == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y ~ trend() + L1(trend())", "a trend, its lags and the intercept are collinear"),
        ("z ~ y + L1(y) + diff(y)", "identity"),
        ("y ~ season() + L1(season())", "seasonal pattern"),
    ],
)
def test_the_cause_names_the_term(text, cause):
    assert cause in dsem.identify(text).confounded[0].cause


@pytest.mark.parametrize(
    ("text", "message"),
    [("y ~ x; diff(y) ~ z", "Keep one of the equations"), ("diff(y) ~ y", "same time step"), ("y ~ diff(y)", "a lag")],
)
def test_a_difference_cannot_contradict_its_argument(text, message):
    with pytest.raises(dsem.ModelError, match=message):
        dsem.identify(text)


def test_a_repair_spells_its_terms():
    (change,) = dsem.identify("y ~ trend() + L1(trend())").repairs()[0].changes
    assert change == "drop a path: `y ~ 0*L1(trend())`"


def test_a_difference_is_not_blamed_for_a_loop():
    (group,) = dsem.identify("diff(u) ~ diff(log(gdp)); diff(log(gdp)) ~ diff(u)").confounded
    assert group.cause == "the loop through diff(u) and diff(log(gdp)) lacks an instrument"
