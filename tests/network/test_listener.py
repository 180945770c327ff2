"""The listener with peers that behave."""

import json
import subprocess
import threading

import pydicom
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.filereader import read_file_meta_info

from dicomnode.archive.files import FileStore
from tests.network.objects import data_set_bytes, files_under, write_object
from tests.network.scripted import COMMAND, DATA, LAST, Caller, fragment, pdu, store_command
from tests.peers import LOOPBACK, is_listening, peer_environment, storescu, tool

EXPLICIT, IMPLICIT = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
LABEL_MAP = "1.2.840.10008.5.1.4.1.1.66.7"


def dcmtk(program, port, *options, files=()):
    command = [tool(program), *options, LOOPBACK, str(port), *files]
    return subprocess.run(command, env=peer_environment(), capture_output=True, text=True)


def by_syntax(files):
    return {read_file_meta_info(file).TransferSyntaxUID: file for file in files}


def test_echo_is_answered_whatever_title_is_called(listen):
    answer = dcmtk("echoscu", listen().port, "-v", "--call", "ELSEWHERE")
    assert "Received Echo Response (Success)" in answer.stdout + answer.stderr


def test_dcmtk_stores_every_transfer_syntax_as_it_is(listen, root, every_syntax):
    storescu(listen().port, every_syntax)
    received = by_syntax(files_under(root))
    assert received.keys() == by_syntax(every_syntax).keys()
    for syntax, file in by_syntax(every_syntax).items():
        assert pydicom.dcmread(received[syntax]).PixelData == pydicom.dcmread(file).PixelData


def test_orthanc_stores_every_transfer_syntax_as_it_is(listen, root, every_syntax, orthanc):
    port = listen().port
    for file in every_syntax:
        storescu(orthanc.dicom_port, file, orthanc.ae_title)
        (held,) = orthanc.instances()
        orthanc.send(port)
        (arrival,) = files_under(root)
        received = pydicom.dcmread(arrival)
        assert received.PixelData == held.PixelData
        if held.file_meta.TransferSyntaxUID.is_compressed:
            assert received.file_meta.TransferSyntaxUID == held.file_meta.TransferSyntaxUID
        arrival.unlink()
        (key,) = json.loads(orthanc.request("GET", "/instances"))
        orthanc.request("DELETE", f"/instances/{key}")


def test_the_file_meta_names_the_object_and_both_ends(listen, root, tmp_path):
    file = write_object(tmp_path)
    assert not dcmtk(
        "storescu", listen().port, "-aet", "CT1", "-aec", "LUNG", files=[file]
    ).returncode
    (arrival,) = files_under(root)
    meta = read_file_meta_info(arrival)
    assert (meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID) == (uid.CTImageStorage, EXPLICIT)
    assert meta.MediaStorageSOPInstanceUID == file.stem
    assert meta.SourceApplicationEntityTitle == "DICOMNODE"
    assert meta.SendingApplicationEntityTitle == "CT1"
    assert meta.ReceivingApplicationEntityTitle == "LUNG"
    assert data_set_bytes(arrival) == data_set_bytes(file)
    dump = subprocess.run([tool("dcmdump"), "+fo", arrival], capture_output=True)
    assert (dump.returncode, dump.stderr) == (0, b"")


def test_a_repeat_from_another_caller_is_the_same_file(listen, root, tmp_path):
    port, file = listen().port, write_object(tmp_path)
    for caller in ("CT1", "PACS"):
        storescu(port, file, options=["--aetitle", caller])
    assert len(files_under(root)) == 1


def test_new_retired_and_private_classes_are_stored(listen, root, tmp_path):
    classes = {LABEL_MAP, "1.2.840.10008.5.1.4.1.1.6", "1.3.12.2.1107.5.9.1"}
    storescu(listen().port, [write_object(tmp_path, sop_class) for sop_class in classes])
    assert {pydicom.dcmread(file).SOPClassUID for file in files_under(root)} == classes


def test_other_services_are_not_accepted(listen):
    find, commitment = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.1.20.1"
    with Caller(listen().port) as caller:
        proposed = [(sop_class, [IMPLICIT]) for sop_class in (find, commitment, LABEL_MAP)]
        assert caller.associate(proposed) == [None, None, IMPLICIT]


