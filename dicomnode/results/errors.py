"""Why no result could be made."""


class UnpublishableError(Exception):
    """No valid result can be made, and trying again will not help. The message gives the cause."""
