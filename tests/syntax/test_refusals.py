import json
import random
import re
import subprocess
import sys

import pytest
from random_models import FAMILIES, random_model

import semopy_dsem as dsem


# The place that the caret must mark stands between « and ».
@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("y ~ «lag(y)»", "L1(y)"),
        ("y ~ «L(y)»", "L1(y)"),
        ("y ~ y«&1»", "L1(y)"),
        ("y ~ «L-1(»x)", "leads"),
        ("y ~ «F1(x)»", "leads"),
        ("y ~ «lead(x)»", "leads"),
        ("«L1(y)» ~ x", "left"),
        ("y ~~ «L1(x)»", "independent over time"),
        ("f =~ a + «L1(b)»", "indicator ~ L1(factor)"),
        ("y ~ «L4:1(y)»", "backwards"),
        ("y ~ x\ny ~ «y»", "y ~ L1(y)"),
        ("«y - z» ~ x", "y1 + y2 ~ x"),
        ("«a*y» + z ~ x", "variables only"),
        ("y ~ x«-»z", "-1*z"),
        ("y ~ x«-»1", "0*1"),
        ("y ~ «-x»", "-1*z"),
        ("y ~ «0» + x", "0*1"),
        ("y ~ x + «x*z»", "interaction"),
        ("y ~ «L1(x)»*z", "x:z"),
        ("y ~ «lag(y, 1:2)»", "L1:2(y)"),
        ("x «|~» z", "instruments"),
        ("phi «|» y ~ L1(y)", 'rv("phi")'),
        ("phi «|» y ON y&1", 'rv("phi")'),
        ("logv «|» y", "random variance"),
        ("s «|» y1@0 + y2@1", "growth"),
        ("u «|» t1 + t2", "ordinal"),
        ("y ~ x + (1 «|» id)", "lme4"),
        ("«%WITHIN%»\ny ~ x", "level: 1"),
        ("y ~ 0.5«?»x", "start(0.5)"),
        ('y ~ «equal("z~x")»*x', "one label"),
        ("y ~ «lower(0)»*x", "a > 0"),
        ("f =~ «0»", "DEFINE(latent)"),
        ('y ~ «"»a*x', "no partner"),
        ("y ~ «sqrt(x)»", "column"),
        ("y ~ «factor(g)»", "C(column)"),
        ("y ~ «season(month)»", "C(month)"),
        ("y ~ x1«-»x3", "range of names"),
        ("y ~ x1 + «...» + x9", "Name each"),
        ("y ~ x\n«[y]»", "y ~ 1"),
        ("«y <- x»", "y ~ x"),
        ("y ~ «x^2»", "x:x"),
        ("y ~ log(«x + z»)", "log(x) + log(z)"),
        ("y ~ «log()»", "log(x)"),
        ("y ~ «log(C(g))»", "not numbers"),
        ("y ~ season(«1»)", "from 2"),
        ("y ~ diff(«L1:2(x)»)", "outside"),
        ("y ~ a*«C(g)»", "each category"),
        ("«trend()» ~ x", "source"),
        ("y ~ x; x ~~ «x:z»", "source"),
        ("y ~ «L1(y):x»", "explains `y`"),
        ("f =~ a + b; y ~ «diff(f)»", "latent"),
        ("«level: person»\ny ~ x", "level: within"),
        ("«level: 1 y ~ x»", "line of its own"),
        ("«y ~ x»\nlevel: 2\ny ~ w", "no level"),
        ("level: 1; y ~ x; level: 2; y ~ «L1(w)»", "no lags"),
        ("level: 1; y ~ x; level: 2; y ~ «rv()*w»", "level 1"),
        ("level: 1; f =~ a + b; level: 2; o ~ «f»", "no unit mean"),
        ("level: 1; y ~ «f»; level: 2; f =~ a + b", "Write this at level 2"),
        ("level: 1; y ~ x; level: 2; o ~ «slope(y ~ x)»", "no `rv()`"),
        ("y ~ x; z ~ x; y ~~ «rv()*z»", "common factor"),
        ("y ~ x + «rv()*1»", "level 2"),
        ("y ~ «rv(x)*x»", "another name"),
        ("y ~ «a*rv()*x»", "s ~ a*1"),
        ("y ~ rv()*x + «0.5*x»", "s ~ a*1"),
        ("y ~ rv(s)*x; y ~~ «rv(s)*y»", "both"),
        ("y ~ rv(s)*x; «t := 2*s»", "s ~ a*1"),
        ("y ~ c(a, b)*x + «c(1, 2, 3)*z»", "3 entries for 2 groups"),
        ("y ~ «0.5x»", "0.5*x"),
        ("y ~ «inf»*x", "finite"),
        ("y ~ «1_0»*x", "finite"),
        ("y ~ «1e999»*x", "finite"),
        ("y ~ «2*a*x»", "b == 2*a"),
        ("y ~ «START*x»", "depends on the data"),
        ("y ~ 1*x + «2*x»", "already given as `1*x` on line 1"),
        ("y ~ a*x\ny ~ «b*x»", "line 1"),
        ("y ~ 0.5*x\ny ~ «x»", "line 1"),
        ("y ~~ 1*z\nz ~~ «2*y»", "line 1"),
        ("y ~ x\nDEFINE(«latnet») x", "Did you mean 'latent'"),
        ("y ~ x\n«DEFINE(ordinal) y»", "continuous"),
        ("y ~ x\n«ordinal: y»", "continuous"),
        ("y ~ size\nDEFINE(latent) «szie»", "Did you mean 'size'"),
        ("y ~ beta*x\nSTART(1) «betta»", "Did you mean 'beta'"),
        ("y ~ a*x\n«BOUND(1, 0) a»", "lower bound"),
        ("y ~ a*x\na > 1\n«a < 0»", "no room"),
        ("y ~ x\ny ~~ «-1*y»", "no room"),
        ("y ~ x; y ~~ 0*y; y ~~ «z»", "cannot covary"),
        ("y ~ a*x + b*z\n«a^2 + b^2 == 1»", "cannot be solved"),
        ("y ~ a*x + b*z\n«a*b == 0»", "branches"),
        ("y ~ a*x + b*z\n«a == sqrt(b)»", "b == a^2"),
        ("y ~ a*x\na == 1\n«a == 2»", "contradicts"),
        ("y ~ a*x\n«t := u + a»\nu := t", "itself"),
        ("y ~ a*x\n«a := 2»", "`==`"),
        ("y ~ a*x\n«y = x»", "with `~`"),
        ("y ~ x +\nz «~» w", "second operator"),
        ("y ~ real «gdp»", "backticks"),
        ("y ~ «`»real gdp", "partner"),
        ("y ~ L1(x«»", "still open"),
        ("y ~ x +«»", "too early"),
        ("title«»\ny ~ x", "no operator"),
        ("y ~ x # note\n«$»z", "unexpected '$'"),
        ("y ~ x\n«~» z", "unexpected '~'"),
        ("f «<~» a + b", "DEFINE(latent)"),
        ("y ~ L1(y) + «`L1(y)`»", "Rename"),
    ],
)
def test_an_error_marks_the_place_and_gives_the_remedy(marked, advice):
    with pytest.raises(dsem.ModelError) as caught:
        dsem.Model(marked.replace("«", "").replace("»", ""))
    number, line = next((i, line) for i, line in enumerate(marked.split("\n"), 1) if "«" in line)
    start, width = line.index("«"), max(1, line.index("»") - line.index("«") - 1)
    problem, shown, carets = str(caught.value).split("\n")
    assert problem.startswith(f"Line {number}: ")
    assert advice in problem
    assert (shown, carets) == ("    " + line.replace("«", "").replace("»", ""), " " * (4 + start) + "^" * width)


