"""Reference cases that may not be copied into the project, read from a folder beside it."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference folder ../shared is absent")


def read_cases(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def shared_cases(name):
    """One pytest parameter a case, or one skipped parameter where the folder is absent."""
    cases = read_cases(SHARED / "cases" / f"{name}.jsonl")
    return [pytest.param(case, id=case["name"]) for case in cases] or [pytest.param(None, marks=needs_shared)]


def own_cases(name):
    return [
        pytest.param(case, id=case["name"])
        for case in read_cases(Path(__file__).parents[1] / "cases" / f"{name}.jsonl")
    ]
