"""The process that workers are forked from. A plain fork would inherit the listening socket."""

import multiprocessing
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext


def fork_server() -> ForkServerContext:
    """Start it if need be, without waiting: it loads the workers' libraries in the background."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dicomnode.node.preload"])
    forkserver.ensure_running()
    return context
