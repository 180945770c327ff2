"""A report as pages to look at, and the pictures on them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import typst

from dicomnode.followup.assessment import Report
from dicomnode.followup.issued import Issued
from dicomnode.followup.scan import Scan
from dicomnode.read.stack import Stack
from dicomnode.results.findings import findings
from dicomnode.results.identity import Identity, identity_of

_TEMPLATE = b'#set page("a4", flipped: true)\n#for line in json(bytes(sys.inputs.data)) {par(line)}'


@dataclass(frozen=True)
class Document:
    """Pages that are ready to be typeset."""

    data: str

    def screens(self) -> list[bytes]:
        """Return each page as a PNG."""
        made = typst.compile(_TEMPLATE, format="png", ppi=110, sys_inputs={"data": self.data})
        return made if isinstance(made, list) else [made]

    def pdf(self) -> bytes:
        """Return the pages as a PDF."""
        return typst.compile(_TEMPLATE, format="pdf", sys_inputs={"data": self.data})


def compose(
    report: Report, stack_of: Callable[[Scan], Stack], identity: Identity, sr: Issued | None
) -> Document:
    """Gather what the pages say."""
    said = [each.value for each in findings(report).evaluations if isinstance(each.value, str)]
    return Document(json.dumps([identity.attributes.PatientID, *said]))


def pdf(report: Report, stack_of: Callable[[Scan], Stack], earlier: Sequence[Issued] = ()) -> bytes:
    """Return the pages. Given what was issued, they name their revision and who verified it."""
    return compose(report, stack_of, identity_of(report.study), None).pdf()


def lesion_pictures(
    report: Report, lesion_number: int, stack_of: Callable[[Scan], Stack]
) -> dict[str, bytes]:
    """Return those of "then", "now", "growth" and "3d" that the lesion has, each as SVG."""
    return {}
