"""The decorators for compiled loops."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba
from numba.extending import lower_builtin, type_callable

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(
    function: Function, inline: bool = False, fma: bool = False, **options: Any
) -> Function:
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
        **options,
    )
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # a read-only install with no writable home
        return compiler()(function)


def loop(function: Function) -> Function:
    """Compile like `jit` a function that allocates nothing: its caller brings space.

    It then counts no references to arrays, which on short rows would cost more than
    the arithmetic.
    """
    return jit(function, _nrt=False, no_cfunc_wrapper=True)


def step(function: Function) -> Function:
    """Compile a piece of a `loop`, to be inlined there. Python cannot call it."""
    compiler: Any = partial(numba.njit, error_model="numpy", forceinline=True)
    return compiler(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)(
        function
    )


def use_wide_vectors() -> None:
    """Let the compiled function that calls this use 512-bit vectors, where they exist.

    LLVM holds back from them on Intel's processors, though long loops gain a half.
    """


@type_callable(use_wide_vectors)
def _type_wide_vectors(context: Any) -> Any:
    return lambda: numba.void


@lower_builtin(use_wide_vectors)
def _lower_wide_vectors(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # llvmlite's own `add` knows only the attributes that take no value.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')
    return context.get_dummy_value()
