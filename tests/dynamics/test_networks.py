import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm
from dynamics_zoo import fit, fitted, growth
from numpy.testing import assert_allclose
from statsmodels.tsa.api import VAR

import semopy_dsem as dsem


def test_the_networks_of_a_var_are_its_coefficients_and_the_partial_correlations_of_its_errors():
    names, reference = list(growth()), VAR(growth()).fit(2)
    networks = fitted("var").networks(lag=2)
    assert_allclose(networks.temporal.loc[names, names], reference.coefs[1].T)
    errors = reference.resid
    rest = [sm.OLS(errors[name], errors.realinv).fit().resid for name in names[:2]]
    partial = np.corrcoef(rest)[0, 1]
    assert_allclose(networks.contemporaneous.loc["realgdp", "realcons"], partial)
    assert_allclose(networks.std_err["contemporaneous"].loc["realgdp", "realcons"], (1 - partial**2) / 200**0.5)
    assert networks.between is None


def test_graphs_have_an_edge_only_where_the_model_does():
    frame = dsem.simulate("b ~ 0.5*a + 0.3*L1(b); c ~ 0.5*b; a ~ 0.4*L1(c)", 300, seed=0)
    result = fit("b ~ a + L1(b); c ~ b; a ~ L1(c)", frame)
    graphs = result.networks().graphs
    assert nx.utils.edges_equal(graphs["contemporaneous"].edges, [("a", "b"), ("b", "c")])
    assert set(graphs["temporal"].edges) == {("b", "b"), ("b", "c"), ("c", "a"), ("c", "b"), ("c", "c")}
    assert_allclose(graphs["temporal"].edges["c", "a"]["p_value"], result.inspect()["p-value"][3])
    standardised = result.networks(std_est=True).temporal.loc["c", "a"]
    assert_allclose(standardised, result.inspect(std_est=True)["Est. Std"][3])


def test_the_between_network_is_that_of_the_units_means():
    result = fitted("waves")
    names = ["a ~~ a [between]", "a ~~ b [between]", "b ~~ b [between]"]
    first, shared, second = result.params[names]
    correlation = shared / (first * second) ** 0.5
    slopes = correlation * np.array([-0.5 / first, 1 / shared, -0.5 / second])
    networks = result.networks()
    assert_allclose(networks.between.loc["a", "b"], correlation)
    variance = slopes @ result.cov_params().loc[names, names] @ slopes
    assert_allclose(networks.std_err["between"].loc["a", "b"] ** 2, variance, rtol=1e-5)
    assert_allclose(result.networks(wave=3).temporal.loc["a", "b"], result.params["b ~ L1(a) [wave 3]"])


def test_indicators_and_traits_are_no_nodes_and_groups_are_chosen():
    assert list(fitted("factor").networks().temporal) == ["f"]
    assert list(fitted("short panel").networks().between) == ["y", "x"]
    assert fitted("mediation").networks().temporal is None
    with pytest.warns(dsem.DsemWarning, match="group 'f' alone"):
        assert fitted("groups").networks().temporal.equals(fitted("groups").networks(group="f").temporal)