def test_a_context_without_a_syntax_does_not_stop_the_others(listen):
    with Caller(listen().port) as caller:
        assert caller.associate([(LABEL_MAP, [IMPLICIT]), (LABEL_MAP, [])]) == [IMPLICIT]


def test_each_context_gets_the_senders_first_lossless_syntax(listen):
    cases = [
        ([IMPLICIT, EXPLICIT], EXPLICIT),
        ([IMPLICIT, uid.ExplicitVRBigEndian, EXPLICIT], EXPLICIT),
        ([IMPLICIT], IMPLICIT),
        ([uid.JPEGLSLossless, EXPLICIT], uid.JPEGLSLossless),
        ([EXPLICIT, uid.JPEGLSLossless], EXPLICIT),
        ([uid.JPEGBaseline8Bit, uid.JPEG2000, IMPLICIT], IMPLICIT),
        (["2.25.9", EXPLICIT], EXPLICIT),
        ([uid.JPEGBaseline8Bit], uid.JPEGBaseline8Bit),
        ([DEFLATED_FRAMES], DEFLATED_FRAMES),
    ]
    with Caller(listen().port) as caller:
        accepted = caller.associate([(uid.CTImageStorage, offer) for offer, _ in cases])
    assert accepted == [choice for _, choice in cases]


def test_an_unknown_syntax_is_stored_unparsed(listen, root):
    with Caller(listen().port) as caller:
        caller.associate([(uid.CTImageStorage, [DEFLATED_FRAMES])])
        assert caller.store([b"not a data set"]).Status == 0
    assert data_set_bytes(by_syntax(files_under(root))[DEFLATED_FRAMES]) == b"not a data set"


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.binary(max_size=40).map(lambda half: half * 2), min_size=1).filter(any),
    st.integers(0, 80),
    st.integers(1, 5),
    st.sampled_from([0, 32, 16384]),
)
def test_fragmentation_does_not_change_the_file(listen, root, chunks, cut, per_pdu, max_pdu):
    command = store_command()
    fragments = [fragment(COMMAND, command[:cut]), fragment(COMMAND | LAST, command[cut:])]
    fragments += [fragment(0, chunk) for chunk in chunks[:-1]] + [fragment(LAST, chunks[-1])]
    with Caller(listen().port) as caller:
        caller.associate(max_pdu=max_pdu)
        for start in range(0, len(fragments), per_pdu):
            caller.send(pdu(DATA, b"".join(fragments[start : start + per_pdu])))
        response = caller.response()
    assert (response.Status, response.MessageIDBeingRespondedTo) == (0, 7)
    (arrival,) = files_under(root)
    assert data_set_bytes(arrival) == b"".join(chunks)
    arrival.unlink()


def test_success_waits_for_the_inbox(listen, root):
    announced, proceed = threading.Event(), threading.Event()
    store = FileStore(root, lambda: (announced.set(), proceed.wait(30)))
    with Caller(listen(store).port) as caller:
        caller.associate()
        caller.begin_store()
        caller.send(pdu(DATA, fragment(LAST, b"data")))
        assert announced.wait(30)
        caller.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            caller.socket.recv(1)
        caller.socket.settimeout(30)
        proceed.set()
        assert caller.response().Status == 0


def test_only_allowed_callers_get_in(listen, caplog):
    port = listen(allowed_callers=["PACS "]).port
    assert dcmtk("echoscu", port, "--aetitle", "PACS").returncode == 0
    refused = dcmtk("echoscu", port, "--aetitle", "STRANGER")
    assert "Calling AE Title Not Recognized" in refused.stdout + refused.stderr
    assert "Rejected 'STRANGER' at 127.0.0.1" in caplog.text


def test_a_taken_port_is_an_os_error(listen):
    with pytest.raises(OSError, match="in use"):
        listen(port=listen().port)


def test_stopping_cuts_off_peers_and_frees_the_port(listen):
    listener = listen()
    with Caller(listener.port) as caller:
        caller.associate()
        listener.stop()
        assert caller.is_cut_off()
    assert not is_listening(listener.port)
