"""What the response criteria are given: the sizes of named lesions, visit by visit."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Method:
    """How an outline was made. Unlike methods scatter more than one method does."""

    software: str = ""
    by_hand: bool = False
    person: str = ""

    def is_like(self, other: "Method") -> bool:
        """Tell whether both used the same software, and either both or neither drew by hand."""
        return self.software == other.software and self.by_hand == other.by_hand

    def may_be_another_hand(self, other: "Method") -> bool:
        """Tell whether both were drawn by hand, and not known to be by one person."""
        return self.by_hand and other.by_hand and not (self.person and self.person == other.person)


@dataclass(frozen=True, slots=True)
class Size:
    """One lesion at one visit. A volume of zero says that the lesion is known to be gone.

    An `uncertain` size, such as that of a lesion cut by the edge of the scan, is shown, but no
    change or response is drawn from it.
    """

    volume_mm3: float
    long_axis_mm: float | None = None
    short_axis_mm: float | None = None
    method: Method = Method()
    uncertain: bool = False


@dataclass(frozen=True, slots=True)
class VisitSizes:
    """The lesions outlined at one visit, by name. One that is not here was not assessed."""

    day: int
    sizes: Mapping[str, Size]
