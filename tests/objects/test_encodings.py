"""However a file was encoded, it gives the same names and figures."""

import pytest

from scheduler_core.manifests import read_bytes
from scheduler_core.manifests.files import as_utf8
from scheduler_core.objects.errors import InputError

TABLE = "name,source,target,latency,bandwidth\nKöln,switch:Zürich,switch:Zärich,5µs,2\xa0500 Mbps\n"
MANIFEST = """\
# 20 € a month
apiVersion: stowage.dev/v1alpha1
kind: TopologyLink
metadata: {name: alps}
spec: {ends: [{switch: Zürich}, {switch: "Zärich"}], latency: 5µs, bandwidth: 2500M}
"""
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", [TABLE, MANIFEST], ids=["table", "manifest"])
def test_names_and_units_survive(text, encoding):
    (link,) = read_bytes(text.encode(encoding), "in").objects
    assert [end.switch for end in link.spec.ends] == ["Zürich", "Zärich"]
    assert [link] == read_bytes(text.encode(), "in").objects


def test_no_two_bytes_become_the_same_letter():
    assert len({as_utf8(bytes([ord("a"), byte]), "in") for byte in range(128, 256)}) == 128


@pytest.mark.parametrize("padding", range(4090, 4098))
def test_a_windows_byte_does_not_spoil_the_utf_8_around_it(padding):
    rest = "x" * padding + "€ü"
    assert as_utf8("ü".encode() + b"\xe9" + rest.encode() + b"\xe9", "in").decode() == f"üé{rest}é"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_joined_files_lose_their_boms_and_their_ctrl_z(encoding):
    assert as_utf8("\ufeffa: 1\n\ufeffb: 2\n\x1a".encode(encoding), "in") == b"a: 1\nb: 2\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_text_that_is_cut_short_is_refused(encoding):
    with pytest.raises(InputError, match=f"the {encoding} text is damaged or cut short"):
        as_utf8(MANIFEST.encode(encoding)[:-1], "in")
