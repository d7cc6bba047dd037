"""Independent tasks through joblib, on any of its backends, with a progress bar."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .options import require_jobs

Outcome = TypeVar("Outcome")


def run_tasks(
    function: Callable[..., Outcome],
    arguments: Iterable[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    progress: bool | None,
    unit: str,
    total: int | None = None,
) -> list[Outcome]:
    """`function(*one)` for each of `arguments`, in their order.

    The bar counts to `total` of `unit`, by default one for each task. Without `progress` it shows on a terminal.
    """
    from joblib import Parallel, delayed
    from tqdm.auto import tqdm

    require_jobs(n_jobs)
    tasks = [delayed(function)(*one) for one in arguments]
    count = len(tasks) if total is None else total
    with tqdm(total=count, unit=unit, disable=None if progress is None else not progress, leave=False) as bar:
        pool = Parallel(n_jobs=n_jobs)
        # The multiprocessing backend cannot yield results as they come, but every backend reports its progress.
        pool.print_progress = lambda: bar.update(count * pool.n_completed_tasks // max(len(tasks), 1) - bar.n)
        return list(pool(tasks))
