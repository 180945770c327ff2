"""Turn a command into one call, and show the answer."""
