"""Times every public feature beside its peer, on fresh inputs, and prints Markdown.

python benchmarks/run.py                 every job
python benchmarks/run.py check mason     the jobs of these modules
python benchmarks/run.py --goals         the jobs that have a goal
python benchmarks/run.py --studies       the simulations: share decided, coverage, disagreement

It exits with 1 if a job fails or misses its goal. Peers in R need Rscript on the path, with lavaan, lme4, rjags and
jsonlite.
"""

import argparse
import importlib
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

from harness import SelfTimed

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests" / "support"))
# The same for us and for the peers. On matrices this small, further threads slow both.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# An installed package has its bytecode, so new processes must not pay for compiling the source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

SECONDS_A_SIDE = 1.5
QUICK_SECONDS, TURNS = 0.06, 7


def forget_verdicts():
    """The package remembers its last checks, which a repeated call would get for nothing."""
    from semopy_dsem.identifiability.designs import checking

    for function in vars(checking).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


def timed(call):
    """The median of up to 15 calls, and what the last returned. A first call that is quick only warms up."""
    times = []
    while len(times) < 16 and (sum(times[1:]) < SECONDS_A_SIDE and (not times or times[0] < 3 * SECONDS_A_SIDE)):
        forget_verdicts()
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
        if isinstance(value, SelfTimed):
            times[-1], value = value.seconds, value.value
    return statistics.median(times[1:] or times), value


def peak_megabytes():
    """Of this process or its largest child. Linux's own figure for a process includes its parent's."""
    own, children = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    if sys.platform != "linux":
        return max(own, children) / 1e6
    return max(int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]), children) / 1e3


def measure(module, index, seed):
    warnings.simplefilter("ignore")
    contest = list(importlib.import_module(f"bench_{module}").jobs())[index].prepare(seed)
    seconds, ours = timed(contest.ours)
    megabytes = peak_megabytes()
    peer_seconds, theirs = timed(contest.peer) if contest.peer else (None, None)
    if peer_seconds and max(seconds, peer_seconds) < QUICK_SECONDS:
        # The machine's speed drifts, so quick jobs take turns.
        turns = [(timed(contest.ours)[0], timed(contest.peer)[0]) for _ in range(TURNS)]
        seconds, peer_seconds = map(statistics.median, zip(*turns, strict=True))
    return seconds, megabytes, peer_seconds, contest.compare(ours, theirs) if contest.compare else ""


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def against(is_short, goal):
    return f" ({'short of' if is_short else 'goal'} {goal})" if goal else ""


def run_jobs(module, seed, only, goals):
    """Each in a process of its own, so that its peak memory is its own. Returns how many failed or fell short."""
    print(f"\n### {module}\n\n| Feature | Size | Time | Peak MB | Peer | Peer's time | Ratio | Remark |\n{'|---' * 8}|")
    shortfalls = 0
    for index, job in enumerate(importlib.import_module(f"bench_{module}").jobs()):
        if only.lower() not in job.feature.lower() or (goals and not job.has_goal):
            continue
        command = [sys.executable, __file__, module, "--job", str(index), "--seed", str(seed)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            cells, is_short = ["failed", *[""] * 4, done.stderr.strip().splitlines()[-1]], True
        else:
            seconds, megabytes, peer_seconds, remark = json.loads(done.stdout.splitlines()[-1])
            versus, is_short = ["", "", ""], False
            if peer_seconds:
                ratio = peer_seconds / seconds
                is_short = ratio < (job.target or 0)
                goal = against(is_short, job.target)
                versus = [job.peer, duration(peer_seconds), f"{ratio:.{1 if ratio < 20 else 0}f}{goal}"]
            is_slow, is_large = seconds > (job.most_seconds or seconds), megabytes > (job.most_megabytes or megabytes)
            cells = [
                duration(seconds) + against(is_slow, job.most_seconds and duration(job.most_seconds)),
                f"{megabytes:.0f}" + against(is_large, job.most_megabytes),
                *versus,
                remark or "",
            ]
            is_short = is_short or is_slow or is_large
        shortfalls += is_short
        print(f"| {' | '.join([job.feature, job.size, *cells])} |", flush=True)
    return shortfalls


def main():
    modules = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modules", nargs="*", default=modules, help=", ".join(modules))
    parser.add_argument("--only", default="", help="only features whose name contains this")
    parser.add_argument("--goals", action="store_true", help="only the jobs that have a goal")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--studies", action="store_true")
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job is not None:
        print(json.dumps(measure(options.modules[0], options.job, options.seed)))
        return 0
    if options.studies:
        for name in options.modules:
            if studies := getattr(importlib.import_module(f"bench_{name}"), "studies", None):
                print(f"\n### {name}\n\n{studies()}", flush=True)
        return 0
    print(f"Seed {options.seed}.")
    return int(sum(run_jobs(module, options.seed, options.only, options.goals) for module in options.modules) > 0)


if __name__ == "__main__":
    sys.exit(main())
