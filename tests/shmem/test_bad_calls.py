"""A bad call raises an error that names its cause, writes nothing, and never crashes a PE."""

import inspect
import re

import numpy as np
import pytest

from pgaslab import shmem

#: Each call, the error that it must raise, and a pattern for what the message must name.
BAD_CALLS = [
    ("put(x, local, npes)", ValueError, r"\bpe\b.*{npes}"),
    ("put(x, local, -1)", ValueError, r"\bpe\b.*-1"),
    ("put(x, local, 2**32)", (ValueError, OverflowError), r"\bpe\b"),
    ("put(x, local, 2**64)", (ValueError, OverflowError), r"\bpe\b"),
    ("put(x, local, 0.0)", TypeError, r"\bpe\b"),
    ("put(x, local, None)", TypeError, r"\bpe\b"),
    ("get(local, x, npes)", ValueError, r"\bpe\b"),
    ("iput(x, local, npes)", ValueError, r"\bpe\b"),
    ("atomic_add(x[:1], 1, npes)", ValueError, r"\bpe\b"),
    ("p(x[:1], 1, npes)", ValueError, r"\bpe\b"),
    ("put_signal(x, local, npes, signal, 1, SIGNAL_SET)", ValueError, r"\bpe\b"),
    ("pe_quiet([npes])", ValueError, r"\bpe"),
    ("put(local, x, 0)", ValueError, "target.*symmetric"),
    ("put(x + 1, local, 0)", ValueError, r"(?s)symmetric.*\[:\] ="),
    ("get(x, local, 0)", ValueError, "source.*symmetric"),
    ("atomic_inc(local[:1], 0)", ValueError, "target.*symmetric"),
    ("wait_until(local[:1], '==', 0)", ValueError, "ivar.*symmetric"),
    ("broadcast(local, x, 0)", ValueError, "target.*symmetric"),
    ("sum_reduce(x, local)", ValueError, "source.*symmetric"),
    ("put(freed, local, 0)", ValueError, "target.*free"),
    ("get(local, freed[2:], 0)", ValueError, "source.*free"),
    ("atomic_inc(freed[:1], 0)", ValueError, "target.*free"),
    ("test(freed[:1], '==', 0)", ValueError, "ivar.*free"),
    ("fcollect(x, freed[:1])", ValueError, "source.*free"),
    ("put(past_the_end, np.ones(10**6, int), 0)", ValueError, "target"),
    ("put(x, local, 0, 9)", ValueError, "size.*9"),
    ("put(x, local[:2], 0, 3)", ValueError, "size.*3"),
    ("get(local[:2], x, 0, 3)", ValueError, "size.*3"),
    ("put(x, local, 0, -1)", ValueError, "size"),
    ("put(x, local, 0, 2**61 + 1)", ValueError, "size"),
    ("put(x, local, 0, 1.0)", TypeError, "size"),
    ("putmem(x, local, 0, 65)", ValueError, "size"),
    ("put128(x, local, 0, 5)", ValueError, "size"),
    ("iput(x, local, 0, 3, 1, 4)", ValueError, "size"),
    ("iput(x, local, 0, 2**62, 1, 5)", ValueError, "size"),
    ("iput(x, local, 0, 0)", ValueError, "tst"),
    ("iget(local, x, 0, 1, -1)", ValueError, "sst"),
    ("ibput(x, local, 0, 1, 2, 2, 1)", ValueError, "tst|bsize"),
    ("ibput(x, local, 0, 4, 3, 3, 3)", ValueError, "nblocks"),
    ("broadcast(x, y, 0, 9)", ValueError, "size"),
    ("broadcast(x, y, npes)", ValueError, "root"),
    ("sum_reduce(x, y, 9)", ValueError, "size"),
    ("fcollect(x, y)", ValueError, "target|size"),
    ("collect(x, y)", ValueError, "target|size"),
    ("alltoall(x[:7], y[:7])", ValueError, "size|divi"),
    ("alltoall(x, y, 5)", ValueError, "size"),
    ("alltoalls(x, y, 4, 1, 2)", ValueError, "size"),
    ("put(x, np.ones(8), 0)", TypeError, "int64.*float64|float64.*int64"),
    ("get(np.ones(8, 'i4'), x, 0)", TypeError, "int32"),
    ("put(x, np.ones(8, '>i8'), 0)", TypeError, "dtype|>i8"),
    ("put(x, np.ones(8, object), 0)", TypeError, "object"),
    ("putmem(x, np.ones(8, object), 0)", TypeError, "object"),
    ("getmem(np.ones(8, object), x, 0)", TypeError, "object"),
    *(
        (call, ValueError, "source has .* room for only")
        for call in (
            "put(x[:7], local, 0)",
            "put_nbi(x[:2], [1, 2, 3], 0)",
            "put(x[::2], local, 0)",
            "put(x[:0], 1, 0)",
            "get(local[:7], x, 0)",
            "get_nbi(local[:7], x, 0)",
            "put_signal(x[:7], local, 0, signal, 1, SIGNAL_SET)",
            "putmem(x[:7], local, 0)",
            "iput(x, local, 0, 2)",
            "ibget(local, x, 0, 4, 2, 2)",
            "broadcast(x[:7], y, 0)",
            "sum_reduce(x[:7], y)",
            "sum_reduce(x[:1], y[:2])",
            "sum_inscan(x[:7], y)",
            "alltoall(x[:7], y)",
            "alltoalls(x, y, 2, 1)",
        )
    ),
    ("put(x, 7, 0)", ValueError, "one number.*full_like"),
    ("put_nbi(x[:2], np.int64(7), 0)", ValueError, "one number"),
    ("put(x, np.array(7), 0)", ValueError, "one number"),
    ("get(local, x[..., 3], 0)", ValueError, "one number"),
    ("broadcast(x, y[..., 3], 0)", ValueError, "one number"),
    ("iput(x, 7, 0, 2)", ValueError, "one number"),
    ("put64(x, np.ones(12, 'u1'), 0)", ValueError, "whole units"),
    ("put128(x, local.reshape(2, 4).T, 0)", ValueError, "Fortran"),
    ("put(x, [1.5], 0)", TypeError, "source|float"),
    ("put(x, 'text', 0)", TypeError, "source"),
    ("put(x, None, 0)", TypeError, "source"),
    ("put([0], local, 0)", TypeError, "target"),
    ("get([0], x, 0)", TypeError, "target"),
    ("sum_reduce(x, real)", TypeError, "float64"),
    ("xor_reduce(real, real)", TypeError, "float64"),
    ("max_reduce(real.view('D'), real.view('D'))", TypeError, "complex128"),
    ("sum_reduce(x.view('>i8'), y.view('>i8'))", TypeError, ">i8|byte"),
    ("reduce(x, y, 'mean')", ValueError, "mean"),
    ("reduce(x, y, 3)", TypeError, r"\bop\b"),
    ("sum_reduce(x, y, algorithm='dissemination')", ValueError, "ring"),
    ("barrier_all(algorithm='ring')", ValueError, "dissemination"),
    ("put(read_only, local, 0)", ValueError, "target.*read-only"),
    ("get(read_only, y, 0)", ValueError, "target.*read-only"),
    ("atomic_inc(read_only[:1], 0)", ValueError, "target.*read-only"),
    ("broadcast(read_only, y, 0)", ValueError, "target.*read-only"),
    ("sum_reduce(x[::2], y[::2])", ValueError, "contiguous"),
    ("atomic_add(x[0], 1, 0)", TypeError, r"\[0:1\]"),
    ("put(x[0], 1, 0)", TypeError, r"\[0:1\]"),
    ("atomic_add(x, 1, 0)", ValueError, "target.*one element"),
    ("atomic_add(x[:0], 1, 0)", ValueError, "target.*one element"),
    ("atomic_add(misaligned, 1, 0)", ValueError, "target.*align"),
    ("test(misaligned, '==', 1)", ValueError, "ivar.*align"),
    ("atomic_add(x[:1], 1.5, 0)", TypeError, "value"),
    ("atomic_add(x[:1], 2**63, 0)", OverflowError, "value"),
    ("atomic_set(x[:1].view('u8'), -1, 0)", OverflowError, "value"),
    ("atomic_set(x.view('i4')[:1], 2**31, 0)", OverflowError, "value"),
    ("atomic_compare_swap(x[:1], None, 1, 0)", TypeError, "cond"),
    ("atomic_or(real[:1], 1, 0)", TypeError, "float64"),
    ("atomic_inc(x[:1].view('>i8'), 0)", TypeError, ">i8|byte"),
    ("atomic_op(x[:1], 1, 'mul', 0)", ValueError, "mul"),
    ("atomic_fetch_inc_nbi(np.zeros(1), x[:1], 0)", TypeError, "fetch"),
    ("atomic_fetch_inc_nbi(local, x[:1], 0)", ValueError, "fetch"),
    ("atomic_fetch_inc_nbi(read_only[:1], x[:1], 0)", ValueError, "fetch"),
    ("put_signal(x, local, 0, signal, 1, 99)", ValueError, "sigop"),
    ("put_signal(x, local, 0, signal, -1, SIGNAL_SET)", OverflowError, "value"),
    ("put_signal(x, local, 0, np.zeros(1, 'u8'), 1, SIGNAL_SET)", ValueError, "signal"),
    ("wait_until(x[:1], '=>', 0)", ValueError, "cmp"),
    ("wait_until(x[:1], 17, 0)", ValueError, "cmp"),
    ("wait_until(x, '==', 0)", ValueError, "ivar.*one element"),
    ("test_all(x, '==', 0, [0])", ValueError, "status"),
    ("test_all_vector(x, '==', [0])", ValueError, "values"),
    ("clear_lock(lock)", RuntimeError, "hold|held"),
    ("set_lock(local[:1])", ValueError, "lock"),
    ("put(x, local, 0, ctx=CTX_INVALID)", (ValueError, RuntimeError), "ctx|context"),
    ("put(x, local, 0, ctx=TEAM_WORLD)", TypeError, "ctx"),
    ("sum_reduce(x, y, team=TEAM_INVALID)", (ValueError, RuntimeError), "team"),
    ("sync(destroyed)", (ValueError, RuntimeError), "team"),
    ("sync(0)", TypeError, "team"),
    ("zeros(-1)", ValueError, "negative|shape"),
    ("zeros(2.0)", TypeError, "shape|integer"),
    ("zeros(2, object)", TypeError, "object"),
    ("zeros(2, align=3)", ValueError, "align"),
    ("alloc(-1)", ValueError, "count|negative"),
    ("fromalloc(raw, 9)", ValueError, "shape|size"),
]


