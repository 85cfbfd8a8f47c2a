"""Weighted sums of kernel values over many rows, on threads or on dask workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from skherd._validation import Floats, check_flag
from skherd.quadrature._kernels import Kernel
from skherd.quadrature._rows import Rows, chunks, dask_blocks, is_dask

JOB_VALUES = 2**23  # kernel values per job: brief enough for Ctrl-C to be heard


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


def kernel_sums(
    kernel: Kernel,
    points: Rows,
    X: Rows,
    weights: Floats,
    workers: Workers | None = None,
) -> Floats:
    """Return k(points, X) @ weights, without holding k(points, X)."""
    if is_dask(X):
        return _sum_on_dask(kernel, points, X, weights)
    blocks = _blocks(kernel, points)

    def sum_chunk(rows: slice) -> Floats:
        sums = np.zeros((points.shape[0], *weights.shape[1:]))
        chunk_weights = np.ascontiguousarray(weights[rows])
        for part, embedded in _blocks(kernel, X[rows]):
            for place, block in blocks:
                sums[place] += kernel.between(block, embedded) @ chunk_weights[part]
        return sums

    n_tiles = max(JOB_VALUES // (points.shape[0] * kernel.tile_size), 1)
    jobs = list(chunks(X, n_tiles * kernel.tile_size))
    return np.asarray(sum((workers.map if workers else map)(sum_chunk, jobs)))


def pair_sums(kernel: Kernel, X: Rows, weights: Floats, workers: Workers) -> Floats:
    """Return k(X, X) @ weights for rows in memory, visiting each pair once."""
    blocks = _blocks(kernel, X)

    def sum_strip(number: int) -> Floats:
        sums = np.zeros(X.shape[0])
        place, block = blocks[number]
        sums[place] = kernel.between(block, block) @ weights[place]
        for part, other in blocks[:number]:
            tile = kernel.between(block, other)
            sums[place] += tile @ weights[part]
            sums[part] = weights[place] @ tile
        return sums

    return np.asarray(sum(workers.map(sum_strip, list(range(len(blocks))))))


def _blocks(kernel: Kernel, X: Rows) -> list[tuple[slice, Any]]:
    embedded = kernel.embed(X)
    return [(rows, embedded[rows]) for rows in chunks(X, kernel.tile_size)]


def _sum_on_dask(kernel: Kernel, points: Rows, X: Rows, weights: Floats) -> Floats:
    import dask.array

    shared = [dask.delayed(item, traverse=False) for item in (kernel, points)]
    equal = weights.strides[0] == 0  # one number then travels, not one per row
    parts = [
        dask.delayed(_sum_block)(*shared, block, weights[0] if equal else weights[rows])
        for block, rows in dask_blocks(X)
    ]
    arrays = [dask.array.from_delayed(part, points.shape[:1], float) for part in parts]
    return dask.array.stack(arrays).sum(axis=0).compute()


def _sum_block(kernel: Kernel, points: Rows, block: Rows, weights: Floats) -> Floats:
    return kernel_sums(kernel, points, block, np.broadcast_to(weights, block.shape[0]))
