"""A time is only reported for an operation that did its work."""

import pytest

pytestmark = pytest.mark.sampled(3)


def spoil_and_warm_up(op, nbytes, buffers):
    """Run on each PE: warm a case up with a library whose calls all do a little too little."""
    from pgaslab import shmem
    from pgaslab.probes.cases import Case
    from pgaslab.probes.ours import Ours
    from pgaslab.probes.probe import Probe, WrongDataError

    def short(calls):
        *whole, (target, source) = calls
        lacking = shmem.n_pes() if op == "alltoall" else 1
        if op in ("fetch_add", "compare_swap"):
            return whole
        last = (target[:-lacking], source[:-lacking])
        return [*whole, last] if buffers == "cold" else [last]

    library = Ours()
    loop = getattr(library, op)
    setattr(library, op, lambda calls, *pe: loop(short(calls), *pe))
    case = Case(op, nbytes, buffers, target=1)
    try:
        Probe(library, case.heap_bytes(library.npes), 1 << 20).warm_up(case, 0.001)
    except WrongDataError as error:
        return str(error)


@pytest.mark.parametrize(
    ("op", "nbytes", "buffers", "pe"),
    [
        ("put", 300_001, "hot", 1),
        ("put", 1 << 20, "cold", 1),
        ("get", 13, "hot", 0),
        ("put_nbi", 64, "hot", 1),
        ("fetch_add", 8, "hot", 1),
        ("compare_swap", 8, "hot", 1),
        ("broadcast", 64, "hot", 1),
        ("alltoall", 64, "hot", 1),
        ("reduce", 64, "hot", 1),
    ],
)
def test_one_missing_element_fails_the_check(labs, op, nbytes, buffers, pe):
    for message in labs(2).run(spoil_and_warm_up, op, nbytes, buffers).values:
        assert f"{op} of {nbytes} bytes left the wrong data on PE {pe}" in message