def scene(npes):
    x, y, real, freed = (shmem.full(8, 3, dtype) for dtype in (int, int, float, int))
    shmem.free(freed)
    read_only = x.view()
    read_only.flags.writeable = False
    with shmem.TEAM_WORLD.split_strided() as team:
        destroyed = shmem.Team(team)
    return {
        **{name: getattr(shmem, name) for name in dir(shmem)},
        "np": np,
        "npes": npes,
        "x": x,
        "y": y,
        "real": real,
        "freed": freed,
        "local": np.full(8, 5),
        "read_only": read_only,
        "misaligned": x.view("u1")[1:9].view(int),
        "past_the_end": np.lib.stride_tricks.as_strided(x, (10**6,)),
        "destroyed": destroyed,
        "signal": shmem.new_signal(),
        "lock": shmem.new_lock(),
        "raw": shmem.alloc(64),
    }


def complaint(call, kind, pattern, names):
    try:
        eval(call, names)
    except Exception as error:
        if isinstance(error, kind) and re.search(pattern, str(error), re.IGNORECASE):
            return None
        return f"{call} raised {error!r}"
    return f"{call} raised nothing"


@pytest.mark.parametrize("npes", [2, 3])
def test_a_bad_call_names_its_cause_and_writes_nothing(me, npes):
    names, complaints = scene(npes), []
    before = {"x": 3, "y": 3, "real": 3, "local": 5, "signal": 0}
    for call, kind, pattern in BAD_CALLS:
        complaints.append(complaint(call, kind, pattern.format(npes=npes), names))
        shmem.barrier_all()
        for name, value in before.items():
            if (names[name][:] != value).any():
                complaints.append(f"{call} wrote to {name}")
                names[name][:] = value
        shmem.barrier_all()
    if any(complaints):
        pytest.fail("\n".join(filter(None, complaints)))


