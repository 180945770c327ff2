"""The routing script, in a real Orthanc."""

from pathlib import Path

import pydicom

from tests.followup.cases import ball, scan
from tests.marks import mark_presentation, mark_sr, point
from tests.nodes import Node
from tests.peers import LOOPBACK, Orthanc, storescu, wait_until
from tests.synthetic import seg, write

SCRIPT = Path(__file__).parents[2] / "deploy/route-to-dicomnode.lua"


def test_scans_and_outlines_reach_a_node_that_was_away_and_results_do_not(tmp_path):
    node, ct = Node(tmp_path / "node", "--propagate-after", 0), scan(0)
    wanted = [ct, seg(ct, [ball("A", 6)]), scan(1, modality="MR"), scan(1, modality="PT")]
    wanted += (mark(ct, [point((11, 24, 16))]) for mark in (mark_sr, mark_presentation))
    structures, other, last = (scan(2).images[0] for _ in range(3))
    structures.Modality, structures.PatientID, other.Modality = "RTSTRUCT", "P2", "US"
    settings = {"LuaScripts": [str(SCRIPT)], "StableAge": 1}
    modalities = {"dicomnode": ["DICOMNODE", LOOPBACK, node.port]}
    with Orthanc(tmp_path / "orthanc", DicomModalities=modalities, **settings) as orthanc:

        def store(name, *objects):
            storescu(orthanc.dicom_port, write(tmp_path / name, *objects), "ORTHANC")

        def received():
            return {pydicom.dcmread(p).SOPInstanceUID for p in node.data.glob("objects/*/*.dcm")}

        store("early", wanted, other)
        log = orthanc.folder / "orthanc.log"
        wait_until(lambda: "DICOMNODE" in log.read_text(), what="Orthanc to try in vain")
        node.options += ["--send-to", orthanc.address]
        with node:
            store("late", structures)
            wait_until(lambda: orthanc.count("SEG") == 2, 60, "the node's own SEG")
            store("last", last)
            wait_until(lambda: last.SOPInstanceUID in received(), what="the last image")
            node.wait_until_idle()
    sent = {pydicom.dcmread(path).SOPInstanceUID for path in tmp_path.glob("[el]*/*.dcm")}
    assert received() == sent - {other.SOPInstanceUID}
