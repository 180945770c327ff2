"""The recipes by name. The command line loads this at each start, so it imports nothing heavy."""

from enum import StrEnum


class Recipe(StrEnum):
    """A published way from a table of features to a model."""

    DELTA = "delta"
    RECTAL = "rectal"

    @property
    def rounds(self) -> int:
        """How often the cross-validation is repeated. The delta paper has none to follow."""
        return 300 if self is Recipe.RECTAL else 20
