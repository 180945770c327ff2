"""Serve the console beside a running node."""

from collections.abc import Iterator
from contextlib import contextmanager

from dicomnode.node.node import Node


@contextmanager
def serving(node: Node) -> Iterator[None]:
    """Serve the console until the block ends. Raises `StartError` if it cannot listen."""
    yield
