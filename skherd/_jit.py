"""The one decorator for compiled loops."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function, inline: bool = False, fma: bool = False) -> Function:
    """Compile on first call, without the GIL, and cache on disk where possible.

    `fma` allows fused multiply-adds, and no other liberty with floating point.
    """
    # NumPy's error model drops the test for zero that stops a division vectorising.
    compiler: Any = partial(
        numba.njit,
        nogil=True,
        error_model="numpy",
        forceinline=inline,
        fastmath={"contract"} if fma else False,
    )
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # a read-only install with no writable home
        return compiler()(function)
