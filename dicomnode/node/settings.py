"""The node's settings: options first, then DICOMNODE_* variables, then the TOML file."""

import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource

from dicomnode.core.profile import DEFAULT_PROFILE, PROFILES
from dicomnode.network.peer import Peer, check_ae_title


class SettingsError(Exception):
    """The settings are wrong. The message says which, and why."""


def _listed(found: object) -> object:
    if isinstance(found, str):
        return [part.strip() for part in found.split(",") if part.strip()]
    return found


def _peer(found: object) -> object:
    return found if isinstance(found, Peer) else Peer.parse(str(found))


def _known_profile(name: str) -> str:
    if name not in PROFILES:
        raise ValueError(f"{name!r} is not a profile; choose from {', '.join(PROFILES)}")
    return name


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
    profile: Annotated[str, AfterValidator(_known_profile)] = DEFAULT_PROFILE.name
    local_issuer: str = ""
    workers: Annotated[int, Field(ge=1, le=256)] = min(os.cpu_count() or 1, 4)
    worker_seconds: Annotated[Seconds, Field(gt=0)] = 600.0
    worker_memory_mb: Annotated[int, Field(ge=512)] = 4096

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if not self.allowed_callers and not _is_loopback(self.host):
            raise ValueError(f"host {self.host!r} is open to the network, so set allowed_callers")
        return self

    @property
    def destinations(self) -> dict[str, Peer]:
        """The peers that results go to, by the names under which deliveries are recorded."""
        return {str(peer): peer for peer in self.send_to}


def _is_loopback(host: str) -> bool:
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
    return Settings.model_construct(**dict(layered))


def _read(config: Path) -> dict[str, Any]:
    try:
        found = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{config} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"{config} is not UTF-8; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{config} is not valid TOML: {error}") from None
    if isinstance(found.get("data"), str):
        found["data"] = config.parent / Path(found["data"]).expanduser()
    return found


def _explain(error: Any) -> str:
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return f"{name!r} is not a setting; the settings are {', '.join(Settings.model_fields)}"
    message = error["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name else str(message)