@pytest.mark.parametrize("model", ["", "# nothing", "a == b", None, 3, b"y ~ x"])
def test_what_is_no_model_is_refused(model):
    with pytest.raises(dsem.ModelError):
        dsem.Model(model)


def test_text_is_never_evaluated(tmp_path):
    target = tmp_path / "written"
    with pytest.raises(dsem.ModelError):
        dsem.Model(f"y ~ a*x\nCONSTRAINT(open({str(target)!r}, 'w').close() = a)")
    assert not target.exists()
    assert dsem.identify("y ~ beta*x + lambda*z + E*w\nCONSTRAINT(beta + lambda = E)").status == "global"


PIECES = [
    *"~ ~~ =~ := == < > + - * / ^ ( ) , ; : ` # . 0 1 2 0.5 1e300 a b t v1 v2 f1 NA START é \0 \ud800".split(" "),
    *("L1(", "L2:3(", "start(", "exp(", "log(", "sqrt(", "DEFINE(latent) ", "BOUND(0, 1) ", "0*", "1*", "a*", "-b*"),
    *(
        "\n",
        " ",
        "\nv1 ~~ 0*v1\n",
        "\nt := a/b\n",
        "\na == b^2\n",
        "\nv2 ~ 0*1\n",
        "\na == exp(b)\n",
        "\nv1 ~ 1*L1(v1)\n",
    ),
]


