"""A caller that writes its PDUs byte by byte from PS3.8 9.3, so that it can misbehave."""

import socket
import struct
from io import BytesIO

from pydicom.filereader import read_dataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian

from tests.peers import LOOPBACK

ACCEPT, REJECT, DATA, RELEASE, RELEASED, ABORT = 2, 3, 4, 5, 6, 7
COMMAND, LAST = 1, 2
CT = [(CTImageStorage, [ExplicitVRLittleEndian])]


def pdu(kind, body):
    return struct.pack(">BxL", kind, len(body)) + body


def fragment(flags, data, context_id=1):
    return struct.pack(">LBB", len(data) + 2, context_id, flags) + data


def association_request(contexts=CT, calling=b"SCRIPT", max_pdu=16384):
    body = struct.pack(">H2x16s16s32x", 1, b"ANYONE".ljust(16), calling.ljust(16))
    body += _item(0x10, b"1.2.840.10008.3.1.1.1")
    for index, (sop_class, syntaxes) in enumerate(contexts):
        offered = b"".join(_item(0x40, syntax.encode()) for syntax in syntaxes)
        context_id = bytes([2 * index + 1, 0, 0, 0])
        body += _item(0x20, context_id + _item(0x30, sop_class.encode()) + offered)
    return pdu(1, body + _item(0x50, _item(0x51, max_pdu.to_bytes(4)) + _item(0x52, b"2.25.1")))


def store_command(sop_instance=b"2.25.7", field=1):
    values = {
        0x0002: CTImageStorage.encode() + b"\0",
        0x0100: struct.pack("<H", field),
        0x0110: b"\7\0",
        0x0700: b"\0\0",
        0x0800: b"\0\0",
        0x1000: sop_instance,
    }
    body = b"".join(struct.pack("<HHL", 0, tag, len(v)) + v for tag, v in values.items())
    return struct.pack("<HHLL", 0, 0, 4, len(body)) + body


def _item(kind, body):
    return struct.pack(">BxH", kind, len(body)) + body


def _items(body):
    while body:
        kind, length = struct.unpack_from(">BxH", body)
        yield kind, body[4 : 4 + length]
        body = body[4 + length :]


class Caller:
    def __init__(self, port):
        self.socket = socket.create_connection((LOOPBACK, port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall
        self._reader = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._reader.close()
        self.socket.close()

    def receive(self):
        """Return the next PDU's type and body, or (None, b"") once the connection has closed."""
        try:
            header = self._reader.read(6)
        except ConnectionResetError:
            header = b""
        if not header:
            return None, b""
        return header[0], self._reader.read(int.from_bytes(header[2:]))

    def is_cut_off(self):
        """Wait for the connection to close, and tell whether at most an A-ABORT came before."""
        return self.receive()[0] in (ABORT, None) and self.receive()[0] is None

    def associate(self, contexts=CT, **options):
        """Return the transfer syntax accepted for each context, or None."""
        self.send(association_request(contexts, **options))
        kind, body = self.receive()
        assert kind == ACCEPT
        answers = sorted(item for kind, item in _items(body[68:]) if kind == 0x21)
        return [None if answer[2] else answer[8:].decode() for answer in answers]

    def begin_store(self, **options):
        self.send(pdu(DATA, fragment(COMMAND | LAST, store_command(**options))))

    def store(self, chunks, **options):
        """Send a data set with a PDU for each chunk, and return the response."""
        self.begin_store(**options)
        for chunk in chunks:
            self.send(pdu(DATA, fragment(0, chunk)))
        self.send(pdu(DATA, fragment(LAST, b"")))
        return self.response()

    def response(self):
        command, flags = b"", 0
        while not flags & LAST:
            kind, body = self.receive()
            assert kind == DATA
            flags = body[5]
            command += body[6:]
        return read_dataset(BytesIO(command), is_implicit_VR=True, is_little_endian=True)
