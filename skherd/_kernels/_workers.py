"""Threads that share the work, and the bars that show its progress."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from skherd._validation import check_flag


@dataclass(frozen=True)
class Workers:
    """How many threads share the tiles, and whether they show progress."""

    n_jobs: int | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        n_jobs = self.n_jobs
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(
                f"n_jobs must be None or a non-zero integer; got {n_jobs!r}."
            )
        check_flag("verbose", self.verbose)

    def bar(self, label: str, steps: Iterable | None = None, **options: Any) -> tqdm:
        return tqdm(steps, desc=label, disable=not self.verbose, **options)

    def map(self, function: Callable, jobs: list) -> Iterator:
        """Yield the results in order, so that sums ignore the number of threads."""
        run = Parallel(self.n_jobs, require="sharedmem", return_as="generator")
        results = run(delayed(function)(job) for job in jobs)
        return iter(self.bar("Kernel means", results, total=len(jobs)))


def one_blas_thread() -> AbstractContextManager:
    """Keep BLAS's own threads, which tiles are too small for, out of the way."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
