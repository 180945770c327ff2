"""The web console: turn a request into one call, and show the answer."""
