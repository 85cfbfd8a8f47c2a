"""Timing and tables for the benchmarks, which import this first."""

import argparse
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
parser.add_argument("--tiny", action="store_true", help="a quick check, not a result")
parser.add_argument("--plots", type=Path, default=Path(), help="folder for pictures")
options = parser.parse_args()
TINY = options.tiny


def run(main):
    """Run a benchmark with one thread for us and for every peer."""
    with threadpool_limits(1):
        main()


def timed(job, repeats=3):
    """Return the result of `job()` and its least time in seconds.

    The least time leaves out the warm-up; with one repeat, warm up first.
    """
    times = []
    for _ in range(1 if TINY else repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return result, min(times)


def print_table(title, header, rows):
    """Print a Markdown table, with floats to three significant digits."""

    def show(cell):
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"

    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(show, row)) + " |", flush=True)


def save(figure, name):
    """Save a picture as `name`.png."""
    figure.savefig(options.plots / f"{name}.png", dpi=90)
