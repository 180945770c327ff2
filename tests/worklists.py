"""DCMTK's worklist server on loopback, and entries for it."""

import datetime
import subprocess
from contextlib import contextmanager
from pathlib import Path

from pydicom import Dataset

from tests.peers import LOOPBACK, free_port, is_listening, peer_environment, tool, wait_until
from tests.synthetic import new_uid


def entry(modality="CT", date=None, code="CTCHEST", **attributes):
    """Return an entry of the synthetic patient, for today unless told otherwise."""
    step, procedure, made = Dataset(), Dataset(), Dataset()
    step.Modality, step.ScheduledStationAETitle = modality, "CT1"
    step.ScheduledProcedureStepStartDate = date or f"{datetime.date.today():%Y%m%d}"
    step.ScheduledProcedureStepStartTime = "090000"
    step.ScheduledProcedureStepID, step.ScheduledProcedureStepDescription = "S1", "Scan"
    procedure.CodeValue, procedure.CodingSchemeDesignator = code, "99SITE"
    procedure.CodeMeaning = "CT of the chest"
    made.update(
        {
            "SpecificCharacterSet": "ISO_IR 192",
            "PatientID": "P1",
            "PatientName": "Test^Patient",
            "PatientBirthDate": "19600101",
            "PatientSex": "F",
            "StudyInstanceUID": new_uid(),
            "AccessionNumber": "ORDER7",
            "ReferringPhysicianName": "Müller^Łucja",
            "RequestedProcedureID": "RP7",
            "RequestedProcedureDescription": "Contrôle",
            "RequestedProcedureCodeSequence": [procedure],
            "ScheduledProcedureStepSequence": [step],
        }
        | attributes
    )
    return made


@contextmanager
def worklist_server(folder, *entries, options=("--keep-char-set",)):
    """Serve data sets and .wl files, and yield the server's address."""
    listed = Path(folder, "RIS")
    listed.mkdir(parents=True)
    (listed / "lockfile").touch()
    for number, each in enumerate(entries):
        if isinstance(each, Dataset):
            each.save_as(listed / f"{number}.wl", implicit_vr=False, little_endian=True)
        else:
            (listed / f"{number}.wl").write_bytes(each.read_bytes())
    port = free_port()
    command = [tool("wlmscpfs"), "--single-process", "--disable-file-reject", *options]
    with subprocess.Popen(
        [*command, "--data-files-path", str(folder), str(port)],
        env=peer_environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            wait_until(lambda: is_listening(port), what="wlmscpfs to start")
            yield f"RIS@{LOOPBACK}:{port}"
        finally:
            server.kill()
