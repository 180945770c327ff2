"""Images in other formats than DICOM."""

import pytest

from dicomnode.read.errors import UnreadableError
from dicomnode.read.image_file import read_image_file

NRRD = """NRRD0004
type: uchar
dimension: 3
space: left-posterior-superior
sizes: 2 2 2
space directions: (2,0,0) (0,2,0) (0,0,2)
space units: "{0}" "{0}" "{0}"
encoding: raw

12345678"""


def test_a_nrrd_file_in_other_units_is_not_taken_for_millimetres(tmp_path):
    path = tmp_path / "scan.nrrd"
    path.write_text(NRRD.format("mm"))
    assert read_image_file(path).GetSpacing() == (2, 2, 2)
    path.write_text(NRRD.format("cm"))
    with pytest.raises(UnreadableError, match="not millimetres"):
        read_image_file(path)
