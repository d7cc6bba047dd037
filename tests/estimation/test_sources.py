"""Sources with missing cells, which get implicit equations."""

import numpy as np
import pytest
from simulated import simulate, with_holes

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")


@pytest.mark.parametrize(
    ("every", "source"),
    [(3, "0.8*L1(x)"), (2, "-0.7*L1(x)"), (4, "1.2*L1(x) + -0.4*L2(x)"), (3, "0.6*L1(x) + -0.4*L1(y)")],
)
def test_source_seen_at_regular_intervals_biases_nothing(every, source):
    frame = simulate(f"y ~ 0.4*L1(y) + 0.5*x\nx ~ {source}", 2000)
    result = dsem.Model("y ~ L1(y) + x").fit(frame.assign(x=frame.x[::every]))
    names = ["y ~ L1(y)", "y ~ x"]
    assert (np.abs(result.params[names] - [0.4, 0.5]) < 3 * result.std_errors[names]).all()
    assert (result.std_errors[names] < 0.04).all()


@pytest.mark.parametrize("initial", ["conditional", "stationary"])
def test_order_of_lines_changes_no_loglik(initial):
    frame = with_holes(simulate("a ~ 0.4*L1(a) + 0.5*x + 0.3*z\nb ~ 0.5*a + 0.3*L1(z)", 120, persistence=0.6), 0.15)
    one, other = (
        dsem.Model(text).fit(frame, initial=initial)
        for text in ("a ~ L1(a) + x + z\nb ~ a + L1(z)", "b ~ L1(z) + a\na ~ z + x + L1(a)")
    )
    assert one.loglik == pytest.approx(other.loglik, abs=1e-5)


@pytest.mark.parametrize(("feedback", "causes"), [(True, {"L1(y)"}), (False, set())])
def test_rows_of_a_source_do_not_depend_on_the_values(feedback, causes):
    for response in (0, 0.4):
        frame = with_holes(simulate(f"y ~ 0.4*L1(y) + 0.5*x\nx ~ {response}*L1(y)", 200), 0.1, columns=["x"])
        result = dsem.Model("y ~ L1(y) + x").fit(frame, feedback=feedback)
        own = result.inspect(implicit=True).query("lval == 'x'")
        assert set(own.rval) == {"L1(x)", "L2(x)", "1", "x", *causes}
        assert (own["Std. Err"] > 0).all()
        assert "x" not in set(result.inspect().lval)
