"""A saved run comes back whole, and a file that is not one is refused."""

import dataclasses
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pgaslab
from pgaslab.records import Op
from pgaslab.storage.codec import Decoder, Description, Encoder, Unsaved

#: Written by the first release, from `PROGRAM` on 2 PEs. It must open for ever.
FIRST_VERSION = Path(__file__).with_name("saved") / "run-1.pgas"
PROGRAM = """\
import time
x, A = shmem.zeros(300, "i8"), upc.shared(8, block=2)
with pgaslab.region("halo"):
    for i in range(300):
        shmem.p(x[i : i + 1], i, 1 - me)
A[me] = me
upc.barrier()
print("größe", me)
{"sum": x.sum(), "pe": (me, 2.5), "clock": time.sleep}
"""
# One of the program's values is a function.
pytestmark = pytest.mark.filterwarnings("ignore:.* has only a description")


@pytest.fixture(scope="module")
def run(labs):
    return labs(2).run(PROGRAM)


@pytest.fixture
def path(run, tmp_path):
    run.save(tmp_path / "run.pgas")
    return tmp_path / "run.pgas"


def assert_same(a, b):
    assert type(a) is type(b)
    if dataclasses.is_dataclass(a):
        assert_same(*({f.name: getattr(x, f.name) for f in dataclasses.fields(x)} for x in (a, b)))
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray | np.generic):
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    else:
        assert a == b or repr(a) == repr(b)


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as folder:
        members = {name: folder.read(name) for name in folder.namelist()}
    if member.endswith(".npy"):
        changed = io.BytesIO()
        np.save(changed, change(np.load(io.BytesIO(members[member]))))
        members[member] = changed.getvalue()
    else:
        members[member] = json.dumps(change(json.loads(members[member])))
    with zipfile.ZipFile(path, "w") as folder:
        for name, data in members.items():
            folder.writestr(name, data)


def test_every_field_of_a_run_comes_back(run, path):
    loaded = pgaslab.load(path)
    trace = dataclasses.replace(run._trace, curve=loaded._trace.curve)
    assert_same(dataclasses.replace(run, values=loaded.values, _trace=trace), loaded)
    for table in ("events", "phases"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(run, table))
    pd.testing.assert_frame_equal(loaded.profile(), run.profile())
    assert loaded.advice() == run.advice() != []
    assert loaded.values[0]["clock"] == repr(run.values[0]["clock"])
    for theirs, ours in zip(loaded.values, run.values, strict=True):
        assert repr(theirs | {"clock": 0}) == repr(ours | {"clock": 0})
    assert isinstance(loaded.values[0]["clock"], Description)


def test_a_file_of_the_first_version_opens():
    run = pgaslab.load(FIRST_VERSION)
    assert run.stdout == ["größe 0\n", "größe 1\n"]
    assert run.values[1]["sum"] == 44850 and run.values[1]["pe"] == (1, 2.5)
    assert run.traffic.tolist() == [[8, 2400], [2408, 0]]
    counts = run.profile().groupby(["op", "region"])["count"].sum()
    assert (counts["put", "halo"], counts["local_put", ""], counts["upc_barrier", ""]) == (
        600,
        1,
        2,
    )
    assert run.events.query("op == 'put' and variable == 'x'")["line"].unique().tolist() == [5]
    assert [(each.kind, each.lines) for each in run.advice()] == [("small-transfers", [5])]


def test_operations_are_kept_by_name_and_not_by_number(run, path):
    with zipfile.ZipFile(path) as folder:
        last = len(json.loads(folder.read("manifest.json"))["details"]["ops"]) - 1
    rewrite(path, "manifest.json", lambda m: m | {"details": {"ops": m["details"]["ops"][::-1]}})
    for table in ("events", "totals"):
        rewrite(path, f"{table}/op.npy", lambda ops: last - ops)
    pd.testing.assert_frame_equal(pgaslab.load(path).profile(), run.profile())
    assert pgaslab.load(path).events["op"].tolist() == run.events["op"].tolist()


