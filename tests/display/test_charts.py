import io
import itertools
import subprocess
import sys
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from dynamics_zoo import FACTOR, FREE_FACTOR, FREE_PAIR, KINDS, PAIR, case, fit, fitted, future_of
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose
from simulated import simulate

import semopy_dsem as dsem
from semopy_dsem.display.charts import draw_power_curves, draw_unit_effects
from semopy_dsem.display.networks import draw_networks


def texts_of(figure):
    for ax in figure.axes:
        yield from (ax.title, ax.yaxis.label, *ax.texts)
        for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
            yield from (tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high)
    yield from figure.texts


def assert_legible(figure):
    FigureCanvasAgg(figure).draw()
    texts = [text for text in texts_of(figure) if text.get_visible() and text.get_text()]
    boxes = [(text.get_text(), text.get_window_extent().padded(-0.5)) for text in texts]
    for text, box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (one, first), (other, second) in itertools.combinations(boxes, 2):
        assert not first.overlaps(second), (one, other)
    assert all(len(set(mpl.colors.to_rgb(line.get_color()))) == 1 for ax in figure.axes for line in ax.lines)


def ring(size, name="v{}", scale=1.0):
    names = [name.format(i) for i in range(size)]
    lines = [f"{one} ~ {{0}}L1({one}) + {{1}}L1({names[i - 1]})" for i, one in enumerate(names)]
    frame = simulate("\n".join(lines).format("0.5*", "0.3*"), 150) * scale ** (np.arange(size) % 3 - 1)
    return fit("\n".join(lines).format("", ""), frame.set_axis(pd.date_range("2020-03-01", periods=150)))


@pytest.mark.parametrize(
    ("size", "name", "scale"),
    [
        (3, "v{}", 1.0),
        (8, "sleep_quality_{}", 1.0),
        (20, "v{}", 1.0),
        (4, "household_final_consumption_expenditure_{}", 3e4),
    ],
)
def test_no_text_collides_or_leaves_the_page(size, name, scale):
    result = ring(size, name, scale)
    for figure in (result.plot_responses(), result.plot_forecast(), result.plot_residual_autocorrelations()):
        assert_legible(figure)


@pytest.mark.parametrize("kind", list(KINDS))
def test_every_fit_is_drawn_or_refused_with_a_reason(kind):
    result = fitted(kind)
    specification = result.specification
    has_times = specification.max_lag or kind == "autocorrelated errors"
    applies = {
        result.plot_responses: specification.max_lag,
        lambda: result.plot_forecast(future=future_of(result)): has_times,
        result.plot_latent: specification.max_lag and specification.latent and kind != "open scale",
        result.plot_residual_autocorrelations: True,
    }
    for draw, is_drawn in applies.items():
        if is_drawn:
            assert any(ax.lines for ax in draw().axes)
        else:
            with pytest.raises(dsem.DsemError):
                draw()


def band_of(ax):
    heights = np.concatenate([path.vertices[:, 1] for path in ax.collections[0].get_paths()])
    return heights.min(), heights.max()


def test_the_grid_shows_each_response_under_its_impulse():
    result = fitted("loop")
    responses = result.impulse_responses(6, intervals="bootstrap", draws=20)
    figure = result.plot_responses(responses)
    causes = [ax.get_title() for ax in figure.axes[:3]]
    effects = [ax.get_ylabel() for ax in figure.axes[::3]]
    for ax, (effect, cause) in zip(figure.axes, itertools.product(effects, causes), strict=True):
        assert_allclose(ax.lines[-1].get_ydata(), responses.estimate[cause, effect])
        assert_allclose(band_of(ax), [responses.lower[cause, effect].min(), responses.upper[cause, effect].max()])
    assert "20 bootstrap draws" in " ".join(figure.texts[0].get_text().split())


def test_what_is_not_identified_has_no_curve():
    panels = fitted("unidentified").plot_responses().axes
    assert [bool(ax.lines) for ax in panels] == [False] * 8 + [True]
    assert panels[0].texts[0].get_text().split() == ["not", "identified"]


def test_a_forecast_is_drawn_for_the_chosen_unit():
    result, frame = fitted("panel"), case("panel")[1]
    (ax,) = result.plot_forecast(3, unit=7, variables="b", history=4).axes
    assert_allclose(ax.lines[0].get_xydata(), frame.query("id == 7")[["t", "b"]].tail(4))
    assert_allclose(ax.lines[-1].get_xydata()[1:], result.forecast(3).mean.loc[7].b.reset_index())
    for unit in (99, "7", [7]):
        with pytest.raises(dsem.OptionError, match="not among the units"):
            result.plot_forecast(unit=unit)


