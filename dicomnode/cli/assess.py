"""`dicomnode assess`: follow the lesions in files and folders, as the node would."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicomnode.cli.options import PathsArgument, ProfileOption
from dicomnode.cli.output import WRONG_USAGE, JsonOption, fail, print_json, printable
from dicomnode.cli.problems import Problem, end_with, problems_in
from dicomnode.cli.terminal import progress

if TYPE_CHECKING:
    from dicomnode.followup.folders import Assessed


def assess(
    paths: PathsArgument,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", file_okay=False, help="Write the SR and SEG here."),
    ] = None,
    profile: ProfileOption = None,
    local_issuer: Annotated[
        str, typer.Option(metavar="NAME", help="The issuer of Patient IDs that name none.")
    ] = "",
    as_json: JsonOption = False,
) -> None:
    """Follow each patient's lesions across visits, and judge the change.

    Give the images and their SEG or RTSTRUCT for every visit, in any order.
    """
    from dicomnode.core.profile import DEFAULT_PROFILE, PROFILES

    chosen = PROFILES.get(profile or DEFAULT_PROFILE.name)
    if chosen is None:
        fail(f"{profile!r} is not a profile; choose from {', '.join(PROFILES)}.", WRONG_USAGE)
    from dicomnode.followup.folders import assess_paths
    from dicomnode.results.document import assessments_document

    assessed = assess_paths(paths, chosen, local_issuer, progress)
    assessments = assessed.assessments
    written, unwritten = _write(out, assessed) if out else ([], [])
    problems: list[Problem] = [
        {"patient_id": each.patient.id, "file": str(failure.path), "reason": failure.reason}
        for each in assessments
        for failure in each.failures
    ]
    problems += [*problems_in(assessed.contents), *unwritten]
    if as_json:
        print_json({**assessments_document(assessments), "failed": problems, "written": written})
    else:
        from dicomnode.cli.visits import show_assessments

        show_assessments(assessments)
        if written:
            typer.echo(f"Wrote {len(written)} file(s) to {printable(str(out))}.")
    held: list[Problem] = [
        {"reason": f"Patient {each.patient.id!r} is held for a person. {each.held}"}
        for each in assessments
        if each.held
    ]
    end_with([*held, *problems])


def _write(out: Path, assessed: "Assessed") -> tuple[list[str], list[Problem]]:
    from dicomnode.results.folder import write_results

    written, problems = list[str](), list[Problem]()
    for made in write_results(out, progress(assessed.assessments, "Writing"), assessed.stack_of):
        if isinstance(made, Path):
            written.append(str(made))
        else:
            problems.append({"file": str(made.path), "reason": made.reason})
    return written, problems
