"""All that an assessment depends on, besides the measured outlines."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dicomnode.core.profile import Profile
from dicomnode.followup.corrections import Corrections
from dicomnode.followup.identities import Identity
from dicomnode.followup.matcher import Matcher


@dataclass(frozen=True, slots=True)
class Record:
    """`identities` are those issued before, by outline key, oldest first."""

    profile: Profile
    matcher: Matcher
    identities: Mapping[str, Identity] = field(default_factory=dict)
    corrections: Corrections = Corrections()
