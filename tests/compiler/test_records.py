"""Records and `all_reduce` in compiled code. These tests run on the PEs."""

import numpy as np
import pytest

from pgaslab import jit, upc

pytestmark = pytest.mark.slow
PLACE = np.dtype([("row", "i2"), ("column", "u1")])
PARTICLE = np.dtype([("id", "i4"), ("mass", "f4"), ("at", "f8", 3), ("cell", PLACE), ("on", "?")])


def particles(n, align):
    made = np.zeros(n, np.dtype(PARTICLE.descr, align=align))
    made["id"], made["mass"], made["on"] = np.arange(n), np.arange(n) / 3, np.arange(n) % 2
    made["at"], made["cell"]["row"] = np.arange(3 * n).reshape(n, 3), 30_000
    return made


def shuffle(P, Q, R, mine, index):
    total, before = 0.0, P[0]
    for i in upc.forall(range(1, len(P)), affinity=Q):
        Q[i] = P[i - 1]
    upc.barrier()
    for k in range(len(index)):
        now = P[index[k]]
        total += 0.1 * now["mass"] * before["id"] + now["at"][1] + 2 * now["cell"]["row"]
        before = mine[k] = now
        R[index[k]] = (k, 0.5, (1, 2, k), (3, 4), True)
    changed = before.copy()
    same = changed
    same["id"] += 7
    changed["at"][2] = -1
    changed["cell"]["column"] = 9
    Q[upc.MYTHREAD] = changed
    Q.ptr(upc.MYTHREAD)["mass"] += before["id"]
    Q.ptr(upc.MYTHREAD)["at"] = Q.ptr(upc.MYTHREAD)["at"] * 2
    mine[0] = (1, 2, 3, (4, 5), False)
    mine[1]["mass"] += P.local["mass"][0] + P[2:5]["id"][1]
    return total, before, changed["id"]


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
@pytest.mark.parametrize(("opt", "align"), [(0, True), (3, False)])
def test_records_and_their_fields_are_read_and_written_as_in_the_interpreter(me, npes, opt, align):
    def outcome(function):
        start = particles(40, align)
        P, Q, R = (upc.shared(40, start.dtype, block) for block in (1, "*", 3))
        if me == 0:
            P[:] = start
        upc.barrier()
        mine, index = start[:20].copy(), np.arange(20) ** 2 % 20 * 2 + me
        total, last, number = function(P, Q, R, mine, index)
        upc.barrier()
        arrays = np.array(last.copy()), mine, Q[:].copy(), R[:].copy()
        upc.barrier()
        return (total, number), arrays

    (numbers, arrays), (expected, wanted) = outcome(jit(shuffle, opt=opt)), outcome(shuffle)
    assert numbers == expected
    for array, other in zip(arrays, wanted, strict=True):
        assert (array == other).all()


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [1])
def test_an_array_field_takes_a_view_of_itself_but_no_other_shape(me, npes):
    def turn(P, mine, count):
        changed, own = P[0].copy(), P.local
        changed["at"] = changed["at"][::-1]
        P[0] = changed
        for i in range(1, 4):
            P[i] = (i, 0, own[i]["at"][::-1], (0, 0), False)
        mine[0]["at"] = mine[0]["at"][::-1]
        mine[1]["at"] = np.ones(count)

    P, mine, compiled = upc.shared(4, PARTICLE), particles(2, False), jit(turn)
    P[:] = particles(4, False)
    compiled(P, mine, 3)
    assert (P[:]["at"] == np.arange(12).reshape(4, 3)[:, ::-1]).all()
    assert mine["at"].tolist() == [[2, 1, 0], [1, 1, 1]]
    with pytest.raises(ValueError, match=r"takes an array of shape \(3,\)"):
        compiled(P, mine, 2)


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [1])
def test_what_the_interpreter_refuses_of_records_is_refused(me, npes):
    def lost(P):
        P[0]["id"] = 1

    def misspelt(P):
        return P[0]["masse"]

    def short(P):
        P[0] = (1, 2.0)

    P = upc.shared(4, PARTICLE)
    for function, array, message in [
        (lost, P, r"is a snapshot: .*A.ptr\(i\)\['id'\] = "),
        (misspelt, P, "no field 'masse': the fields are id, mass"),
        (short, P, r"an element of P is a \{id: int32, mass: float32, at: float64\[3\]"),
        (lost, upc.shared(4, [("id", "i8"), ("next", upc.POINTER)]), "P holds {id: int64, next: "),
    ]:
        with pytest.raises(TypeError, match=message):
            jit(function)(array)


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
def test_all_reduce_gives_the_interpreters_value_and_type(me, npes):
    def larger(a, b):
        return a if a > b else b

    def reduced(F, U, B, out):
        for i in upc.forall(len(F), affinity=F):
            F[i] = i / 3
        mean = upc.all_reduce(None, F) / len(F)
        upc.all_reduce(out, F.ptr(2), upc.MIN, 3)
        sums = upc.all_reduce(None, U), upc.all_reduce(None, B, op=upc.ADD)
        flags = upc.all_reduce(None, B, upc.LOGAND), upc.all_reduce(None, U, upc.MAX) + 1
        return mean, sums, flags, upc.all_reduce(None, F, larger), out.value

    F, U, B = (upc.shared(9, dtype, 2) for dtype in ("f4", "u1", "?"))
    U.local[:], B.local[:] = 255, me
    given = F, U, B, upc.shared((), "f4")
    assert jit(reduced)(*given) == reduced(*given)
    assert reduced(*given)[1:3] == ((9 * 255, 4), (False, 256))
