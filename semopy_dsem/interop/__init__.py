"""Models and results as the objects of semopy and statsmodels. Neither library is imported until it is needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .semopy_models import Drawable, describe_semopy_model, require_one_regime, to_semopy, with_drawable_names

if TYPE_CHECKING:
    from ..data import Series
    from ..estimation import Fit
    from ..syntax import Specification

__all__ = [
    "Drawable",
    "describe_semopy_model",
    "require_one_regime",
    "to_mle_model",
    "to_mle_results",
    "to_semopy",
    "to_var",
    "with_drawable_names",
]


def to_mle_model(fit: Fit) -> Any:
    from .statsmodels_models import state_space_model

    return state_space_model(fit)


def to_mle_results(fit: Fit) -> Any:
    from .statsmodels_models import state_space_results

    return state_space_results(fit)


def to_var(specification: Specification, series: Series) -> Any:
    from .statsmodels_models import fitted_var

    return fitted_var(specification, series)
