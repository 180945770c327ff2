import pytest

from tests.results.cases import axial, stack_on, write_study_file


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """Twelve axial slices whose voxels hold 1 mm³."""
    return stack_on(axial(), write_study_file(tmp_path_factory.mktemp("study") / "image.dcm"))
