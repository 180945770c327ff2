"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dicomnode.cli.output import WRONG_USAGE, fail

if TYPE_CHECKING:
    from dicomnode.node.settings import Settings

PathsArgument = Annotated[
    list[Path], typer.Argument(metavar="PATH...", exists=True, help="DICOM files and folders.")
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A TOML file of settings.")
]
DataOption = Annotated[
    Path | None,
    typer.Option("--data", metavar="DIR", help="The data folder.  [default: dicomnode-data]"),
]
ProfileOption = Annotated[
    str | None,
    typer.Option("--profile", metavar="NAME", help="How to judge.  [default: solid-tumour]"),
]


def settings_from(config: Path | None, **options: Any) -> "Settings":
    """Return the settings, or end the command with what is wrong in them."""
    from dicomnode.node.settings import SettingsError, load_settings

    try:
        return load_settings(config, **options)
    except SettingsError as error:
        fail(str(error), WRONG_USAGE)