leaves = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.complex_numbers(), st.binary()),
    st.text(st.characters(codec=None)),
    st.builds(pow, st.just(7), st.just(900)),
    st.frozensets(st.integers()),
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.array_dtypes() | arrays.unicode_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=2),
    ),
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
    max_leaves=4,
)


def there_and_back(value):
    encoder = Encoder()
    text = json.dumps(encoder.value(value), allow_nan=False)
    return Decoder(np.frombuffer(encoder.block, "u1")).value(json.loads(text))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(values)
def test_plain_values_come_back_as_they_were(value):
    assert_same(there_and_back(value), value)


def test_other_values_become_descriptions():
    class Broken:
        def __repr__(self):
            raise RuntimeError

    loop = [1]
    loop.append(loop)
    back = there_and_back([loop, np.array([None]), Broken(), np.ma.array([1], mask=True)])
    assert back[0][0] == 1
    assert [type(each) for each in (back[0][1], *back[1:])] == [Unsaved] * 4


@pytest.mark.parametrize(
    ("member", "change", "reason"),
    [
        ("manifest.json", lambda m: m | {"version": 3}, "newer pgaslab"),
        ("manifest.json", lambda m: m | {"details": {"ops": ["warp"] * 200}}, "newer.*warp"),
        ("manifest.json", lambda m: m | {"details": []}, "damaged"),
        ("events/pe.npy", lambda column: column + 2, "damaged.*pe is out of range"),
        ("events/start.npy", lambda column: column[1:], "damaged.*events/start"),
        ("totals/file.npy", lambda column: column - 9, "damaged.*file is out of range"),
        ("totals/op.npy", lambda column: column + 999, "damaged.*op is out of range"),
        ("phases/arrive.npy", lambda column: column.astype(object), "pickled"),
        ("block.npy", lambda block: block[:10], "damaged"),
        ("run.npy", lambda text: text[:-9], "damaged"),
        ("run.npy", lambda text: np.full(100_000, ord("["), "u1"), "damaged"),
    ],
)
def test_a_file_that_was_changed_is_refused(path, member, change, reason):
    rewrite(path, member, change)
    with pytest.raises(ValueError, match=reason):
        pgaslab.load(path)


def test_a_truncated_file_is_refused(path):
    whole = path.read_bytes()
    for length in range(5, len(whole), len(whole) // 20):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            pgaslab.load(path)


def test_a_file_too_large_for_the_machine_is_refused(path, monkeypatch):
    monkeypatch.setattr("pgaslab.storage.archive.available_memory", lambda: 1000)
    with pytest.raises(ValueError, match="too large"):
        pgaslab.load(path)


def test_a_failed_save_leaves_the_old_file(run, path, monkeypatch):
    def fill_the_disk(*args, **options):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("numpy.lib.format.write_array", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        run.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_run_of_the_first_version_keeps_its_pes_cores():
    bindings = pgaslab.load(FIRST_VERSION.with_name("run-1-pinned.pgas"))._trace.bindings
    assert [each.cores for each in bindings] == [(0,), (1,)]


@pytest.mark.parametrize("name", ["run-1-fields.pgas", "run-2.pgas"])
def test_each_version_keeps_its_strides_regions_teams_and_roots(name):
    """On 3 PEs, each put a column in the region "halo", and then PE 2 broadcast to PE 0."""
    trace = pgaslab.load(FIRST_VERSION.with_name(name))._trace
    events = trace.events

    def column(op, *fields):
        return events[events["op"] == op][list(fields)].tolist()

    assert column(Op.PUT, "offset", "stride", "width", "team", "stalled") == [(8, 32, 8, 0, 0)] * 3
    assert column(Op.REGION, "region", "offset") == [(trace.regions.index("halo"), 0)] * 3
    assert column(Op.BROADCAST, "pe", "is_root", "width") == [(0, 0, 0), (2, 1, 0)]
    (first,), (second,) = column(Op.BROADCAST, "team")
    assert first == second != 0
    assert not events[events["op"] != Op.PUT]["stride"].any()
