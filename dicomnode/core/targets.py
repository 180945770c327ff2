"""RECIST 1.1's choice of target lesions at baseline."""

from collections import Counter
from collections.abc import Iterator

from dicomnode.core import wording
from dicomnode.core.change import reaches
from dicomnode.core.ledger import Ledger, Mass, Names
from dicomnode.core.notes import Note, NoteCode
from dicomnode.core.profile import plain_name
from dicomnode.core.sizes import Role

MOST_TARGETS = 5
MOST_PER_ORGAN = 2
_LEAST_MM = 10.0
_LEAST_NODE_MM = 15.0
_NODES = "lymph nodes"


def choose_targets(
    ledger: Ledger, lesions: Names, visit: int, earlier: Names | None = None
) -> tuple[Names, tuple[Note, ...]]:
    """Return the targets among a baseline's lesions, and what is to be said about that choice.

    Targets that someone chose stand, even against the rules, and then those that were proposed
    `earlier`. Otherwise the largest are proposed.
    """
    if chosen := tuple(name for name in lesions if ledger.facts(name).role is Role.TARGET):
        breaches = _breaches(ledger, chosen, visit)
        return chosen, tuple(
            Note(NoteCode.TARGETS, f"The targets are used as chosen, although {breach}.")
            for breach in breaches
        )
    if earlier is not None:
        return tuple(name for name in lesions if name in earlier), ()
    masses, _ = ledger.cover(tuple(n for n in lesions if ledger.facts(n).role is None), visit)
    organs, proposed = Counter[str](), list[Mass]()
    for mass in sorted(filter(_is_measurable, masses), key=_largest_first):
        organ = _organ(ledger, mass.name)
        if len(proposed) < MOST_TARGETS and (not organ or organs[organ] < MOST_PER_ORGAN):
            organs[organ] += 1
            proposed.append(mass)
    names = {member for mass in proposed for member in mass.members}
    return tuple(name for name in lesions if name in names), ()


def _largest_first(mass: Mass) -> tuple[float, str]:
    return -round(mass.diameter_mm or 0, 6), mass.name


def _is_measurable(mass: Mass) -> bool:
    least_mm = _LEAST_NODE_MM if mass.is_node else _LEAST_MM
    return reaches(mass.diameter_mm or 0, max(least_mm, 2 * (mass.size.slice_thickness_mm or 0)))


def _organ(ledger: Ledger, name: str) -> str:
    facts = ledger.facts(name)
    return _NODES if facts.is_node else plain_name(facts.organ)


def _breaches(ledger: Ledger, targets: Names, visit: int) -> Iterator[str]:
    if len(targets) > MOST_TARGETS:
        yield f"there are {len(targets)}, and RECIST 1.1 allows {MOST_TARGETS}"
    for organ, count in Counter(_organ(ledger, name) for name in targets).items():
        if organ and count > MOST_PER_ORGAN:
            yield f"{count} are in the {organ}, and RECIST 1.1 allows {MOST_PER_ORGAN} in an organ"
    masses, _ = ledger.cover(targets, visit)
    if small := [m.name for m in masses if m.diameter_mm is not None and not _is_measurable(m)]:
        yield f"{wording.are(small)} below the size that RECIST 1.1 counts as measurable"
