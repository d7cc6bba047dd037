"""Models and results as other libraries' objects."""

from .semopy_models import Drawable, describe_semopy_model, to_semopy

__all__ = ["Drawable", "describe_semopy_model", "to_semopy"]
