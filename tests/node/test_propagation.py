"""A real LIDC scan is followed by one that nobody outlines, through the node into Orthanc."""

import numpy as np
import pytest

from sr_templates import codes
from tests import synthetic, validators
from tests.nodes import Node, as_json, current_reports, statements
from tests.peers import dicom_files, storescu
from tests.regrown import Lidc


def test_nodules_are_carried_over_until_someone_outlines_them(tmp_path, orthanc, data):
    scan = Lidc(data, "LIDC-IDRI-0003")
    later = scan.follow_up(7, {"n1": 0.7, "n2": 0, "n3": 2})
    visit = later.images[0].PatientID, later.images[0].StudyDate
    baseline = dicom_files([scan.folder, synthetic.write(tmp_path / "baseline", scan.seg())])
    follow_up = dicom_files([synthetic.write(tmp_path / "later", later)])
    options = "--send-to", orthanc.address, "--propagate-after", 1
    with Node(tmp_path / "node", *options, settle=0.2) as node:
        for files in (baseline, follow_up):
            storescu(node.port, files)
            node.wait_until_idle()
        report = current_reports(orthanc.instances("SR"))[visit]
        said = statements(report)
        for name, factor in (("n1", 0.7), ("n3", 2)):
            ratio = 1 + said[name][codes.FROM_BASELINE.percent] / 100
            assert ratio == pytest.approx(factor, rel=0.1)
        assert codes.VOLUME not in said["n2"]
        assert "New lesions were not looked for" in said[None][codes.CONCLUSION]
        (seg,) = (each for each in orthanc.instances("SEG") if each.StudyDate == visit[1])
        assert {each.SegmentAlgorithmType for each in seg.SegmentSequence} == {"AUTOMATIC"}
        for each in (report, seg):
            each.save_as(tmp_path / "later" / f"{each.Modality}.dcm")
            assert validators.dciodvfy_errors(tmp_path / "later" / f"{each.Modality}.dcm") == []

        # `assess` says the same, and does not take the node's SEG for one that was received.
        folders = scan.folder, tmp_path / "baseline", tmp_path / "later"
        assessed = as_json("assess", *folders)["patients"][0]["visits"][1]
        assert "propagated" in {note["code"] for note in assessed["notes"]}
        (n3,) = (each for each in assessed["lesions"] if each["name"] == "n3")
        assert n3["volume_mm3"] == pytest.approx(said["n3"][codes.VOLUME], abs=0.01)

        mask = synthetic.sphere(later.grid, 9, np.array(n3["centroid_mm"]))
        drawn = synthetic.seg(later, [synthetic.Segment(mask, "Drawn")])
        storescu(node.port, dicom_files([synthetic.write(tmp_path / "drawn", drawn)]))
        node.wait_until_idle()
    said = statements(current_reports(orthanc.instances("SR"))[visit])
    voxel_mm3 = later.grid.spacing.prod() * later.grid.step
    assert said["n3"][codes.VOLUME] == pytest.approx(mask.sum() * voxel_mm3, rel=1e-3)
    assert codes.VOLUME not in said["n1"]
    assert "not looked for" not in said[None][codes.CONCLUSION]
    assert "Traceback" not in node.log
