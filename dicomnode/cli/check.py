"""`dicomnode check`: whether a node with these settings could do its work."""

from typing import Annotated

import typer

from dicomnode.cli.options import ConfigOption, DatabaseOption, DataOption
from dicomnode.cli.output import NOT_EVALUATED, JsonOption, print_json, printable


def check(
    config: ConfigOption = None,
    data: DataOption = None,
    database: DatabaseOption = None,
    send_to: Annotated[
        list[str] | None, typer.Option(metavar="AE@HOST:PORT", help="As for serve.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check the settings, disk, database and certificates, and send each peer an echo."""
    from dataclasses import asdict

    from dicomnode.node.checks import Check, Grade, run_checks
    from dicomnode.node.settings import SettingsError, load_settings

    try:
        checks = run_checks(load_settings(config, data=data, database=database, send_to=send_to))
    except SettingsError as error:
        checks = iter([Check("settings", Grade.FAILED, str(error))])
    done = []
    for each in checks:
        done.append(each)
        if not as_json:
            typer.echo(f"{each.grade:<8}{printable(f'{each.name}: {each.detail}')}")
    passed = all(each.grade is not Grade.FAILED for each in done)
    if as_json:
        print_json({"passed": passed, "checks": [asdict(each) for each in done]})
    if not passed:
        raise typer.Exit(NOT_EVALUATED)
