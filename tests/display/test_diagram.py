import io
import math
import pickle
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from diagram_models import MODELS, loop, made_up_marks, sparse, var
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Rectangle

from semopy_dsem.display.diagram import draw_diagram
from semopy_dsem.errors import DsemWarning, LimitError, OptionError
from semopy_dsem.syntax import read_model

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::DeprecationWarning:matplotlib", "ignore::DeprecationWarning:pyparsing"
)


def draw(text, kind=None, **keywords):
    specification = read_model(text)
    return draw_diagram(specification, **made_up_marks(specification, kind), **keywords)


def texts(figure, role):
    return [text.get_text() for text in figure.axes[0].texts if text.get_label() == role]


def faults(figure):
    """What collides, as matplotlib's own renderer measures it."""
    figure.set_dpi(200)
    renderer, ax = FigureCanvasAgg(figure).get_renderer(), figure.axes[0]
    ax.apply_aspect()
    boxes = [(text, text.get_window_extent(renderer).padded(-1)) for text in ax.texts]
    nodes = [patch for patch in ax.patches if patch.get_label() == "_node"]
    outlines = [node.get_transform().transform_path(node.get_path()) for node in nodes]
    found = [(a.get_text(), b.get_text()) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]
    found += ["nodes" for a, b in combinations(outlines, 2) if a.intersects_path(b)]
    for text, box in boxes:
        if not all(figure.bbox.contains(*corner) for corner in box.corners()):
            found.append((text.get_text(), "off the page"))
        if text.get_label() in ("_name", "_variance"):
            if not any(outline.contains_points(box.padded(-2).corners()).all() for outline in outlines):
                found.append((text.get_text(), "outside its node"))
        elif any(outline.intersects_bbox(box) for outline in outlines):
            found.append((text.get_text(), "on a node"))
    inner = np.concatenate([ax.transData.transform(line.get_xydata()[2:-2]) for line in ax.lines])
    return found + ["an arrow passes through a node" for outline in outlines if outline.contains_points(inner).any()]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("kind", "steps"), [("verdicts", None), ("estimates", None), ("estimates", 3)])
def test_nothing_collides(name, kind, steps):
    assert faults(draw(MODELS[name], kind, steps=steps)) == []


@pytest.mark.parametrize("seed", range(10))
def test_nothing_collides_in_random_models(seed):
    assert faults(draw(sparse(3 + 2 * seed, seed), "estimates")) == []


def test_shapes_and_strokes():
    figure = draw("f =~ a + b + c\nf ~ L1(f)\na ~~ b\nb ~~ 0*c")
    nodes = [type(patch) for patch in figure.axes[0].patches if patch.get_label() == "_node"]
    assert (nodes.count(Ellipse), nodes.count(Rectangle)) == (1, 3)
    arrows = figure.axes[0].lines[:5]
    assert sorted(line.is_dashed() for line in arrows) == [False, False, False, True, True]
    assert texts(figure, "_legend") == ["same time", "lag 1", "covariance", "= fixed"]


def test_arrows_point_at_the_effect():
    ax = draw("y ~ x").axes[0]
    places = {text.get_text(): np.array(text.get_position()) for text in ax.texts}
    tip = next(patch for patch in ax.patches if patch.get_label() != "_node").get_xy()[0]
    assert np.linalg.norm(tip - places["y"]) < np.linalg.norm(tip - places["x"])


def test_marks_need_no_colour():
    verdicts = {"y ~ a": "global", "y ~ b": "local", "y ~ c": "at_least_local", "y ~ d": "unidentifiable"}
    figure = draw("y ~ a + b + c + d", verdicts=verdicts | {"y ~~ y": "unidentifiable"})
    assert texts(figure, "_mark") == ["◆", "◇", "✕"]
    assert texts(figure, "_variance") == ["σ² ✕"]
    assert "✕ unidentifiable" in texts(figure, "_legend")


def test_no_number_for_what_is_not_known():
    estimates = {"y ~ a": (-0.256, 0.004), "y ~ b": (math.nan, math.nan), "y ~ c": (7.0, 0.0), "y ~ d": (1234.5, 0.5)}
    figure = draw("y ~ a + b + c + d", estimates=estimates, verdicts={"y ~ c": "unidentifiable"})
    assert texts(figure, "_mark") == ["\u22120.26**", "✕", "1234"]


def test_lags_share_an_arrow():
    assert texts(draw("y ~ L1(y) + L2(y) + L3(y) + L12(y)"), "_mark") == ["L1\u20133,12"]


