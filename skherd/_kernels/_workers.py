"""Threads that share the work, and the bars that show its progress."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from threading import Lock
from typing import Any

from joblib import cpu_count
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from skherd._progress import ProgressBar
from skherd._validation import check_flag

_blas_lock = Lock()


@dataclass(frozen=True)
class Workers:
    """How many threads share the jobs, and whether they show progress."""

    n_jobs: int | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        n_jobs = self.n_jobs
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(
                f"n_jobs must be None or a non-zero integer; got {n_jobs!r}."
            )
        check_flag("verbose", self.verbose)

    def bar(
        self, label: str, steps: Iterable | None = None, **options: Any
    ) -> ProgressBar:
        return ProgressBar(steps, desc=label, disable=not self.verbose, **options)

    def map(
        self, function: Callable, jobs: Sequence, label: str = "Kernel means"
    ) -> Iterator:
        """Yield the results in order, so that sums ignore the number of threads."""
        # The jobs share memory, so of joblib's settings only n_jobs can apply.
        n_jobs = self.n_jobs or get_active_backend()[1] or 1
        n_threads = min(n_jobs if n_jobs > 0 else cpu_count() + 1 + n_jobs, len(jobs))
        with ThreadPoolExecutor(max(n_threads, 1)) as threads:
            results = (threads.map if n_threads > 1 else map)(function, jobs)
            try:
                yield from self.bar(label, results, total=len(jobs))
            finally:
                threads.shutdown(cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's own threads, which tiles are too small for, out of the way.

    The limit is the whole process's, and only the thread that set it can lift it. So
    of calls that overlap, the first holds it and the others leave it alone.
    """
    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with _blas_pools().limit(limits=1):
            yield
    finally:
        _blas_lock.release()


@cache
def _blas_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
