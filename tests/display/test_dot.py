import json
import shutil
import subprocess

import pytest
from diagram_models import MODELS, made_up_marks

from semopy_dsem.display.dot import to_dot
from semopy_dsem.graph import unroll
from semopy_dsem.syntax import read_model

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def as_graphviz_reads(text):
    done = subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, encoding="utf-8", check=True)
    graph = json.loads(done.stdout)
    return {node["_gvid"]: node for node in graph["objects"] if "shape" in node}, graph["edges"]


def test_text():
    text = to_dot(read_model("f =~ a + b\nf ~ L1(f)"), estimates={"f ~ L1(f)": (0.5, 0.02)})
    assert '"f" [label="f", shape=ellipse];' in text
    assert '"f" -> "f" [style=dashed, color="#222222", penwidth=1.4, label="0.50*"];' in text


@needs_graphviz
@pytest.mark.parametrize("name", ["feedback", "var3", "democracy", "sparse8"])
def test_unrolled_equals_the_graph(name):
    specification = read_model(MODELS[name])
    nodes, edges = as_graphviz_reads(to_dot(specification, steps=3, **made_up_marks(specification, "verdicts")))
    drawn = [(nodes[e["tail"]]["name"], nodes[e["head"]]["name"]) for e in edges if e["style"] != "dotted"]
    times = ["[t-2]", "[t-1]", "[t]"]
    assert sorted(drawn) == sorted((a + times[s], b + times[t]) for (a, s), (b, t) in unroll(specification, 3).edges)


@needs_graphviz
def test_names_stay_text():
    names = ['a"]; x -> y [b', "back\\", r"\N", "<b>&amp;</b>", "node", "größe"]
    nodes, _ = as_graphviz_reads(to_dot(read_model("y ~ " + " + ".join(f"`{name}`" for name in names))))
    shown = [step["text"] for node in nodes.values() for step in node["_ldraw_"] if step["op"] == "T"]
    assert sorted(shown) == sorted([*names, "y"])


@needs_graphviz
@pytest.mark.parametrize("steps", [None, 1])
def test_levels_and_terms_have_nodes_of_their_own(steps):
    text = to_dot(read_model("level: 1; log(y) ~ rv(s)*x:z; level: 2; log(y) + s ~ w"), steps=steps)
    nodes, edges = as_graphviz_reads(text)
    now = "[t]" if steps else ""
    assert len(nodes) == 5
    assert {(nodes[edge["tail"]]["name"], nodes[edge["head"]]["name"]) for edge in edges} == {
        (f"x:z{now}", f"log(y){now}"),
        ("w [between]", "log(y) [between]"),
        ("w [between]", "s [between]"),
    }
