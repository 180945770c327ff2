"""Import the heavy libraries faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Spare the garbage collector the objects made in this block: modules are never garbage.

    Forked workers then also go on sharing those objects' memory.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
