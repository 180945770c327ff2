"""A scanner that asks for storage commitment and announces its steps, in plain pynetdicom.

DCMTK has no program for either, and Orthanc knows no MPPS and reports only on a new association.
"""

import queue
from contextlib import contextmanager

from pydicom import Dataset
from pynetdicom import AE, evt
from pynetdicom.sop_class import ModalityPerformedProcedureStep as STEP
from pynetdicom.sop_class import StorageCommitmentPushModel as COMMITMENT
from pynetdicom.sop_class import StorageCommitmentPushModelInstance as WELL_KNOWN

from tests.peers import LOOPBACK


def data_set(**values):
    made = Dataset()
    made.update(values)
    return made


def referring(objects):
    return [data_set(ReferencedSOPClassUID=c, ReferencedSOPInstanceUID=i) for c, i in objects]


@contextmanager
def _calling(port, sop_class, **options):
    scanner = AE("SCANNER")
    scanner.add_requested_context(sop_class)
    association = scanner.associate(LOOPBACK, port, ae_title="DICOMNODE", **options)
    try:
        yield association
    finally:
        association.release()


def commit(port, objects):
    """Return each instance's Failure Reason, or 0, from the report on the same association."""
    reports = queue.Queue()

    def take(event):
        reports.put((event.event_type, event.event_information))
        return 0, None

    request = data_set(TransactionUID="2.25.9", ReferencedSOPSequence=referring(objects))
    with _calling(port, COMMITMENT, evt_handlers=[(evt.EVT_N_EVENT_REPORT, take)]) as association:
        status, _ = association.send_n_action(request, 1, COMMITMENT, WELL_KNOWN)
        if status.Status:
            return status.Status
        event, report = reports.get(timeout=60)
    failed = report.get("FailedSOPSequence", [])
    assert (report.TransactionUID, event) == ("2.25.9", 2 if failed else 1)
    items = [*report.get("ReferencedSOPSequence", []), *failed]
    return {item.ReferencedSOPInstanceUID: item.get("FailureReason", 0) for item in items}


def begin_step(port, uid, study_uid, status="IN PROGRESS"):
    step = data_set(
        PatientName="Private^Person",
        PerformedProcedureStepStatus=status,
        ScheduledStepAttributesSequence=[data_set(StudyInstanceUID=study_uid)],
        PerformedSeriesSequence=[],
    )
    with _calling(port, STEP) as association:
        return association.send_n_create(step, STEP, uid)[0].Status


def set_step(port, uid, status=None, objects=None):
    step = data_set(PerformedProcedureStepStatus=status) if status else Dataset()
    if objects is not None:
        step.PerformedSeriesSequence = [data_set(ReferencedImageSequence=referring(objects))]
    with _calling(port, STEP) as association:
        return association.send_n_set(step, STEP, uid)[0].Status
