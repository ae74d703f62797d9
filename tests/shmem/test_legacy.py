"""The Quadrics and GPSHMEM routines."""

import functools
import pickle
import re
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgaslab import shmem
from pgaslab.shmem import legacy

pytestmark = pytest.mark.sampled(2)

CODES = {
    "short": "h",
    "int": "i",
    "long": "l",
    "longlong": "q",
    "float": "f",
    "double": "d",
    "longdouble": "g",
}
T1, T2 = "{short,int,long,float,double}", "{short,int,long,longlong,float,double,longdouble}"
T3 = "{short,int,long,longlong}"
NAMES = f"""
start_pes num_pes my_pe shmem_{{init,barrier,barrier_all,fence,quiet,wait,wait_until,swap,sync}}
shmem_{T1}_{{p,g}} shmem_{{,i}}{{put,get}}{{,32,64,128}} shmem_{{put,get}}mem
shmem_{T2}_{{put,get,iput,iget}} shmem_{T2}_swap
shmem_{{broadcast,collect,fcollect}}{{,32,64}}
shmem_alltoall{{,s}}{{32,64}} shmem_{T3}_{{wait,wait_until,cswap,fadd,finc}} shmem_short_{{add,inc}}
shmem_{T3}_{{and,or,xor}}_to_all shmem_{T2}_{{max,min,sum,prod}}_to_all
shmem_{{short,int,long}}_mswap shmem_{{clear,set}}_cache_inv shmem_set_cache_line_inv
shmem_udcflush{{,_line}} gp{{mype,numpes,shmalloc,shfree,barrier,version}}
gpshmem_{{init,finalize,barrier_all,fence,quiet,error,time,putmem,getmem}}
gpshmem_{{,i,ix}}{{put,get}}{{,32}} gpshmem_{{,int_,long_}}{{wait,wait_until,swap}}
gpshmem_barrier{{,_st}} gpshmem_{{broadcast,collect,fcollect}}{{,32}}{{,_st}}
gpshmem_{T3}_{{and,or,xor}}_to_all{{,_st}}
gpshmem_{{short,int,long,longlong,float,double}}_{{max,min,sum,prod}}_to_all{{,_st}}
"""
UFUNCS = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "max": np.maximum}
UFUNCS |= {"min": np.minimum, "sum": np.add, "prod": np.multiply}


def expand(pattern):
    """Expand braces as a shell does."""
    if not (found := re.search(r"{(.*?)}", pattern)):
        return [pattern]
    before, after = pattern[: found.start()], pattern[found.end() :]
    return [name for part in found[1].split(",") for name in expand(before + part + after)]


def routines(stem):
    """Each routine of a family, the dtype that its name implies, and whether it ends in `_st`."""
    pattern = re.compile(rf"(?:gp)?shmem_(?:({'|'.join(CODES)})_)?{stem}(32|64|128|mem)?(_st)?")
    sizes = {"32": "i4", "64": "i8", "128": "D", "mem": "u1", None: "l"}
    matches = [match for name in legacy.__all__ if (match := pattern.fullmatch(name))]
    assert matches
    return [(getattr(legacy, m[0]), CODES.get(m[1]) or sizes[m[2]], bool(m[3])) for m in matches]


