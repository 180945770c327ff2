"""The node's settings: options first, then DICOMNODE_* variables, then the TOML file."""

import ipaddress
import os
import socket
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource

from dicomnode.archive.database import check_url
from dicomnode.core.profile import DEFAULT_PROFILE, Profile
from dicomnode.network.peer import Peer, check_ae_title
from dicomnode.read.profiles import ConfigError, choose_profile, read_config


class SettingsError(Exception):
    """The settings are wrong. The message says which, and why."""


def _listed(found: object) -> object:
    if isinstance(found, str):
        return [part.strip() for part in found.split(",") if part.strip()]
    return found


def _peer(found: object) -> object:
    return found if isinstance(found, Peer) else Peer.parse(str(found))


AeTitle = Annotated[str, AfterValidator(check_ae_title)]
Seconds = Annotated[float, Field(ge=0, le=7 * 86_400)]


class Settings(BaseSettings, env_prefix="DICOMNODE_", extra="forbid"):
    """See docs/configuration.md."""

    data: Annotated[Path, AfterValidator(Path.expanduser)] = Path("dicomnode-data")
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 11112
    ae_title: AeTitle = "DICOMNODE"
    allowed_callers: Annotated[tuple[AeTitle, ...], NoDecode, BeforeValidator(_listed)] = ()
    send_to: Annotated[
        tuple[Annotated[Peer, BeforeValidator(_peer)], ...], NoDecode, BeforeValidator(_listed)
    ] = ()
    settle: Seconds = 30.0
    profile: str = DEFAULT_PROFILE.name
    profiles: Annotated[dict[str, Any], NoDecode] = {}
    local_issuer: str = ""
    database: Annotated[str, AfterValidator(check_url)] | None = None
    roles: Annotated[
        frozenset[Literal["listener", "worker"]],
        NoDecode,
        BeforeValidator(_listed),
        Field(min_length=1),
    ] = frozenset({"listener", "worker"})
    name: str = ""
    dead_after: Annotated[Seconds, Field(ge=1)] = 15.0
    pictures: bool = True
    console_host: str = "127.0.0.1"
    console_port: Annotated[int, Field(ge=0, le=65_535)] | None = None
    console_names: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_listed)] = ()
    console_certificate: Path | None = None
    console_key: Path | None = None
    workers: Annotated[int, Field(ge=1, le=256)] = min(os.cpu_count() or 1, 4)
    worker_seconds: Annotated[Seconds, Field(gt=0)] = 600.0
    worker_memory_mb: Annotated[int, Field(ge=512)] = 4096
    _chosen_profile: Profile = PrivateAttr()

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if not self.allowed_callers and not is_loopback(self.host):
            raise ValueError(f"host {self.host!r} is open to the network, so set allowed_callers")
        return self

    @model_validator(mode="after")
    def _choose_profile(self) -> Self:
        self._chosen_profile = choose_profile(self.profile, self.profiles)
        return self

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if len(self.roles) == 1 and not self.database:
            raise ValueError("a listener and a worker can run apart only on a PostgreSQL database")
        return self

    @property
    def node_name(self) -> str:
        """What tells this node from others on its database, and stays the same over restarts."""
        return self.name or f"{socket.gethostname()}:{self.port}"

    @property
    def chosen_profile(self) -> Profile:
        """The profile that `profile` names, as it was when the settings were read."""
        return self._chosen_profile

    @property
    def destinations(self) -> dict[str, Peer]:
        """The peers that results go to, by the names under which deliveries are recorded."""
        return {str(peer): peer for peer in self.send_to}


def is_loopback(host: str) -> bool:
    """Tell whether only this machine can reach an address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """Return the settings. An option that is None was not given."""
    in_file = _read(config) if config else {}

    class Layered(Settings):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
        ) -> tuple[Any, ...]:
            return sources["init_settings"], sources["env_settings"], lambda: in_file

    try:
        layered = Layered(**{name: found for name, found in options.items() if found is not None})
    except ValidationError as error:
        raise SettingsError("; ".join(map(_explain, error.errors()))) from None
    settings = Settings.model_construct(**dict(layered))
    settings._chosen_profile = layered.chosen_profile
    return settings


def _read(config: Path) -> dict[str, Any]:
    try:
        found = read_config(config)
    except ConfigError as error:
        raise SettingsError(str(error)) from None
    if isinstance(found.get("data"), str):
        found["data"] = config.parent / Path(found["data"]).expanduser()
    return found


def _explain(error: Any) -> str:
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return f"{name!r} is not a setting; the settings are {', '.join(Settings.model_fields)}"
    message = error["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name else str(message)
