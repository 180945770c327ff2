"""`dicomnode status`: what a node holds, and what needs a person."""

import typer

from dicomnode.cli.options import ConfigOption, DataOption, settings_from
from dicomnode.cli.output import JsonOption, fail, print_json
from dicomnode.cli.terminal import print_table


def status(
    config: ConfigOption = None, data: DataOption = None, as_json: JsonOption = False
) -> None:
    """Show what is held, failed or undelivered in a node's data folder."""
    from dataclasses import asdict

    from dicomnode.archive.archive import DATABASE_NAME
    from dicomnode.archive.database import Database, DatabaseError
    from dicomnode.archive.overview import overview

    folder = settings_from(config, data=data).data
    if not (folder / DATABASE_NAME).exists():
        fail(f"{folder} is not a node's data folder. Name one with --data.")
    try:
        state = overview(Database(folder / DATABASE_NAME))
    except DatabaseError as error:
        fail(str(error))
    if as_json:
        print_json(asdict(state))
        return
    typer.echo(
        f"{state.objects} objects, {state.patients} patients, {state.results} results "
        f"({state.undelivered} undelivered), {state.jobs} jobs to do."
    )
    if state.concerns:
        print_table(
            ["State", "What", "Why"], ((c.state, c.subject, c.reason) for c in state.concerns)
        )
