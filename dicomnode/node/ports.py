"""The ports on which objects come in, and the services behind them."""

from collections.abc import Callable
from functools import partial

from dicomnode.archive.archive import Archive
from dicomnode.network.commitment import serve_commitment
from dicomnode.network.contexts import COMMITMENT, MPPS
from dicomnode.network.listener import Listener
from dicomnode.network.mpps import serve_step
from dicomnode.network.normalized import Answer, Request
from dicomnode.network.server import Server
from dicomnode.network.web_listener import WebListener
from dicomnode.node.custody import take_inquiry
from dicomnode.node.delivery import take_report
from dicomnode.node.settings import Settings


def servers(settings: Settings, archive: Archive, wake: Callable[[], None]) -> dict[str, Server]:
    """Return the servers that the settings ask for, not yet started, by what they speak."""

    def commitment(request: Request) -> Answer:
        on_request = partial(take_inquiry, archive, settings)
        answer = serve_commitment(on_request, partial(take_report, archive), request)
        wake()
        return answer

    listener = partial(
        Listener,
        archive.files,
        host=settings.host,
        ae_title=settings.ae_title,
        allowed_callers=settings.allowed_callers,
        services={COMMITMENT: commitment, MPPS: partial(serve_step, archive.steps)},
    )
    tls, found = settings.tls.files, dict[str, Server]()
    if not settings.tls_only:
        found["DICOM"] = listener(port=settings.port)
    if settings.tls_port is not None:
        found["DICOM TLS"] = listener(port=settings.tls_port, tls=tls)
    if settings.stow_port is not None:
        found[f"STOW-RS over {'HTTPS' if tls.certificate else 'HTTP'}"] = WebListener(
            archive.files,
            host=settings.host,
            port=settings.stow_port,
            ae_title=settings.ae_title,
            tls=tls if tls.certificate else None,
            token=settings.stow_token.get_secret_value() if settings.stow_token else None,
        )
    return found
