"""What a benchmark module provides: `jobs()`, an iterable of Job, and optionally `studies()`, a Markdown text."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Contest:
    """Calls without arguments on one input. Each is timed as a whole."""

    ours: Callable[[], object]
    peer: Callable[[], object] | None = None
    # Given both return values, asserts that they agree and returns a remark for the table.
    compare: Callable[[object, object], str] | None = None


@dataclass(frozen=True)
class Job:
    feature: str
    size: str
    prepare: Callable[[int], Contest]  # from a seed, which is new in every run; not timed
    peer: str = ""
    target: float | None = None  # the least acceptable ratio of the peer's time to ours
    most_seconds: float | None = None
    most_megabytes: float | None = None

    @property
    def has_goal(self):
        return any((self.target, self.most_seconds, self.most_megabytes))


@dataclass(frozen=True)
class SelfTimed:
    """What a call returns if it keeps its own time, to leave out starting a program and reading the data."""

    seconds: float
    value: object


def command(*arguments):
    """Run the command line in a new process."""
    done = subprocess.run([sys.executable, "-m", "semopy_dsem", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def rscript(script, frame, *arguments):
    """Run an R script of peers/ on the frame, whose CSV file is its first argument.

    The script prints one JSON object, which has its `seconds`.
    """
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        call = ["Rscript", Path(__file__).parent / "peers" / script, path, *map(str, arguments)]
        done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    output = json.loads(done.stdout)
    return SelfTimed(output["seconds"], output)
