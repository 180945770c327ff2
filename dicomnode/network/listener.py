"""Answer C-ECHO, and answer C-STORE with Success once the object is on disk."""

import logging
import socket
from collections.abc import Collection, Mapping
from functools import partial
from types import MappingProxyType

from pynetdicom.pdu_primitives import A_ASSOCIATE

from dicomnode.network.association import (
    SUCCESS,
    TIMEOUT_S,
    Broken,
    Incoming,
    Message,
    StoreRequest,
    StoreResponse,
)
from dicomnode.network.contexts import VERIFICATION, is_storage, narrow_to_supported
from dicomnode.network.intake import MAX_OBJECT_BYTES, Inbox, Intake
from dicomnode.network.normalized import Service, attend
from dicomnode.network.peer import check_ae_title
from dicomnode.network.server import MAX_CONNECTIONS, Server
from dicomnode.network.tls import Tls

_SOP_CLASS_NOT_SUPPORTED = 0x0122  # PS3.7 annex C
# PS3.8 9.3.4: permanent, by the service user, calling AE title not recognized
_UNKNOWN_CALLER = (1, 1, 3)

_log = logging.getLogger(__name__)


class Listener(Server):
    """A storage and verification SCP, which also offers `services`, by their SOP classes."""

    def __init__(
        self,
        inbox: Inbox,
        *,
        host: str,
        port: int,
        ae_title: str,
        allowed_callers: Collection[str] = (),
        tls: Tls | None = None,
        services: Mapping[str, Service] = MappingProxyType({}),
        timeout_s: float = TIMEOUT_S,
        max_object_bytes: int = MAX_OBJECT_BYTES,
        max_connections: int = MAX_CONNECTIONS,
    ) -> None:
        context = tls.server_context() if tls else None
        super().__init__(host, port, context, timeout_s, max_connections)
        self._ae_title = check_ae_title(ae_title)
        self._intake = Intake(inbox, self._ae_title, max_object_bytes)
        self._allowed_callers = frozenset(map(check_ae_title, allowed_callers))
        self._services = services

    def _converse(self, connection: socket.socket, host: str) -> None:
        caller = host
        try:
            with Incoming(connection, self._ae_title) as association:
                if request := association.await_request():
                    caller = f"{request.calling_ae_title!r} at {host}"
                    self._serve(association, request, caller)
        except Broken as error:
            _log.warning("The association with %s broke off: %s", caller, error)

    def _serve(self, association: Incoming, request: A_ASSOCIATE, caller: str) -> None:
        if self._allowed_callers and request.calling_ae_title not in self._allowed_callers:
            _log.warning("Rejected %s: it is not among the allowed callers", caller)
            association.acse.send_reject(*_UNKNOWN_CALLER)
            return
        proposed = request.presentation_context_definition_list
        supported = narrow_to_supported(proposed, self._services)
        if not supported:
            _log.warning("Refused %s: it asks for no service that the node offers", caller)

        def other(message: Message) -> None:
            service = self._services.get(message.context.abstract_syntax or "")
            attend(association, message, service, request.calling_ae_title)

        association.serve(supported, partial(self._store, request, caller), other)

    def _store(self, titles: A_ASSOCIATE, caller: str, request: StoreRequest) -> StoreResponse:
        sop_class = request.context.abstract_syntax or VERIFICATION
        if is_storage(sop_class):
            response = self._intake.take(
                request.data_set,
                sop_class=request.sop_class,
                sop_instance=request.sop_instance,
                transfer_syntax=request.context.transfer_syntax[0],
                calling_title=titles.calling_ae_title,
                called_title=titles.called_ae_title,
            )
        else:
            response = StoreResponse(_SOP_CLASS_NOT_SUPPORTED, "the context is not for storage")
        if response.status != SUCCESS:
            _log.warning("Refused an object from %s with 0x%04X: %s", caller, *response)
        return response
