"""Answer C-ECHO, and answer C-STORE with Success once the object is on disk."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Protocol

from pynetdicom.pdu_primitives import A_ASSOCIATE

from dicomnode.network.association import Broken, Incoming, StoreRequest, StoreResponse
from dicomnode.network.contexts import VERIFICATION, narrow_to_supported
from dicomnode.network.elements import encode_file_header
from dicomnode.network.peer import check_ae_title

MAX_OBJECT_BYTES = 4 << 30
MAX_CONNECTIONS = 256  # each holds up to three descriptors, and 1024 is a common limit
TIMEOUT_S = 60.0

# PS3.4 B.2.3 and PS3.7 annex C
_SUCCESS = 0x0000
_SOP_CLASS_NOT_SUPPORTED = 0x0122
_OUT_OF_RESOURCES = 0xA700
_CANNOT_UNDERSTAND = 0xC000
# PS3.8 9.3.4: permanent, by the service user, calling AE title not recognized
_UNKNOWN_CALLER = (1, 1, 3)

_log = logging.getLogger(__name__)


class Inbox(Protocol):
    """Where received objects go. Several threads call it at once."""

    def receive(
        self, header: bytes, transfer_syntax: str, data_set: Iterable[bytes | memoryview]
    ) -> object:
        """Keep `header` and then the chunks as one file, and return once that is durable.

        Raise OSError if the file cannot be kept. Leave no part of it behind, also when
        `data_set` raises.
        """


class _Refusal(Exception):
    """An object that sending again will not help."""

    def __init__(self, reason: str, status: int = _CANNOT_UNDERSTAND) -> None:
        super().__init__(reason)
        self.response = StoreResponse(status, reason)


class Listener:
    """A storage and verification SCP, with a thread for each connection."""

    def __init__(
        self,
        inbox: Inbox,
        *,
        host: str,
        port: int,
        ae_title: str,
        allowed_callers: Collection[str] = (),
        timeout_s: float = TIMEOUT_S,
        max_object_bytes: int = MAX_OBJECT_BYTES,
        max_connections: int = MAX_CONNECTIONS,
    ) -> None:
        self.port = port
        self._inbox = inbox
        self._host = host
        self._ae_title = check_ae_title(ae_title)
        self._allowed_callers = frozenset(map(check_ae_title, allowed_callers))
        self._timeout_s = timeout_s
        self._max_object_bytes = max_object_bytes
        self._max_connections = max_connections
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._lock = threading.Lock()
        self._running: tuple[threading.Thread, socket.socket] | None = None

    def start(self) -> None:
        """Listen in the background, and set `port`. Raise OSError if it cannot be had."""
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        server = socket.create_server(
            (self._host, self.port), family=family, backlog=socket.SOMAXCONN
        )
        server.setblocking(False)
        self.port = server.getsockname()[1]
        stopper, stopped = socket.socketpair()
        thread = threading.Thread(
            target=self._accept, args=(server, stopped), name="listener", daemon=True
        )
        thread.start()
        self._running = thread, stopper

    def stop(self) -> None:
        """Free the port and cut off every peer. Nothing reaches the inbox once this returns."""
        if self._running is None:
            return
        (accepting, stopper), self._running = self._running, None
        stopper.shutdown(socket.SHUT_RDWR)
        stopper.close()
        accepting.join()
        with self._lock:
            threads = list(self._connections.values())
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        for thread in threads:
            thread.join()

    def _accept(self, server: socket.socket, stopped: socket.socket) -> None:
        with server, stopped, selectors.DefaultSelector() as selector:
            selector.register(server, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is server for key, _ in selector.select()):
                try:
                    connection, address = server.accept()
                    self._admit(connection, address[0])
                except (BlockingIOError, ConnectionError):
                    continue  # the peer has left already
                except (OSError, RuntimeError) as error:  # out of descriptors, or of threads
                    _log.error("Cannot take a connection: %s", error)
                    time.sleep(1)

    def _admit(self, connection: socket.socket, host: str) -> None:
        with self._lock:
            if len(self._connections) >= self._max_connections:
                _log.warning("Turned %s away: %d connections are open", host, self._max_connections)
                connection.close()
                return
            thread = threading.Thread(
                target=self._attend, args=(connection, host), name="association", daemon=True
            )
            thread.start()
            self._connections[connection] = thread

    def _attend(self, connection: socket.socket, host: str) -> None:
        caller = host
        try:
            connection.settimeout(self._timeout_s)
            with Incoming(connection, self._ae_title) as association:
                if request := association.await_request():
                    caller = f"{request.calling_ae_title!r} at {host}"
                    self._serve(association, request, caller)
        except Broken as error:
            _log.warning("The association with %s broke off: %s", caller, error)
        except Exception as error:  # its text may quote what the peer sent
            _log.error("The association with %s failed: %s", caller, type(error).__name__)
        finally:
            with self._lock:
                del self._connections[connection]
            connection.close()

    def _serve(self, association: Incoming, request: A_ASSOCIATE, caller: str) -> None:
        if self._allowed_callers and request.calling_ae_title not in self._allowed_callers:
            _log.warning("Rejected %s: it is not among the allowed callers", caller)
            association.acse.send_reject(*_UNKNOWN_CALLER)
            return
        supported = narrow_to_supported(request.presentation_context_definition_list)
        if not supported:
            _log.warning("Refused %s: it asks for neither storage nor verification", caller)
        association.serve(supported, partial(self._store, request, caller))

    def _store(self, titles: A_ASSOCIATE, caller: str, request: StoreRequest) -> StoreResponse:
        try:
            self._keep(titles, request)
        except _Refusal as refusal:
            response = refusal.response
        except OSError as error:
            response = StoreResponse(_OUT_OF_RESOURCES, f"cannot write to disk: {error.strerror}")
        else:
            return StoreResponse(_SUCCESS)
        _log.warning("Refused an object from %s with 0x%04X: %s", caller, *response)
        return response

    def _keep(self, titles: A_ASSOCIATE, request: StoreRequest) -> None:
        if request.context.abstract_syntax == VERIFICATION:
            raise _Refusal("the context is for verification", _SOP_CLASS_NOT_SUPPORTED)
        if not (request.sop_class and request.sop_instance):
            raise _Refusal("the request lacks its SOP Class UID or SOP Instance UID")
        transfer_syntax = request.context.transfer_syntax[0]
        header = encode_file_header(
            sop_class=request.sop_class,
            sop_instance=request.sop_instance,
            transfer_syntax=transfer_syntax,
            own_title=self._ae_title,
            calling_title=titles.calling_ae_title,
            called_title=titles.called_ae_title,
        )
        self._inbox.receive(header, transfer_syntax, self._within_limit(request.data_set))

    def _within_limit(self, chunks: Iterator[memoryview]) -> Iterator[memoryview]:
        size = 0
        for chunk in chunks:
            size += len(chunk)
            if size > self._max_object_bytes:
                raise _Refusal(f"the object is larger than {self._max_object_bytes} bytes")
            yield chunk
        if not size:
            raise _Refusal("the data set is empty")
