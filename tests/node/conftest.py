import pytest

from tests.nodes import Node
from tests.peers import dicom_files
from tests.postgres import Postgres


@pytest.fixture
def node(tmp_path, orthanc):
    """A node that sends its results to `orthanc`."""
    with Node(tmp_path / "node", "--send-to", orthanc.address) as running:
        yield running
    assert "Traceback" not in running.log


@pytest.fixture
def brains(data):
    """The files of two real patients with two visits each."""
    return dicom_files([data / "brain-tumour-pairs"])


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server
