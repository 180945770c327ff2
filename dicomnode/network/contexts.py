"""Which of a sender's presentation contexts the node accepts, and in which transfer syntax."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from pydicom import uid
from pydicom.uid import UID
from pynetdicom.presentation import PresentationContext, build_context

VERIFICATION = UID("1.2.840.10008.1.1")
COMMITMENT = UID("1.2.840.10008.1.20.1")
MPPS = UID("1.2.840.10008.3.1.2.3.3")
NORMALIZED = (COMMITMENT, MPPS)
LITTLE_ENDIAN = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)

# The syntaxes that lose nothing, and whose pixels the node can decode.
_LOSSLESS = frozenset(
    {
        *uid.UncompressedTransferSyntaxes,
        uid.JPEGLossless,
        uid.JPEGLosslessSV1,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
        uid.HTJ2KLossless,
        uid.HTJ2KLosslessRPCL,
        uid.RLELossless,
    }
)


def is_storage(sop_class: UID) -> bool:
    """Tell whether to store objects of this class: all but those known to be another service.

    >>> is_storage(UID("1.2.840.10008.5.1.4.1.1.66.7")), is_storage(UID("1.2.840.10008.1.20.1"))
    (True, False)
    """
    is_known = bool(sop_class.keyword)
    return not is_known or ("Storage" in sop_class.name and "Commitment" not in sop_class.name)


def choose_transfer_syntax(proposed: Sequence[UID]) -> UID:
    """Pick the sender's first lossless syntax, which is most likely the one its object is in.

    A syntax that may be lossy is taken only when there is no other, since the sender might
    compress to it. Implicit VR gives way to explicit, which keeps the types of private elements.
    """
    choice = next((syntax for syntax in proposed if syntax in _LOSSLESS), proposed[0])
    if choice == uid.ImplicitVRLittleEndian and uid.ExplicitVRLittleEndian in proposed:
        return uid.ExplicitVRLittleEndian
    return choice


def narrow_to_supported(
    proposed: list[PresentationContext], services: Collection[str] = ()
) -> list[PresentationContext]:
    """Cut each proposed context down to its chosen syntax, and return contexts that match them.

    pynetdicom has one order of preference per SOP class, and a sender has one per context.
    """
    proposed[:] = [context for context in proposed if context.transfer_syntax]
    chosen: dict[UID, list[str]] = defaultdict(list)
    for context in proposed:
        sop_class = UID(context.abstract_syntax or "")
        if sop_class == VERIFICATION or is_storage(sop_class):
            syntax = choose_transfer_syntax(context.transfer_syntax)
            context.transfer_syntax[:] = [syntax]
            chosen[sop_class].append(syntax)
    supported = [build_context(sop_class, syntaxes) for sop_class, syntaxes in chosen.items()]
    for service in {context.abstract_syntax for context in proposed}.intersection(services):
        supported.append(build_context(str(service), list(LITTLE_ENDIAN)))
        if service == COMMITMENT:  # a peer that comes to report asks to be the provider
            supported[-1].scu_role = supported[-1].scp_role = True
    return supported
