import numpy as np
import pandas as pd
import pytest

from semopy_dsem.data import build_series, centred_root, cross_product_root, lagged_columns


def test_lags_stop_at_units_and_gaps():
    frame = pd.DataFrame({"id": list("aaabb"), "t": [1, 2, 4, 1, 2], "y": [1.0, 2, 3, 4, 5]})
    series = build_series(frame, ["y"], unit="id", time="t")
    assert series.row_unit.tolist() == series.row_segment.tolist() == [0, 0, 0, 0, 1, 1]
    assert series.row_place.tolist() == [0, 1, 2, 3, 0, 1]
    table = lagged_columns(series, np.array([1, 3, 4, 5]), [("y", 0), ("y", 1)])
    np.testing.assert_array_equal(table, [[2, 1], [3, np.nan], [4, np.nan], [5, 4]])
    assert centred_root(series, np.arange(6), [("y", 0)]) is None


@pytest.mark.parametrize("rows", [2, 4, 5, 60_000])
@pytest.mark.parametrize("third", ["noise", "constant", "collinear"])
def test_roots_have_the_cross_products(rows, third):
    table = np.random.default_rng(0).normal(size=(rows, 3))
    table[:, 1] = {"noise": table[:, 1], "constant": 0, "collinear": table[:, 0] + 1e-7 * table[:, 1]}[third]
    root = cross_product_root(table.__getitem__, np.arange(rows), 3)
    np.testing.assert_allclose(root.T @ root, table.T @ table, atol=1e-8)
    series = build_series(pd.DataFrame(table + 100, columns=list("abc")), list("abc"))
    root = centred_root(series, np.arange(rows), [(name, 0) for name in "abc"])
    np.testing.assert_array_equal(root, np.triu(root))
    np.testing.assert_allclose(root.T @ root, np.cov(table.T) * (rows - 1), atol=1e-7)
    if third == "collinear" and rows > 100:
        assert abs(root[1, 1]) == pytest.approx(1e-7 * np.sqrt(rows), rel=0.02)
