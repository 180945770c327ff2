"""Where a DICOM peer is, and what it is called."""

import re
from dataclasses import dataclass
from typing import Self

_ADDRESS = re.compile(
    r"(?P<ae_title>.*)@(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,9})", re.DOTALL
)


def check_ae_title(text: str) -> str:
    """Return an AE title without its padding, or raise ValueError (PS3.5 table 6.2-1).

    >>> check_ae_title(" PACS ")
    'PACS'
    """
    title = text.strip(" ")
    if not 1 <= len(title) <= 16:
        raise ValueError(f"the AE title {text!r} must have 1 to 16 characters")
    if not (title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError(f"the AE title {text!r} must be printable ASCII with no backslash")
    return title


@dataclass(frozen=True, slots=True)
class Peer:
    """An application entity that the node may call."""

    ae_title: str
    host: str
    port: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "ae_title", check_ae_title(self.ae_title))
        if not 1 <= self.port <= 65535:
            raise ValueError(f"the port {self.port} must be between 1 and 65535")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``AE@HOST:PORT``, with an IPv6 address in brackets.

        >>> Peer.parse("PACS@[::1]:104")
        Peer(ae_title='PACS', host='::1', port=104)
        """
        match = _ADDRESS.fullmatch(text)
        if match is None:
            raise ValueError(f"{text!r} is not AE@HOST:PORT, such as PACS@127.0.0.1:4242")
        return cls(match["ae_title"], match["ipv6"] or match["host"], int(match["port"]))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.ae_title}@{host}:{self.port}"