def active_sets(npes, plain_stride):
    """Each set's members, and the three arguments that name it."""
    for start, step in [
        (0, 1),
        (npes // 2, 1),
        (0, 2),
        (npes - 1, 4),
        (0, 3 if plain_stride else 4),
    ]:
        members = list(range(start, npes, step))
        yield members, (start, step if plain_stride else step.bit_length() - 1, len(members))


def test_every_name_of_both_libraries_exists_with_and_without_its_prefix():
    names = [name for pattern in NAMES.split() for name in expand(pattern)]
    assert set(names) <= set(legacy.__all__)
    for name in names:
        routine = getattr(legacy, name)
        assert routine.__doc__ and "{" not in routine.__doc__
        assert callable(getattr(legacy, re.sub("^(gp)?shmem_", "", name)))
    assert pickle.loads(pickle.dumps(legacy.ixput)) is legacy.gpshmem_ixput


def test_start_up_identity_and_memory(me, npes):
    legacy.start_pes(0)
    legacy.gpshmem_init()
    assert (legacy.my_pe(), legacy.num_pes()) == (legacy.gpmype(), legacy.gpnumpes()) == (me, npes)
    mem = legacy.gpshmalloc(16)
    x = shmem.fromalloc(mem, dtype="l")
    legacy.shmem_long_p(x[1:], 5, (me + 1) % npes)
    legacy.shmem_udcflush_line(x)
    legacy.shmem_clear_cache_inv()
    legacy.gpbarrier()
    assert x[1] == 5
    legacy.gpshfree(mem)
    assert legacy.gpshmem_time() <= legacy.gpshmem_time()
    with pytest.raises(RuntimeError, match="gave up"):
        legacy.gpshmem_error("gave up")
    legacy.gpshmem_finalize()
    legacy.shmem_finalize()


@pytest.mark.parametrize("stem", ["put", "get", "iput", "iget", "ixput", "ixget"])
def test_transfers_take_their_arguments_in_c_order(me, npes, noise, stem):
    right, left, index = (me + 1) % npes, (me - 1) % npes, [7, 0, 4, 1]
    extra, to, start = {
        "iput": ((3, 2), np.s_[:9:3], np.s_[:6:2]),
        "iget": ((3, 2), np.s_[:9:3], np.s_[:6:2]),
        "ixput": ((index,), index[:3], np.s_[:3]),
        "ixget": ((np.array(index),), np.s_[:3], index[:3]),
    }.get(stem, ((), np.s_[:3], np.s_[:3]))
    for routine, dtype, _ in routines(stem):
        target, source = shmem.zeros(10, dtype), shmem.array(noise(dtype, 10, me))
        routine(target, source, *extra, 3, right if "put" in stem else left)
        shmem.barrier_all()
        expected = np.zeros(10, dtype)
        expected[to] = noise(dtype, 10, left)[start]
        assert_array_equal(target, expected, routine.__name__)


def test_sized_routines_take_any_dtype_and_typed_ones_only_their_own(me):
    x = shmem.zeros((2, 3), "f8", "F")
    legacy.put32(x, np.arange(1.0, 7.0), 4, me)
    legacy.longlong_put(x.T.view("l")[2], np.array([9.0]).view("q"), 1, me)
    shmem.quiet()
    assert x.tolist() == [[1, 2, 9], [0, 0, 0]]
    with pytest.raises(TypeError, match=r"target holds float64.*int32"):
        legacy.int_put(x, np.ones(2, "i"), 1, me)
    with pytest.raises(ValueError, match="contiguous"):
        legacy.put64(x[0], np.ones(3), 1, me)
    with pytest.raises(IndexError, match=r"target_index\[1\] is 6"):
        legacy.ixput(x, np.ones(2), [3, 6], 2, me)
    with pytest.raises(ValueError, match="nelems"):
        legacy.ixput(x, np.ones(2), [3, 4, 5], 3, me)
    assert x.sum() == 12


def test_single_values_and_atomics(me, npes):
    cases = {
        "p": ((9,), None, 9),
        "g": ((), 6, 6),
        "swap": ((-9,), 6, -9),
        "cswap": ((6, -9), 6, -9),
        "fadd": ((-9,), 6, -3),
        "add": ((2,), None, 8),
        "finc": ((), 6, 7),
        "inc": ((), None, 7),
        "mswap": ((0b0011, 0b1001), 6, 0b0101),
    }
    for stem, (arguments, returned, left_there) in cases.items():
        for routine, dtype, _ in routines(stem):
            x = shmem.full(3, 6, dtype)
            assert routine(x[1:2], *arguments, (me + 1) % npes) == returned, routine.__name__
            shmem.barrier_all()
            assert x.tolist() == [6, left_there, 6], routine.__name__


@pytest.mark.parametrize("npes", [8])
def test_contended_masked_swaps_and_short_adds_lose_nothing(me, laps):
    word, shorts = shmem.zeros(1, "l"), shmem.zeros(2, "h")
    mask, shift = 0xFF << 8 * me, 8 * me
    for k in range(1, laps(4000) + 1):
        old = legacy.long_mswap(word, mask, k % 256 << shift, 0)
        assert (old >> shift) & 0xFF == (k - 1) % 256
        legacy.short_inc(shorts[..., me % 2], 0)
    shmem.barrier_all()
    assert [shmem.g(shorts[k : k + 1], 0) for k in (0, 1)] == [4 * laps(4000)] * 2


@pytest.mark.parametrize("npes", [2])
def test_wait_ends_when_the_word_differs(me):
    for stem, arguments in [("wait", (0,)), ("wait_until", (legacy.SHMEM_CMP_LT, -2))]:
        for routine, dtype, _ in routines(stem):
            x = shmem.zeros(1, dtype)
            if me:
                time.sleep(0.005)
                shmem.p(x, -3, 0)
            else:
                routine(x, *arguments)
                assert x[0] == -3


def test_a_barrier_holds_only_its_active_set(me, npes):
    sync = shmem.full(legacy.SHMEM_BARRIER_SYNC_SIZE, legacy.SHMEM_SYNC_VALUE)
    for routine, _, plain in routines("barrier") + routines("sync"):
        for members, names in active_sets(npes, plain):
            arrived = shmem.zeros(1, int)
            if me in members:
                time.sleep(0.001 * me)
                arrived[0] = 1
                routine(*names, sync)
                assert all(shmem.g(arrived, pe) for pe in members)
    assert (sync == legacy.SHMEM_SYNC_VALUE).all()


@pytest.mark.parametrize("size", [2, 2000])
def test_broadcast_counts_the_root_in_the_set_and_spares_its_target(me, npes, noise, size):
    for routine, dtype, plain in routines("broadcast"):
        for members, names in active_sets(npes, plain):
            target, source = shmem.zeros(size + 1, dtype), shmem.array(noise(dtype, size + 1, me))
            expected = np.zeros(size + 1, dtype)
            if me in members:
                routine(target, source, size, len(members) - 1, *names, None)
            if me in members[:-1]:
                expected[:size] = noise(dtype, size + 1, members[-1])[:size]
            shmem.barrier_all()
            assert_array_equal(target, expected)


@pytest.mark.parametrize("stem", ["collect", "fcollect", "alltoall", "alltoalls"])
def test_blocks_arrive_in_the_order_of_the_set(me, npes, stem):
    for routine, dtype, plain in routines(stem):
        for members, names in active_sets(npes, plain):
            target, source = shmem.zeros(40, dtype), shmem.array(np.arange(40) + 100 * me, dtype)
            if me not in members:
                continue
            tst, sst = (2, 3) if stem == "alltoalls" else (1, 1)
            first = 2 * members.index(me) if "all" in stem else 0
            sizes = {pe: pe + 1 if stem == "collect" else 2 for pe in members}
            routine(target, source, *(tst, sst) * (tst > 1), sizes[me], *names, None)
            blocks = [100 * pe + (first + k) * sst for pe in members for k in range(sizes[pe])]
            expected = np.zeros(40, dtype)
            expected[::tst][: len(blocks)] = blocks
            assert_array_equal(target, expected, routine.__name__)


@pytest.mark.parametrize("op", UFUNCS)
def test_reductions_over_active_sets_match_numpy(me, npes, noise, op):
    for routine, dtype, plain in routines(f"{op}_to_all"):
        rows = shmem.array([noise(dtype, 4, me)] * 5)
        for x, (members, names) in zip(rows, active_sets(npes, plain), strict=True):
            if me in members:
                routine(x, x, 3, *names, None, None)
                expected = functools.reduce(UFUNCS[op], [noise(dtype, 4, pe) for pe in members])
                expected[3] = noise(dtype, 4, me)[3]
                if dtype in "fdg":
                    assert_allclose(x, expected, atol=100 * np.finfo(dtype).eps, rtol=0)
                else:
                    assert_array_equal(x, expected)


@pytest.mark.parametrize("npes", [5, 8])
def test_overlapping_active_sets_back_to_back(me, npes):
    rng, x = np.random.default_rng(3), shmem.zeros((400, 2, 20), "l")
    for k, (target, source) in enumerate(x):
        members = range(rng.integers(npes - 1), npes - rng.integers(2), rng.integers(1, 4))
        size = rng.choice([1, 20])
        if me in members:
            source[:] = k + me
            legacy.long_sum_to_all_st(target, source, size, members[0], members.step, len(members))
            assert (target[:size] == k * len(members) + sum(members)).all()


@pytest.mark.parametrize("npes", [3])
def test_a_bad_active_set_is_refused(me):
    with pytest.raises(ValueError, match="not within 3 PEs"):
        legacy.barrier(0, 1, 3, None)
    with pytest.raises(ValueError, match=f"PE {me} is not in the active set"):
        legacy.barrier((me + 1) % 3, 0, 1, None)
    with pytest.raises(ValueError, match="logPE_stride"):
        legacy.barrier(0, -1, 3, None)


def test_contended_long_double_swaps_lose_nothing(me, npes):
    word, seen = shmem.zeros(1, "g"), shmem.zeros(1, "g")
    third = np.longdouble(1) / 3
    olds = [legacy.longdouble_swap(word, 1 + k * npes + me + third, 0) for k in range(200)]
    assert all(old == 0 or old == int(old) + third for old in olds)
    seen[0] = sum(map(int, olds))
    shmem.sum_reduce(seen, seen)
    assert seen[0] + int(shmem.g(word, 0)) == sum(range(200 * npes + 1))


@pytest.mark.parametrize("npes", [3])
def test_a_second_thread_is_refused_an_active_set(me, npes):
    from concurrent.futures import ThreadPoolExecutor, as_completed

    go = shmem.zeros(1, "i8")
    if me == 0:
        with ThreadPoolExecutor(2) as pool:
            calls = [pool.submit(legacy.barrier, 0, 0, 2, None) for _ in range(2)]
            assert "another thread" in str(next(as_completed(calls)).exception())
            shmem.atomic_set(go, 1, 1)
    elif me == 1:
        shmem.wait_until(go, "==", 1)
        legacy.barrier(0, 0, 2, None)
