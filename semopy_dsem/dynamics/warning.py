"""Warnings that point at the caller's own line."""

import inspect
import warnings
from pathlib import Path

from ..errors import DsemWarning

_PACKAGE = str(Path(__file__).parents[1])


def warn(message: str) -> None:
    frame, depth = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, DsemWarning, stacklevel=depth)
