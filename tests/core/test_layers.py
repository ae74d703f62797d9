"""The core is one module, so only these tests keep its parts apart."""

import keyword
import re
from pathlib import Path

import pytest

CORE = Path(__file__).parents[2] / "pgaslab" / "core"
PARTS = re.findall(r'^include "(.*)"', (CORE / "_core.pyx").read_text(), re.MULTILINE)[1:]
KEYWORDS = {*keyword.kwlist, "cdef", "cpdef", "const", "inline"}


def code_of(part):
    text = (CORE / part).read_text()
    return re.sub(r'""".*?"""|"[^"\n]*"|#[^\n]*', "", text, flags=re.DOTALL)


def variables(code):
    """The variables at a file's top level."""
    found = re.findall(
        r"^cdef (?!class|struct|union|enum|extern)\w+\*? (\w+)(?=[,\[]| =| *$)", code, re.M
    )
    return set(found)


def definitions(code):
    functions = re.findall(r"^(?:def|cp?def [^(=\n]*?) ?(\w+)\(", code, re.M)
    types = re.findall(r"^cdef (?:class|struct|union) (\w+)", code, re.M)
    types += re.findall(r"^ctypedef \w+\*? \(?\*?(\w+)", code, re.M)
    enums = " ".join(re.findall(r"^cdef enum:\n((?:(?:    .*)?\n)+)", code, re.M))
    constants = re.findall(r"(?:^|,) +([A-Z][A-Z_]+)\b", enums, re.M)
    return {*functions, *types, *constants, *variables(code)}


def uses(code):
    """The names that a file takes from outside its functions."""
    found = set()
    for piece in re.split(r"\n(?=\S)", code):
        names = set(re.findall(r"(?<![.\w])[A-Za-z_]\w*", piece))
        # A name that follows a type, or that is assigned, is an argument, a field or a local.
        declared = re.findall(r"(?<![.\w])(\w+)\**(?= +(\w+)(?! *\())|\(\*(\w+)\)", piece)
        local = {name or pointer for before, name, pointer in declared if before not in KEYWORDS}
        local |= set(re.findall(r" def (\w+)", piece))
        if piece.startswith(("cdef struct", "def ")):
            local |= set(re.findall(r"[(,] ?([a-z_]+)\b", piece.partition("):")[0]))
        found |= names - local
    return found


def upward_uses(sources):
    """List each use, by one of `sources`, of what only a later one defines."""
    defined, found = {part: definitions(code) for part, code in sources.items()}, []
    known = set()
    for part, code in sources.items():
        known |= defined[part]
        unknown = uses(code) - known
        found += [(part, name) for names in defined.values() for name in names & unknown]
    return sorted(found)


def test_every_part_is_included_once_and_the_runtime_comes_first():
    own = {"hooks", "detector"}
    files = [path for path in CORE.rglob("*.pxi") if path.parent.name not in own]
    assert sorted(PARTS) == sorted(str(path.relative_to(CORE)) for path in files)
    in_a_folder = ["/" in part for part in PARTS]
    assert in_a_folder == sorted(in_a_folder)


def test_each_part_uses_only_those_before_it():
    assert upward_uses({part: code_of(part) for part in PARTS}) == []


@pytest.mark.parametrize(
    ("use", "name"),
    [
        ("return record_wait(NULL, 0)", "record_wait"),
        ("if trace.stepping: pass", "trace"),
        ("cdef Flight found", "Flight"),
        ("count = TIME_ONE_IN", "TIME_ONE_IN"),
    ],
)
def test_an_upward_use_would_be_found(use, name):
    sources = {part: code_of(part) for part in PARTS}
    sources["rma.pxi"] += f"\ncdef int slip():\n    {use}\n"
    assert upward_uses(sources) == [("rma.pxi", name)]


def test_state_is_written_only_by_its_own_folder():
    """What a struct points to, such as the shared records, is not part of it."""
    for part in PARTS:
        code = code_of(part)
        declared_global = re.findall(r"\w+", " ".join(re.findall(r"global (.*)", code)))
        assert set(declared_global) <= variables(code), part
        targets = " ".join(re.findall(r"^ *([\w.\[\], ]+?) [-+|&]?= ", code, re.M))
        written = set(re.findall(r"(?<![.\w\[])(\w+)\.\w+(?![.\w])", targets))
        for other in PARTS:
            if Path(other).parent != Path(part).parent:
                assert not written & variables(code_of(other)) & uses(code), (part, other)
