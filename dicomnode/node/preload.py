"""What the fork server imports, so that every worker starts warm."""

from dicomnode.loading import loading

with loading():
    import dicomnode.node.workers  # noqa: F401
