"""shmem4py's public names, signatures and constants."""

import enum
import inspect

import numpy as np
import pytest

from pgaslab import shmem

PLACEMENT = "*, align=None, hints=None"
SIGNATURES = {
    "init finalize query_thread info_get_version info_get_name my_pe n_pes": "",
    "new_signal barrier_all sync_all new_lock": "",
    "global_exit": "status=0",
    "init_thread": "requested=shmem.THREAD_MULTIPLE",
    "pe_accessible": "pe",
    "addr_accessible": "addr, pe",
    "ptr": "target, pe",
    "alloc": "count, size=1, align=None, hints=None, clear=True",
    "free": "mem",
    "fromalloc": "mem, shape=None, dtype=None, order='C'",
    "new_array": f"shape, dtype=float, order='C', {PLACEMENT}, clear=True",
    "array": "obj, dtype=None, *, order='K', align=None, hints=None",
    "empty zeros ones": f"shape, dtype=float, order='C', {PLACEMENT}",
    "full": f"shape, fill_value, dtype=None, order='C', {PLACEMENT}",
    "del_array": "a",
    "put get put_nbi get_nbi": "target, source, pe, size=None, ctx=None",
    "iput iget": "target, source, pe, tst=1, sst=1, size=None, ctx=None",
    "atomic_set atomic_add atomic_and atomic_or atomic_xor atomic_swap atomic_fetch_add "
    "atomic_fetch_and atomic_fetch_or atomic_fetch_xor": "target, value, pe, ctx=None",
    "atomic_inc atomic_fetch_inc": "target, pe, ctx=None",
    "atomic_fetch": "source, pe, ctx=None",
    "atomic_compare_swap": "target, cond, value, pe, ctx=None",
    "atomic_fetch_nbi": "fetch, source, pe, ctx=None",
    "atomic_swap_nbi atomic_fetch_add_nbi atomic_fetch_and_nbi atomic_fetch_or_nbi "
    "atomic_fetch_xor_nbi": "fetch, target, value, pe, ctx=None",
    "atomic_fetch_inc_nbi": "fetch, target, pe, ctx=None",
    "atomic_compare_swap_nbi": "fetch, target, cond, value, pe, ctx=None",
    "atomic_op atomic_fetch_op": "target, value, op, pe, ctx=None",
    "atomic_fetch_op_nbi": "fetch, target, value, op, pe, ctx=None",
    "del_signal signal_fetch": "signal",
    "put_signal put_signal_nbi": "target, source, pe, signal, value, sigop, size=None, ctx=None",
    "signal_wait_until": "signal, cmp, value",
    "sync": "team=None",
    "broadcast": "target, source, root, size=None, team=None",
    "collect fcollect alltoall and_reduce or_reduce xor_reduce max_reduce min_reduce sum_reduce "
    "prod_reduce": "target, source, size=None, team=None",
    "alltoalls": "target, source, tst=1, sst=1, size=None, team=None",
    "reduce": "target, source, op=shmem.OP_SUM, size=None, team=None",
    "wait_until test": "ivar, cmp, value",
    "wait_until_all wait_until_any wait_until_some test_all test_any "
    "test_some": "ivars, cmp, value, status=None",
    "wait_until_all_vector wait_until_any_vector wait_until_some_vector test_all_vector "
    "test_any_vector test_some_vector": "ivars, cmp, values, status=None",
    "fence quiet": "ctx=None",
    "del_lock set_lock test_lock clear_lock": "lock",
    "pcontrol": "level=1",
}
FUNCTIONS = {name: text for names, text in SIGNATURES.items() for name in names.split()}
METHODS = {
    "Ctx.create": "options=0, team=None",
    **dict.fromkeys(["Ctx.destroy", "Ctx.get_team", "Ctx.fence", "Ctx.quiet"], "self"),
    "Team.split_strided": "self, start=0, stride=1, size=None, config=None, **kwargs",
    "Team.translate_pe": "self, pe=None, team=None",
    "Team.create_ctx": "self, options=0",
    **dict.fromkeys(["Team.get_config", "Team.my_pe", "Team.n_pes", "Team.sync"], "self"),
    "Lock.acquire": "self, blocking=True",
    **dict.fromkeys(["Team.destroy", "Lock.release", "Lock.destroy"], "self"),
}
ENUMS = {
    "THREAD": (enum.IntEnum, "SINGLE FUNNELED SERIALIZED MULTIPLE"),
    "CTX": (enum.IntFlag, "PRIVATE SERIALIZED NOSTORE"),
    "MALLOC": (enum.IntFlag, "ATOMICS_REMOTE SIGNAL_REMOTE"),
    "SIGNAL": (enum.IntEnum, "SET ADD"),
    "CMP": (enum.IntEnum, "EQ NE GT LE LT GE"),
    "AMO": (enum.StrEnum, "SET INC ADD AND OR XOR"),
    "OP": (enum.StrEnum, "AND OR XOR MAX MIN SUM PROD"),
}