@pytest.mark.parametrize("family", FAMILIES)
def test_any_text_gives_a_report_or_a_dsem_error(family):
    rng, outcomes = random.Random(family), set()
    for seed in range(300):
        text = random_model(family, seed, 2 if family == "factor" else 3)
        for _ in range(rng.randint(1, 3)):
            place = rng.choice([rng.randrange(len(text) + 1), len(text)])
            text = text[:place] + rng.choice(PIECES) + text[place + rng.choice([0, 0, 1, 3]) :]
        try:
            outcomes.add(dsem.identify(text, timeout=0.1).status)
        except dsem.DsemError:
            outcomes.add("refused")
    assert {"refused", "global"} <= outcomes


STUDIES = [
    "level: 1\ny ~ rv('s')*L1(y) + a*x\ny ~~ rv()*y\nlevel: 2\ny + s ~ b*w\no ~ s + y\nt := a*b",
    "f =~ y + c(a, b)*x + z\nf ~~ c(1, NA)*f\nf ~ c(0, NA)*1 + L1(f)",
    "group: m\nlevel: 1\ny ~ a*x\nlevel: 2\ny ~ w\ngroup: f\nlevel: 1\ny ~ x + z\nlevel: 2\ny ~~ y",
    "diff(log(y)) ~ L1(diff(log(y))) + trend() + season(4) + C(g) + a*x:z",
]
STUDY_PIECES = [
    *PIECES,
    *"rv()* rv(s)* rv('t')* c(a,b)* c(1,NA)* c( rv( log( diff( C( slope( logvar( label( \" ' | x y z w f s".split(),
    *("\nlevel: 1\n", "\nlevel: 2\n", "\nlevel: 3\n", "\ngroup: m\n", "\ngroup: 1\n", "\nDEFINE(latent) x\n"),
    *(" + trend()", " + season()", " + C(g):x", " + L1(x):z", " + diff(y)", " + slope(y ~ L1(y))", " + logvar(y)"),
    *("\nx ~ y\n", "\ns =~ x\n", "\ny ~~ 0*y\n", "\ns ~~ y\n", "\nx ~~ rv()*x\n", "\nf =~ rv()*x + y\n"),
]


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        place = rng.choice([rng.randrange(len(text) + 1), rng.choice([*re.finditer(r"\n|$| (?=\+)", text)]).start()])
        text = text[:place] + rng.choice(STUDY_PIECES) + text[place + rng.choice([0, 0, 0, 1, 3]) :]
    return text


@pytest.mark.parametrize("study", STUDIES)
def test_any_text_with_levels_groups_or_terms_gives_a_report_or_a_dsem_error(study):
    rng, outcomes = random.Random(study), set()
    for _ in range(200):
        try:
            model = dsem.Model(mutated(study, rng))
            assert model.to_dot().startswith("digraph") and model.graph
            outcomes.add(model.identify(timeout=0.05).status)
        except dsem.DsemError:
            outcomes.add("refused")
    assert "refused" in outcomes and len(outcomes) > 1


def names(stem, count, separator):
    return separator.join(f"{stem}{i}" for i in range(count))


OVERSIZED = [
    ("level: 1; y ~ x; level: 3; y ~ w", {}),
    ("y ~ x", {"groups": names("g", 501, " ").split()}),
    ("y ~ c(" + names("a", 20_000, ",") + ")*x", {}),
    ("".join(f"group: {i}\ny ~ x\n" for i in range(5_000)), {}),
    (names("y", 400, "+") + "~" + names("x", 400, "+"), {"groups": names("g", 500, " ").split()}),
    ("\n".join(f"f{i} =~ y{i}" for i in range(100)), {"groups": names("g", 60, " ").split()}),
    (names("y", 40, "+") + "~ rv()*L1(" + names("y", 40, "+") + ")", {}),
    ("level: 1; " + names("y", 2_000, "+") + "~ x", {}),
    ("y ~ " + "diff(" * 60 + "x" + ")" * 60, {}),
    ("y ~ season(99999999999)", {}),
    ("y ~ " + ":".join(["C(g)"] * 30), {"categories": {"C(g)": "abcdef"}}),
    (
        "y ~ " + "+".join(f"C(g):C(h):x{i}" for i in range(5_000)),
        {"categories": dict.fromkeys(["C(g)", "C(h)"], names("c", 60, " ").split())},
    ),
]


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_too_many_levels_groups_effects_or_dummies_are_refused_within_a_memory_and_time_cap():
    code = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from semopy_dsem import LimitError
from semopy_dsem.syntax import read_model
for text, keywords in json.load(sys.stdin):
    try:
        read_model(text, **keywords)
    except LimitError as error:
        print(len(str(error)) < 1_000)
"""
    done = subprocess.run([sys.executable, "-c", code], input=json.dumps(OVERSIZED), capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["True"] * len(OVERSIZED), "")
