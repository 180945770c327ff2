"""The peers that other tests rely on do what those tests assume."""

import subprocess

import pydicom
import pytest

from tests.peers import Orthanc, free_port, storescu, tool


def test_storescu_is_dcmtks_and_not_pynetdicoms():
    version = subprocess.run([tool("storescu"), "--version"], capture_output=True, text=True)
    assert "dcmtk" in version.stdout


def test_a_failed_transfer_raises(data):
    with pytest.raises(RuntimeError, match="storescu exited"):
        storescu(free_port(), data / "awkward" / "ct-localiser-of-phantom-study.dcm")


@pytest.mark.parametrize(
    "encoding", ["JPEGLSLossless", "RLELossless", "JPEG2000LosslessOnly", "LittleEndianExplicit"]
)
def test_a_file_arrives_in_its_own_encoding(data, orthanc, encoding):
    path = data / "awkward" / "transfer-syntaxes" / f"{encoding}.dcm"
    storescu(orthanc.dicom_port, path)
    (held,) = orthanc.instances()
    assert held.file_meta.TransferSyntaxUID == pydicom.dcmread(path).file_meta.TransferSyntaxUID


def test_orthanc_keeps_its_instances_through_an_outage_and_forwards_them(data, orthanc, tmp_path):
    storescu(orthanc.dicom_port, data / "awkward" / "ct-gantry-tilt-phantom")
    orthanc.stop()
    orthanc.start()
    assert (orthanc.count(), orthanc.count("CT"), orthanc.count("SR")) == (8, 8, 0)

    chosen = orthanc.instances()[:3]
    with Orthanc(tmp_path) as other:
        orthanc.send(other.dicom_port, chosen)
        arrived = other.instances()
    assert {each.SOPInstanceUID for each in arrived} == {each.SOPInstanceUID for each in chosen}