@pytest.mark.parametrize("npes", [1])
def test_no_arguments_crash_a_pe_or_reach_another_block(me):
    """Calls every routine that cannot block, with arguments drawn from a bag of awkward ones."""
    left, names, right = shmem.full(64, 9), scene(1), shmem.full(64, 9)
    x = names["x"]
    arrays = [
        *(names[name] for name in ("x", "y", "real", "freed", "local", "read_only", "misaligned")),
        names["signal"],
        *(x[:1], x[-1:], x[:0], x[::-1], x[::3], x.reshape(2, 4).T, x[..., 0], x.view("u1")[3:]),
        *(x.view("D"), x.view("V64"), np.broadcast_to(x[:1], 100), np.zeros(3, "S0")),
    ]
    numbers = [0, 0, 0, 1, 1, 2, 8, 9, -1, 2**31, 2**61, 2**63 - 1, -(2**63), 2**64]
    others = [None, "sum", "==", 1.5, [], [1, 2], b"x", object(), np.ones(2, object), names["raw"]]
    others += [shmem.CTX_INVALID, shmem.TEAM_WORLD, shmem.TEAM_INVALID, names["destroyed"]]
    wanted = r"i?b?(put|get)|atomic|test(?!_lock)|signal_[^w]|.*(reduce|scan|collect|ptr)$|alltoall"
    wanted += r"|broadcast|[pg]$|pe_|addr_|fromalloc|fence|quiet"
    rng = np.random.default_rng(0)
    for name in filter(re.compile(wanted).match, shmem.__all__):
        function = getattr(shmem, name)
        parameters = inspect.signature(function).parameters.values()
        for _ in range(400):
            arguments = {}
            for p in parameters:
                is_array = p.name in ("target", "source", "fetch", "ivar", "ivars", "signal")
                bag = others if rng.random() < 0.1 else arrays if is_array else numbers
                if p.default is p.empty or rng.random() < 0.4:
                    arguments[p.name] = bag[rng.integers(len(bag))]
            try:
                function(**arguments)
            except (TypeError, ValueError, OverflowError, RuntimeError):
                continue
    assert (left == 9).all() and (right == 9).all()
