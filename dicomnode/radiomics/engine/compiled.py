"""Compile a kernel once, and keep it for later processes.

Numba keeps it in NUMBA_CACHE_DIR, else beside the source, else in the user's cache folder. It
notices a change only to the kernel's own file, so a kernel calls no kernel of another file.

Kernels stay quick to compile by being plain loops with one signature, whose caller allocates.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(kernel: Kernel) -> Kernel:
    """Return the kernel as machine code, in which 0 / 0 is NaN and sums may be reordered."""
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc"},
        "no_cfunc_wrapper": True,
    }
    try:
        return cast(Kernel, numba.njit(cache=True, **options)(kernel))
    except RuntimeError:  # none of the three folders can be written
        return cast(Kernel, numba.njit(**options)(kernel))
