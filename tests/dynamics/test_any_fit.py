"""Every method of every kind of result gives numbers or a DsemError, whatever its arguments."""

import inspect
import random
import warnings

import numpy as np
import pytest
from dynamics_zoo import KINDS, STUDIES, fitted, future_of

import semopy_dsem as dsem

METHODS = """roots is_stable impulse_responses effects long_run_effects variance_decomposition reduced_form networks
    forecast fitted_values residuals disturbances residual_autocorrelations simulate means intraclass_correlations
    unit_effects factor_scores imputed inspect conf_int""".split()
ODD = [None, True, -1, 0, 1, 2, 3, 0.5, "a", "y", "f", "1", ["a", "b"], [], {}, {"x": 1}, np.nan]


@pytest.mark.parametrize("kind", [*STUDIES, "diary", "panel with identity", "unidentified", "static factor"])
def test_any_arguments_give_a_value_or_a_refusal(kind):
    result, chance, answered = fitted(kind), random.Random(kind), 0
    for name in METHODS * 3:
        method = getattr(result, name)
        keywords = [keyword for keyword in inspect.signature(method).parameters if keyword != "n_jobs"]
        arguments = {keyword: chance.choice(ODD) for keyword in chance.sample(keywords, min(len(keywords), 1))}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                warnings.simplefilter("ignore", dsem.DsemWarning)
                method(**arguments)
            answered += 1
        except dsem.DsemError:
            pass
    assert answered >= 5


@pytest.mark.parametrize("kind", [*STUDIES, *(kind for kind in KINDS if "panel" in kind)])
def test_an_identified_study_has_every_number(kind):
    result = fitted(kind)
    order, group = result.specification.modelled, next(iter(result.specification.groups), None)
    frames = [
        result.inspect(std_est=True)["Est. Std"],
        result.means(),
        result.impulse_responses(3, impulse="sd").upper,
        result.effects().upper,
        result.long_run_effects().estimate,
        result.variance_decomposition(3, order=order).upper,
        result.reduced_form().coefficients.upper,
        result.networks(std_est=True, group=group).contemporaneous,
        result.forecast(3, future_of(result)).upper,
        result.simulate(3, units=8, seed=0).select_dtypes("number"),
    ]
    assert [bool(np.isfinite(frame.to_numpy()).all()) for frame in frames] == [True] * len(frames)
    assert result.residuals().notna().any().all()
    assert result.disturbances().notna().any().all()
