"""Stop without waiting for a silent peer or database. What is cut off is done again later."""

import os
import sys
import threading
from collections.abc import Callable

_PATIENCE_S = 3.0
_LAST_S = 1.0


def briefly(close: Callable[[], None]) -> None:
    """Give something a few seconds to close, and then go on without it."""
    thread = threading.Thread(target=close, daemon=True)
    thread.start()
    thread.join(_PATIENCE_S)


def leave_threads_behind(status: int) -> None:
    """See that the process, which is about to exit, does so even if a job's thread is blocked."""
    # At exit, Python waits for the threads of a pool even where they are daemons.
    if threading.active_count() > 1:
        sys.stdout.flush()
        timer = threading.Timer(_LAST_S, os._exit, [status])
        timer.daemon = True
        timer.start()
