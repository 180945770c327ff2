"""Why a visit got its verdict, in sentences for a radiologist."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dicomnode.core import wording
from dicomnode.core.change import Category, Change
from dicomnode.core.history import Doubt, Judgement
from dicomnode.core.notes import Note, NoteCode
from dicomnode.core.profile import Profile
from dicomnode.core.sizes import Method

_DOUBTS = {
    Doubt.NADIR_BIAS: (
        "the nadir is the lowest of several similar measurements, and chance could explain a rise "
        "of this size from it"
    ),
    Doubt.OTHER_HAND: (
        "the outlines were drawn by hand, not known to be by one person, and two readers can "
        "differ by this much"
    ),
    Doubt.UNLIKE_NADIR: (
        "the rise from the nadir, which was outlined by another method, is within measurement error"
    ),
    Doubt.TINY_RETURN: "what has reappeared is no larger than measurement error",
}


@dataclass(frozen=True, slots=True)
class Findings:
    """All that was found at one visit.

    `unmeasured` names the lesions without a reliable size, and `gaps` those of them that are
    `summed`. `newcomers` has the visit that first showed each new lesion not known to be gone.
    """

    visit: int
    total: Judgement
    lesions: Mapping[str, Judgement]
    summed: Sequence[str]
    unmeasured: Sequence[str]
    gaps: Sequence[str]
    newcomers: Mapping[str, int]


def reason(findings: Findings) -> str:
    """Return the grounds for the visit's response, in one sentence."""
    clauses = [_about_the_sum(findings)]
    if findings.total.doubt:
        clauses[0] += f", but this is borderline: {_DOUBTS[findings.total.doubt]}"
    if findings.total.trend.category is not Category.PD:
        progressed = [
            name for name in findings.summed if findings.lesions[name].trend.category is Category.PD
        ]
        if progressed:
            clauses.append(f"taken alone, {wording.names(progressed)} progressed")
    if findings.newcomers:
        clauses.append(f"{_are(list(findings.newcomers))} new since baseline and not in the sum")
    return "; ".join(clauses) + "."


def notes(findings: Findings, profile: Profile) -> tuple[Note, ...]:
    """Return what a reader must know beside the visit's numbers."""
    return (
        *_new_lesion_notes(findings),
        *_not_assessed_notes(findings),
        *_borderline_notes(findings),
        *_method_notes(findings, profile),
    )


def _about_the_sum(findings: Findings) -> str:
    total, summed = findings.total, findings.summed
    trend = total.trend
    if not summed:
        return "No lesion was outlined at baseline, so there is no sum to follow"
    if findings.gaps:
        return _about_the_remainder(findings)
    subject = (
        f"The volume of {summed[0]}" if len(summed) == 1 else f"The sum of {len(summed)} lesions"
    )
    volume = wording.volume(trend.volume_mm3 or 0)
    if findings.visit == 0:
        return f"{subject} is {volume} at baseline"
    if not trend.volume_mm3:
        gone = "The lesion of the baseline is" if len(summed) == 1 else "All baseline lesions are"
        return f"{gone} gone" + (", but the response is not complete" if findings.newcomers else "")
    if total.against is None:
        return f"{subject} is {volume}, but has no reliable baseline to be compared with"
    if total.change is None:
        return f"{subject} is {volume} after a nadir of 0, so disease has reappeared"
    change = total.change
    origin = f"{wording.volume(change.earlier_mm3)} at {_reference(total)}"
    if change.ratio == 1:
        return f"{subject} is unchanged from {origin}"
    verb = "rose" if change.ratio > 1 else "fell"
    side = "within" if change.category is Category.SD else "beyond"
    return (
        f"{subject} {verb} {_size_of(change)} from {origin} to {volume}, {side} measurement error"
    )


def _about_the_remainder(findings: Findings) -> str:
    total = findings.total
    gap = f"{wording.names(findings.gaps)} could not be assessed"
    if findings.visit == 0:
        return f"There is no baseline sum, because {gap}"
    if total.trend.category is not Category.PD:
        return f"There is no sum and no response, because {gap}"
    if total.change is None:
        return f"Although {gap}, other disease has reappeared after a nadir of 0"
    return (
        f"Although {gap}, the rest alone is {_size_of(total.change)} above the whole sum of "
        f"{wording.volume(total.change.earlier_mm3)} at {_reference(total)}, "
        "beyond measurement error"
    )


def _reference(judgement: Judgement) -> str:
    visit = judgement.against.visit if judgement.against else 0
    if visit == 0:
        return "baseline"
    return "the nadir" if visit == judgement.trend.nadir_visit else "the previous measurement"


def _size_of(change: Change) -> str:
    return wording.percent_change(change.ratio).lstrip("+-")


def _are(names: Sequence[str]) -> str:
    return f"{wording.names(names)} {'is' if len(names) == 1 else 'are'}"


def _new_lesion_notes(findings: Findings) -> Iterator[Note]:
    for name, first_visit in findings.newcomers.items():
        when = (
            "is new at this visit" if first_visit == findings.visit else "appeared after baseline"
        )
        yield Note(
            NoteCode.NEW_LESION,
            f"{name} {when}. It is no part of the sum; a person must judge whether it means "
            "progression.",
        )


def _not_assessed_notes(findings: Findings) -> Iterator[Note]:
    for name, lesion in findings.lesions.items():
        if lesion.trend.volume_mm3 is None:
            text = f"{name} was not outlined at this visit, which does not show that it is gone."
        elif name in findings.unmeasured:
            text = f"The size of {name} is uncertain, so no change or sum is drawn from it."
        elif lesion.trend.category is Category.NE:
            text = f"The first size of {name} was uncertain, so its response cannot be judged."
        else:
            continue
        yield Note(NoteCode.NOT_ASSESSED, text)


def _borderline_notes(findings: Findings) -> Iterator[Note]:
    subjects: dict[tuple[Category, Doubt], list[str]] = {}
    judged = list(findings.lesions.items())
    if len(findings.summed) > 1:
        judged.insert(0, ("the sum", findings.total))
    for name, judgement in judged:
        if judgement.doubt and judgement.trend.category:
            subjects.setdefault((judgement.trend.category, judgement.doubt), []).append(name)
    for (category, doubt), names in subjects.items():
        yield Note(
            NoteCode.BORDERLINE,
            f"{wording.category(category).capitalize()} is borderline for {wording.names(names)}: "
            f"{_DOUBTS[doubt]}.",
        )


def _method_notes(findings: Findings, profile: Profile) -> Iterator[Note]:
    subjects: dict[tuple[str, str], dict[str, None]] = {}
    for name, lesion in findings.lesions.items():
        for earlier, later in lesion.unlike:
            subjects.setdefault((_how(earlier), _how(later)), {})[name] = None
    for earlier, later in findings.total.unlike:
        subjects.setdefault((_how(earlier), _how(later)), {"part of the sum": None})
    for (before, now), names in subjects.items():
        yield Note(
            NoteCode.SOFTWARE_CHANGE,
            f"The outlines of {wording.names(list(names))} were made {before} earlier and {now} "
            "now, so that comparison allows for a wider error "
            f"({wording.error_model(profile.wider_model)}).",
        )


def _how(method: Method) -> str:
    software = method.software or "unnamed software"
    return f"by hand in {software}" if method.by_hand else f"with {software}"
