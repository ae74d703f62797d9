"""A litmus program as machine code, tried many times on real PEs.

Each access is a volatile, relaxed atomic one. So it becomes one plain load or store, which LLVM
may neither move past another, merge nor drop: any reordering is the CPU's own.
"""

from __future__ import annotations

import ctypes
import functools
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pgaslab import shmem

#: Every trial of a batch has fresh variables, each on a cache line of its own.
BATCH, LINE_WORDS = 1 << 14, 8
#: The words between the PEs' counts of their trials: some CPUs fetch lines in pairs.
COUNT_SPACING = 16
#: How often a PE polls the others' counts before it returns to Python, to handle signals or yield.
LONG_SPIN, SHORT_SPIN = 100_000, 1_000
#: A PE starts each trial after up to this many idle iterations, so that any of them may be first.
JITTER = 128

#: A kind, a variable's number, and a register's name or a number.
Instruction = tuple[str, int, int | str]

# `trials` returns the number of the trial at which it gave up waiting for the others, or `count`.
_FUNCTION = """
define i64 @trials(i64* %memory, i64* %seen, i64* %counts, i64* %delays, i64 %first, i64 %count,
                   i64 %patience) nounwind {{
entry:
  %own = getelementptr i64, i64* %counts, i64 {own}
  br label %arrive
arrive:
  %trial = phi i64 [%first, %entry], [%next, %body]
  %next = add i64 %trial, 1
  %line = mul i64 %trial, {line_words}
  %fresh = getelementptr i64, i64* %memory, i64 %line
  %results = getelementptr i64, i64* %seen, i64 %trial
  %delay_at = getelementptr i64, i64* %delays, i64 %trial
  %delay = load i64, i64* %delay_at
  store atomic volatile i64 %next, i64* %own monotonic, align 8
  br label %look
look:
  %looks = phi i64 [0, %arrive], [%more, %missing]
  %met0 = icmp eq i64 0, 0
{meeting}
  br i1 %met{pes}, label %idle, label %missing
missing:
  %more = add i64 %looks, 1
  %patient = icmp slt i64 %more, %patience
  br i1 %patient, label %look, label %leave
idle:
  %turn = phi i64 [0, %look], [%turned, %idle]
  call void asm sideeffect "", ""()
  %turned = add i64 %turn, 1
  %early = icmp slt i64 %turn, %delay
  br i1 %early, label %idle, label %body
body:
{body}
  %again = icmp slt i64 %next, %count
  br i1 %again, label %arrive, label %leave
leave:
  %reached = phi i64 [%trial, %missing], [%count, %body]
  ret i64 %reached
}}
"""
_MEETING = """
  %count_at{k} = getelementptr i64, i64* %counts, i64 {at}
  %count{k} = load atomic volatile i64, i64* %count_at{k} monotonic, align 8
  %there{k} = icmp sge i64 %count{k}, %next
  %met{then} = and i1 %met{k}, %there{k}"""


class TrialPlan(NamedTuple):
    """PE `pes[k]` runs `code[k]`, on `cores[k]` if there are cores. PEs that are
    `oversubscribed` yield to each other.
    """

    code: tuple[tuple[Instruction, ...], ...]
    registers: tuple[str, ...]
    variables: int
    pes: tuple[int, ...]
    cores: tuple[int, ...]
    oversubscribed: bool


def _body(code: Sequence[Instruction], registers: Sequence[str]) -> Iterator[str]:
    for k, (kind, variable, operand) in enumerate(code):
        if kind.endswith("fence"):
            yield "fence seq_cst" if kind == "fence" else "fence release"
            continue
        yield f"%at{k} = getelementptr i64, i64* %fresh, i64 {variable * BATCH * LINE_WORDS}"
        value = f"%{operand}" if isinstance(operand, str) else operand
        if kind == "load":
            yield f"{value} = load atomic volatile i64, i64* %at{k} monotonic, align 8"
        else:
            yield f"store atomic volatile i64 {value}, i64* %at{k} monotonic, align 8"
    for name in (str(operand) for kind, _, operand in code if kind == "load"):
        yield f"%to_{name} = getelementptr i64, i64* %results, i64 {registers.index(name) * BATCH}"
        yield f"store volatile i64 %{name}, i64* %to_{name}"


def source_of(plan: TrialPlan, rank: int) -> str:
    """The LLVM text of the trials of one of the program's PEs."""
    pes = len(plan.code)
    return _FUNCTION.format(
        own=rank * COUNT_SPACING,
        line_words=LINE_WORDS,
        pes=pes,
        meeting="".join(_MEETING.format(k=k, at=k * COUNT_SPACING, then=k + 1) for k in range(pes)),
        body="\n".join(_body(plan.code[rank], plan.registers)),
    )


@functools.lru_cache(8)
def compiled(source: str) -> tuple[Any, Any]:
    """Give the function, and the engine that must live as long as it does."""
    import llvmlite
    from llvmlite import binding

    if tuple(map(int, llvmlite.__version__.split(".")[:2])) < (0, 45):
        binding.initialize()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    module = binding.parse_assembly(source)
    module.verify()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        jit=True
    )
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 3)
    return signature(engine.get_function_address("trials")), engine


@contextmanager
def on_core(cores: Sequence[int], rank: int) -> Iterator[None]:
    """Keep this thread on its core for a while. Left alone, two PEs may sit on the same one."""
    if not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cores[rank]} & before or before)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def try_batch(plan: TrialPlan, count: int, seconds: float) -> list[tuple[tuple[int, ...], int]]:
    """Make `count` trials, or as many as `seconds` allow. Every PE of the lab calls this.

    PE 0 gives each distinct row of registers and final variables, and how often it came.
    """
    me, pes = shmem.my_pe(), len(plan.pes)
    function = compiled(source_of(plan, plan.pes.index(me)))[0] if me in plan.pes else None
    memory = shmem.zeros((plan.variables, BATCH, LINE_WORDS), "i8")
    seen = shmem.zeros((len(plan.registers) + 1, BATCH), "i8")
    # For each PE, the trials that it has come to and that it has made. Then the flag to stop.
    counts = shmem.zeros((pes + 1, COUNT_SPACING), "i8")
    delays = np.random.default_rng().integers(JITTER, size=BATCH)
    shmem.barrier_all()
    if function is not None:
        rank, shared = plan.pes.index(me), [on_pe_0(array) for array in (memory, seen, counts)]
        addresses, progress = [array.ctypes.data for array in (*shared, delays)], shared[2]
        done, deadline = 0, time.monotonic() + seconds
        with on_core(plan.cores, rank):
            while done < count and not progress[pes, 0]:
                done = function(
                    *addresses, done, count, SHORT_SPIN if plan.oversubscribed else LONG_SPIN
                )
                # The first trial is always made.
                if done < count and progress[:pes, 0].min() > 1 and time.monotonic() > deadline:
                    progress[pes, 0] = 1
                elif plan.oversubscribed:
                    os.sched_yield()
        progress[rank, 1] = done
    shmem.barrier_all()
    if me != 0:
        return []
    made = counts[:pes, 1].min()
    rows = np.concatenate([seen[:-1, :made], memory[:, :made, 0]])
    return list(Counter(zip(*rows.tolist(), strict=True)).items())


def on_pe_0(array: Any) -> Any:
    """PE 0's copy of a symmetric array."""
    if (copy := shmem.ptr(array, 0)) is None:
        raise RuntimeError(
            "this PE shares no memory with PE 0, so they have no cache line in common."
        )
    return copy