def parameters(function):
    """All but `algorithm=`, which is ours and must not disturb positional calls."""
    return [
        (p.name, p.kind, p.default)
        for p in inspect.signature(function).parameters.values()
        if (p.name, p.kind) != ("algorithm", p.KEYWORD_ONLY)
    ]


def test_the_table_lists_all_97_functions_of_shmem4py():
    assert len(FUNCTIONS) == 97


@pytest.mark.parametrize("name", [*FUNCTIONS, *METHODS])
def test_keywords_and_defaults_are_those_of_shmem4py(name):
    function = eval(f"shmem.{name}")
    assert parameters(function) == parameters(eval(f"lambda {(FUNCTIONS | METHODS)[name]}: 0"))
    assert function.__doc__


@pytest.mark.parametrize("name", ENUMS)
def test_enums_have_their_members_and_aliases(name):
    base, members = ENUMS[name]
    kind = getattr(shmem, name)
    assert issubclass(kind, base)
    assert len({kind[member].value for member in members.split()}) == len(members.split())
    for member in members.split():
        assert getattr(shmem, f"{name}_{member}") is kind[member]
        if base is enum.StrEnum:
            assert kind(member.lower()) is kind[member]
            assert f"{kind[member]}" == member.lower()
            assert {member.lower(): 1}[kind[member]] == 1


def test_a_star_import_brings_every_name():
    names = {}
    exec("from pgaslab.shmem import *", names)
    constants = "Ctx Team Lock CTX_DEFAULT CTX_INVALID TEAM_WORLD TEAM_SHARED TEAM_INVALID CMP_EQ"
    assert {*FUNCTIONS, *ENUMS, *constants.split()} <= set(names)


def test_the_library_describes_itself(me, npes):
    assert shmem.n_pes() == npes
    assert sorted(everyone(me, npes)) == list(range(npes))
    assert type(shmem.my_pe()) is type(shmem.n_pes()) is int
    assert shmem.info_get_version() == (shmem.MAJOR_VERSION, shmem.MINOR_VERSION) == (1, 6)
    assert shmem.info_get_name() == shmem.VENDOR_STRING
    assert [shmem.pe_accessible(pe) for pe in range(-1, npes + 1)] == [False, *[True] * npes, False]
    assert shmem.pcontrol() is shmem.pcontrol(0) is None


def everyone(me, npes):
    numbers = shmem.zeros(npes, int)
    shmem.fcollect(numbers, shmem.array([me]))
    return numbers


def test_init_and_finalize_nest(me, npes):
    kept = shmem.full(2, me)
    shmem.init()
    assert shmem.init_thread() is shmem.query_thread() is shmem.THREAD_MULTIPLE
    shmem.finalize()
    shmem.finalize()
    assert shmem.query_initialized() is True
    assert shmem.g(kept[:1], npes - 1) == npes - 1


def test_only_symmetric_addresses_are_accessible(me, npes):
    x = shmem.zeros(4)
    assert all(shmem.addr_accessible(x[1:], pe) is True for pe in range(npes))
    assert shmem.addr_accessible(x, npes) is False
    assert shmem.addr_accessible(np.zeros(4), me) is False


def test_rc_takes_known_options_only(monkeypatch):
    rc = shmem.rc
    assert (rc.initialize, rc.threads, rc.thread_level) == (True, False, "multiple")
    assert repr(rc) == "<shmem4py.rc>"
    monkeypatch.setattr(rc, "thread_level", "single")
    rc(thread_level="funneled")
    assert rc.thread_level == "funneled"
    with pytest.raises(TypeError, match="colour"):
        rc(colour=1)
    with pytest.raises(TypeError, match="colour"):
        rc.colour = 1
