"""A table that lists a cohort's images and masks, a row a case."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from dicomnode.read.feature_header import text_of
from dicomnode.read.feature_table import read_feature_table
from dicomnode.read.image_file import is_image_file
from dicomnode.read.table import Spelling
from dicomnode.read.table_columns import Column
from dicomnode.read.table_file import Cell, TableError

_IMAGE, _MASK = "image", "mask"
_LABEL = re.compile(r"([1-9]\d{0,8})([.,]0+)?", re.ASCII)
_OPTIONAL = ("label", "non_contrast", "non_contrast_mask")


@dataclass(frozen=True, slots=True)
class Case:
    """Files to take features from. Without a `mask`, the images include their DICOM outlines.

    `carried` are the other cells of its row, and a `problem` says why it cannot be used.
    """

    images: tuple[Path, ...]
    mask: Path | None = None
    label: int | None = None
    non_contrast: Path | None = None
    non_contrast_mask: Path | None = None
    patient: str = ""
    date: str = ""
    lesion: str = ""
    carried: dict[str, object] = field(default_factory=dict)
    problem: str = ""

    @property
    def paths(self) -> list[Path]:
        """All of its files and folders."""
        return [*self.images, *filter(None, (self.mask, self.non_contrast, self.non_contrast_mask))]


def read_case_list(path: Path, spelling: Spelling) -> list[Case]:
    """Return the cases, or raise `TableError`. Their paths start from the list's folder."""
    table = read_feature_table(path, (_IMAGE, _MASK), spelling)
    headings = {name: name for name in (_IMAGE, _MASK, *_OPTIONAL) if table.has(name)}
    if "label" in headings and not all(map(_LABEL.fullmatch, filter(None, table.texts("label")))):
        del headings["label"]  # no values of a mask, so an outcome
    named = {
        "patient": table.patient_heading,
        "date": table.heading_for(Column.DATE),
        "lesion": table.heading_for(Column.LESION),
    }
    headings |= {name: heading for name, heading in named.items() if heading}
    places = {name: table.place_of(heading) for name, heading in headings.items()}
    others = {
        at: each for at, each in enumerate(table.headings) if each and at not in places.values()
    }
    if len(set(others.values())) < len(others):
        raise TableError("Two columns have the same heading. Remove or rename one.")
    for heading in table.headings:
        if heading:
            table.texts(heading)  # refuses a formula with no result
    cases = []
    for line, cells in table.lines:
        padded = [*cells, *[""] * len(table.headings)]
        known = {name: padded[at] for name, at in places.items()}
        carried = {heading: _carried(padded[at], table.mark) for at, heading in others.items()}
        cases.append(_case(line, known, carried, path.parent))
    return cases


def name_of(image: Path) -> str:
    """Return what stands for the patient where nothing names one.

    >>> name_of(Path("scans/P-07.nii.gz"))
    'scans/P-07'
    """
    return re.sub(r"\.(nii(\.gz)?|nrrd|mha)$", "", image.as_posix(), flags=re.IGNORECASE)


def _case(line: int, cells: dict[str, Cell], carried: dict[str, object], folder: Path) -> Case:
    def text(name: str) -> str:
        return text_of(cells.get(name, ""))

    def path(name: str) -> Path | None:
        # Not as `text`: the spaces within a file's name count.
        written = str(cells[name]).strip().replace("\\", "/") if text(name) else ""
        return folder / Path(written).expanduser() if written else None

    image, mask = path(_IMAGE), path(_MASK)
    label, stand_in = _LABEL.fullmatch(text("label")), name_of(Path(text(_IMAGE)))
    return Case(
        (image,) if image else (),
        mask,
        int(label[1]) if label else None,
        path("non_contrast"),
        path("non_contrast_mask"),
        text("patient") if "patient" in cells or not (mask and is_image_file(mask)) else stand_in,
        text("date"),
        text("lesion"),
        carried,
        "" if image and mask else f"Line {line} lacks an image or a mask.",
    )


def _carried(cell: Cell, mark: str | None) -> object:
    """The table that is written has decimal points, and a negative number is no formula."""
    text = text_of(cell)
    if re.fullmatch(r"-?\d+,\d+", text) and mark == ",":
        text = text.replace(",", ".")
    return float(text) if re.fullmatch(r"-\d+(\.\d+)?", text, re.ASCII) else text
