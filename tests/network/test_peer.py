import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicomnode.network.peer import Peer, check_ae_title


def test_an_address_gives_title_host_and_port():
    assert Peer.parse("MAIN PACS@pacs.example:104") == Peer("MAIN PACS", "pacs.example", 104)


@given(
    st.text("AZaz09_-.@:[]", min_size=1, max_size=16),
    st.sampled_from(["pacs", "pacs-1.example", "127.0.0.1", "::1"]),
    st.integers(1, 65535),
)
def test_a_peer_reads_back_from_its_text(title, host, port):
    assert Peer.parse(str(Peer(title, host, port))) == Peer(title, host, port)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("pacs:104", "AE@HOST:PORT"),
        ("PACS@pacs", "AE@HOST:PORT"),
        ("PACS@:104", "AE@HOST:PORT"),
        ("PACS@pacs:dicom", "AE@HOST:PORT"),
        ("PACS@pacs:0", "between 1 and 65535"),
        ("PACS@pacs:65536", "between 1 and 65535"),
        (" @pacs:104", "1 to 16 characters"),
        ("SEVENTEEN_LETTERS@pacs:104", "1 to 16 characters"),
    ],
)
def test_a_bad_address_says_what_is_wrong(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        Peer.parse(text)


@pytest.mark.parametrize("title", ["A\\B", "A\n", "RÖNTGEN"])
def test_an_ae_title_keeps_to_its_repertoire(title):
    with pytest.raises(ValueError, match="printable ASCII"):
        check_ae_title(title)
