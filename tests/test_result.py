"""The result is one class, whose every public call documents each of its parameters."""

import inspect
import pickle
import re

import pytest
from dynamics_zoo import fitted

import semopy_dsem as dsem

OWNERS = (dsem, dsem.mason, dsem.Model, dsem.Report, dsem.Result)
NAMES = [(owner, name) for owner in OWNERS for name in getattr(owner, "__all__", dir(owner)) if name[0] != "_"]
CALLS = [member for member in (getattr(*pair) for pair in NAMES) if inspect.isfunction(member)]


@pytest.mark.parametrize("call", CALLS)
def test_every_parameter_is_explicit_and_documented(call):
    parameters, text = inspect.signature(call).parameters, inspect.getdoc(call)
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values())
    section = re.search(r"Parameters\n-+\n(.*?)\n\nReturns\n", text, re.DOTALL)
    entries = re.findall(r"^\*?(\w[\w, ]*?)(?: :.*)?$", section[1] if section else "", re.MULTILINE)
    assert {name for entry in entries for name in entry.split(", ")} == set(parameters) - {"self"}
    assert "Returns\n" in text


@pytest.mark.parametrize("kind", ["factor with gaps", "two levels"])
def test_a_result_is_immutable_and_survives_pickling(kind):
    result = fitted(kind)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.inspect(std_est=True).equals(result.inspect(std_est=True))
    assert copy.modification_indices(1).equals(result.modification_indices(1))
    with pytest.raises(AttributeError, match="cannot be changed"):
        copy.loglik = 0.0


def test_estimates_from_other_data_get_no_chi_square():
    frame = dsem.simulate("a ~ 0.5*L1(a); b ~ 0.3*L1(a)", 400, seed=0)
    applied = dsem.Model("a ~ L1(a); b ~ L1(a)").fit(frame[:200]).apply(frame[200:])
    assert "other data" in applied.fit_statistics().notes[0]
