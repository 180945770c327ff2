"""UIDs that follow from their content, so that repeating a job repeats them."""

import hashlib

from dicomnode import __version__

_ROOT = "2.25."  # PS3.5 B.2: the root for UIDs made from a UUID
_MARK_BITS = 40
_VERSION_AND_VARIANT_MASK = 0xF << 76 | 0x3 << 62
_VERSION_AND_VARIANT = 0x8 << 76 | 0x2 << 62  # RFC 9562 version 8, "custom"


def derive_uid(*parts: object) -> str:
    """Return the UID that stands for these values, which must have a stable ``repr``.

    >>> derive_uid("report", 1) == derive_uid("report", 1) != derive_uid("report", 2)
    True
    """
    number = _digest(repr(parts), 128) & ~_VERSION_AND_VARIANT_MASK | _VERSION_AND_VARIANT
    return _marked(number >> _MARK_BITS)


def is_derived(uid: str) -> bool:
    """Tell whether `derive_uid` made this UID: its last bits are a checksum of the rest.

    >>> is_derived(derive_uid("report")), is_derived("2.25.254480731661277592822210895826")
    (True, False)
    """
    digits = uid.removeprefix(_ROOT)
    return len(uid) <= 64 and digits.isdecimal() and uid == _marked(int(digits) >> _MARK_BITS)


def _marked(head: int) -> str:
    return f"{_ROOT}{head << _MARK_BITS | _digest(f'dicomnode {head}', _MARK_BITS)}"


def _digest(text: str, bits: int) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[: bits // 8])


# Associations and files name their implementation alike (PS3.10 7.1).
IMPLEMENTATION_UID = derive_uid("implementation class")
IMPLEMENTATION_VERSION = f"DICOMNODE_{__version__}"[:16]
