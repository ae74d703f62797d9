"""Lists of hosts, as people write them."""

import pytest

from pgaslab.lab.cluster import hostfiles

BOTH = {"a": 2, "b-1.lab": 3}


@pytest.mark.parametrize(
    "data",
    [
        b"a:2\nb-1.lab:3\n",
        b"a slots=2\nb-1.lab slots=3 max_slots=8",
        b"a\na\nb-1.lab\nb-1.lab\nb-1.lab\n",
        b"a\nb-1.lab:2\nA\nb-1.lab\n",
        b"# two hosts\r\n\r\n  a : 2  # caf\xe9\r\n\tb-1.lab\tslots = 3\r\n\r\n",
        b"\xef\xbb\xbfa:2\rb-1.lab:3\r",
        b"a 2\nb-1.lab 3\ndown slots=0\n",
        b"a:2, b-1.lab:3",
    ],
)
def test_host_files_are_read_in_every_usual_form(tmp_path, data):
    (tmp_path / "hosts").write_bytes(data)
    assert list(hostfiles.read(tmp_path / "hosts").items()) == list(BOTH.items())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["a:2\r\nb:3\r\n", "# two hosts\na\nb"])
def test_a_file_in_utf_16_is_refused_with_the_encoding_to_use(tmp_path, text, encoding):
    (tmp_path / "hosts").write_text(text, encoding)
    with pytest.raises(ValueError, match=r"hosts, line \d: .* UTF-8"):
        hostfiles.read(tmp_path / "hosts")


@pytest.mark.parametrize("hosts", ["a:2,b-1.lab:3", ["a", "a", "b-1.lab:3"], BOTH])
def test_hosts_are_text_a_list_or_a_mapping(hosts):
    assert hostfiles.parse(hosts) == BOTH


@pytest.mark.parametrize(
    "line", ["a;b", "$(b)", "`b`", "a|b", "-oName", "a&", "'a'", "a:x", "a:-1", "a>b", "é", "4"]
)
def test_what_is_not_a_name_is_refused_with_its_line(tmp_path, line):
    (tmp_path / "hosts").write_text(f"good\n\n{line}\n")
    with pytest.raises(ValueError, match=r"hosts, line 3: .* is not a host's name"):
        hostfiles.read(tmp_path / "hosts")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nobody\n", "names no host"),
        ("a slots=two", "whole number"),
        ("a:2 slots=3", "two different numbers"),
        ("a slot=2", "'slot'"),
        ("a:0", "no host a slot"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(text, words):
    with pytest.raises(ValueError, match=words):
        hostfiles.parse(text)


@pytest.mark.parametrize(
    ("hosts", "n", "shares"),
    [
        ("a,b", None, {"a": 2, "b": 2}),
        ("a,b", 7, {"a": 4, "b": 3}),
        ("a,b,c", 2, {"a": 1, "b": 1}),
        ("a:4,b:4", None, {"a": 4, "b": 4}),
        ("a:4,b:4,c:4", 5, {"a": 4, "b": 1}),
        ("a:3,b", None, {"a": 3, "b": 1}),
    ],
)
def test_slots_fill_in_order_and_bare_names_share_evenly(hosts, n, shares):
    assert hostfiles.share_out(hostfiles.parse(hosts), n, 4) == shares