def test_trajectories_and_autocorrelations_are_those_of_the_tables():
    result = fitted("factor with gaps")
    scores, (ax,) = result.factor_scores(), result.plot_latent(level=0.9).axes
    assert_allclose(ax.lines[0].get_ydata(), scores.mean.f)
    assert_allclose(band_of(ax)[1], (scores.mean + 1.644854 * scores.std_err).f.max(), rtol=1e-6)
    ax = fitted("var").plot_residual_autocorrelations(6, variables="realinv").axes[0]
    assert_allclose(ax.lines[-1].get_ydata(), fitted("var").residual_autocorrelations(6).realinv)
    assert_allclose(band_of(ax)[1], 1.959964 / 200**0.5, rtol=1e-6)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2021-03-27", periods=60, freq="h", tz="Europe/Paris"),
        pd.date_range("2021-03-27", periods=60, freq="B"),
        pd.date_range("2021-03-27", periods=60, freq="250ms"),
        pd.period_range("1500", periods=60, freq="Y"),
        pd.period_range("1990-01", periods=60, freq="M").astype(str),
        pd.timedelta_range(0, periods=60, freq="90min"),
        pd.Index(1990 + np.arange(60) / 4),
        pd.Index(1_700_000_000 + 3600 * np.arange(60)),
    ],
    ids=lambda index: str(index[1]),
)
def test_any_kind_of_time_is_legible(index):
    result = fit(FREE_FACTOR, simulate(FACTOR, 60).assign(when=index), time="when")
    assert_legible(result.plot_latent())
    assert_legible(result.plot_forecast())


def test_labels_stay_text_whatever_the_settings():
    frame = simulate(PAIR, 12, units=5).assign(id=lambda frame: [rf"$\nope{{{unit}$" for unit in frame.id])
    frame = frame.assign(day=[rf"$\day{t // 4}$" for t in frame.t], t=frame.t % 4).rename(columns={"day": r"$\d$"})
    result = fit(FREE_PAIR, frame, unit="id", day=r"$\d$", time="t")
    with mpl.rc_context({"figure.constrained_layout.use": True, "axes.grid": True}):
        figure = result.plot_forecast(2)
        figure.savefig(io.BytesIO(), format="svg")
    assert r"$\nope{0$" in figure.texts[0].get_text()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_pyplot_is_not_loaded():
    code = (
        "import sys, semopy_dsem as dsem\n"
        "result = dsem.Model('y ~ L1(y)').fit(dsem.simulate('y ~ 0.5*L1(y)', 50, seed=0))\n"
        "result.plot_responses(), result.plot_forecast(), result.plot_residual_autocorrelations()\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def made_up_networks(names, weights=None):
    random = np.random.default_rng(0)
    matrix = random.normal(0, 0.2, (len(names), len(names))) if weights is None else np.array(weights)
    frames = {"temporal": matrix, "contemporaneous": matrix + matrix.T, "between": matrix + matrix.T}
    frames = {key: pd.DataFrame(values, names, names) for key, values in frames.items()}
    p_values = {key: 0.001 / frame.abs() ** 2 for key, frame in frames.items()}
    return SimpleNamespace(frames=frames, p_values=p_values, description="Made up.")


@pytest.mark.parametrize(
    ("size", "name"), [(2, "v{}"), (6, "anhedonia{}"), (9, "trouble_concentrating_{}"), (12, "irritable{}")]
)
def test_networks_fit_a_page_and_their_names_stay_legible(size, name):
    figure = draw_networks(made_up_networks([name.format(i) for i in range(size)]), 0.05)
    FigureCanvasAgg(figure).draw()
    texts = [text for ax in figure.axes for text in ax.texts]
    boxes = [text.get_window_extent().padded(-0.5) for text in texts]
    assert figure.get_figwidth() < 7.4 and figure.get_figheight() < 10
    assert min(text.get_size() for text in texts) > 5.5
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_an_edge_shows_its_direction_sign_and_size():
    networks = made_up_networks(["a", "b", "c"], [[0, 0.4, 0], [0, 0, -0.2], [0.05, 0, 0]])
    ax = draw_networks(networks, 0.05).axes[0]
    nodes = np.array([patch.center for patch in ax.patches if patch.get_label() == "_node"])
    weak, strong = (line for line in ax.lines if line.get_label() == "_edge")
    for line, expected in ((weak, [2, 1]), (strong, [1, 0])):  # drawn from the head
        ends = line.get_xydata()[[0, -1]]
        assert np.linalg.norm(ends[:, None] - nodes, axis=2).argmin(axis=1).tolist() == expected
    assert (weak.is_dashed(), strong.is_dashed(), strong.get_linewidth() / weak.get_linewidth()) == (True, False, 2)
    assert sum(line.get_label() == "_edge" for line in draw_networks(networks, None).axes[0].lines) == 3


def test_unit_effects_are_sorted_with_their_intervals():
    figure = draw_unit_effects(pd.DataFrame({"phi": [3.0, 1, 2]}), pd.DataFrame({"phi": [0.3, 0.1, 0.2]}), 0.95)
    assert_legible(figure)
    limits = np.array([segment[:, 1] for segment in figure.axes[0].collections[0].get_segments()])
    assert_allclose(limits, np.outer([1, 2, 3], [0.804, 1.196]), atol=1e-3)


def test_power_curves_have_a_line_for_each_length():
    rows = [("y ~ x", units, steps, units * steps / 1000) for steps in (3, 5) for units in (100, 50)]
    figure = draw_power_curves(pd.DataFrame(rows, columns=["row", "units", "steps", "power"]))
    assert_legible(figure)
    curves = {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines[1:]}
    assert curves == {"3 steps": [[50, 0.15], [100, 0.3]], "5 steps": [[50, 0.25], [100, 0.5]]}