def test_unrolled():
    figure = draw("y ~ x + L1(y) + L3(y)", steps=3)
    assert sorted(texts(figure, "_name")) == ["x"] * 3 + ["y"] * 3
    assert texts(figure, "_time") == ["t \u2212 2", "t \u2212 1", "t"]
    assert len(figure.axes[0].lines) == 3 + 2 + 2  # and the legend's two
    assert "Lags of 3 or more are not shown" in texts(figure, "_legend")


def test_names_stay_text():
    figure = draw(r"`$\frac{$` ~ `$x_1$`")
    assert sorted(texts(figure, "_name")) == [r"$\frac{$", "$x_1$"]
    assert pickle.loads(pickle.dumps(figure))._repr_png_().startswith(b"\x89PNG")


def test_characters_that_no_font_has():
    with pytest.warns(DsemWarning, match="No installed font"):
        figure = draw("y ~ `x\U0003134a`")
    assert "x[3134A]" in texts(figure, "_name")
    figure.savefig(io.BytesIO(), format="pdf")


def test_other_installed_fonts_fill_in():
    figure = draw("y ~ `\U0001d49c`")  # not in DejaVu Sans, but in the STIX fonts that come with matplotlib
    assert "\U0001d49c" in texts(figure, "_name")
    figure.savefig(io.BytesIO())


def test_given_axes_scale_the_text():
    figure = Figure(figsize=(5, 3))
    assert draw(loop(8), "estimates", ax=figure.subplots(1, 2)[0]) is figure
    assert faults(figure) == []


@pytest.mark.parametrize(("text", "steps"), [(var(20), None), (loop(100), None), (loop(3), 100), (loop(3), 10**9)])
def test_too_large(text, steps):
    with pytest.raises(LimitError):
        draw(text, steps=steps)


@pytest.mark.parametrize("keywords", [{"steps": 0}, {"steps": 1.5}, {"ax": "left"}])
def test_bad_options(keywords):
    with pytest.raises(OptionError):
        draw("y ~ x", **keywords)


def test_pyplot_is_left_alone():
    code = (
        "import sys; from semopy_dsem.syntax import read_model; from semopy_dsem.display.dot import to_dot;"
        "model = read_model('y ~ x'); to_dot(model); assert 'numpy' not in sys.modules;"
        "from semopy_dsem.display.diagram import draw_diagram;"
        "draw_diagram(model)._repr_png_(); assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


TWO_LEVELS = """
level: 1
urge ~ rv(phi)*L1(urge) + rv()*stress
urge ~~ rv(logv)*urge
level: 2
urge + phi + logv ~ strain
outcome ~ phi + urge
"""


@pytest.mark.parametrize("steps", [None, 3])
@pytest.mark.parametrize(
    "text", [TWO_LEVELS, "group: girls; f =~ a + b + c; f ~ L1(f) + x; group: boys; f =~ a + b + c; f ~ L1(f)"]
)
def test_nothing_collides_with_levels_or_groups(text, steps):
    assert faults(draw(text, "estimates", steps=steps)) == []


def test_each_level_has_a_panel_and_random_paths_have_a_dot():
    figure = draw(TWO_LEVELS)
    assert texts(figure, "_title") == ["Within units", "Between units"]
    assert texts(figure, "_name") == ["urge", "stress", "urge", "phi", "logv", "strain", "outcome"]
    assert sorted(texts(figure, "_mark")) == ["\u25cf", "\u25cf phi"]


def test_groups_waves_and_dummies_share_an_arrow():
    def marks(estimates, **keywords):
        values = {name: (value, 0.5) for name, value in estimates.items()}
        return texts(draw_diagram(read_model("y ~ C(g)", **keywords), estimates=values), "_mark")

    assert marks({"y ~ C(g) [group a]": 1, "y ~ C(g) [group b]": 2}, groups="ab") == ["a: 1.00\nb: 2.00"]
    assert marks({"y ~ C(g) [group a]": 1, "y ~ C(g) [group b]": 1}, groups="ab") == ["1.00"]
    assert marks({"y ~ C(g) [wave 2]": 3, "y ~ C(g) [wave 3]": 1}) == ["1.00 to 3.00"]
    assert marks({"y ~ C(g)[b]": 1, "y ~ C(g)[c]": 2}, categories={"C(g)": "abc"}) == ["1.00 to 2.00"]
