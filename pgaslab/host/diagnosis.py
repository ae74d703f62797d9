"""Puts the PEs' states into words: who waits where, for what, and what to do about it."""

from __future__ import annotations

import ast
import linecache

import numpy as np

from pgaslab.dwarf import source
from pgaslab.dwarf.wording import in_c_words, is_c
from pgaslab.errors import DeadlockError, MismatchError, PgasError
from pgaslab.host import c_calls
from pgaslab.host.cluster import Cluster
from pgaslab.host.host import Host
from pgaslab.records import Algorithm, Conflict, Op, Operator, OpFlag, Status
from pgaslab.telemetry.tables import Call, HeldLock, PEState, Place, group_pes, name_pes

_SYMBOLS = ("==", "!=", ">", "<=", "<", ">=")
_ROUTINES = {Op.TEAM_SPLIT: "Team.split", Op.TEAM_DESTROY: "Team.destroy"}
_ROUTINES |= {op: op.name.lower().replace("_", ".", 1) for op in Op if op.name.startswith("UPC_")}
_ROUTINES |= {Op.UPC_READ: "a upc.all_fread", Op.UPC_WRITE: "a upc.all_fwrite or save"}
_ROUTINES |= {Op.UPC_FILE: "a upc file routine", Op.UPC_HASH_MAP: "a method of a upc.HashMap"}
_ROUTINES |= {Op.UPC_AT: "np.add.at or its kin", Op.UPC_TAKE: "np.take", Op.UPC_PUT: "np.put"}
_ON_WHOLE_ARRAYS = {
    Op.ARRAY_ELEMENTWISE: "an elementwise operation on",
    Op.ARRAY_REDUCE: "a reduction of",
    Op.ARRAY_ACCUMULATE: "a scan of",
    Op.ARRAY_SORT: "a sort of",
    Op.ARRAY_MATMUL: "a product of",
    Op.ARRAY_COPY: "a copy or assignment of",
    Op.ARRAY_HALO: "with_halo() on",
    Op.ARRAY_STEP: "an operation on",
}
_IRREGULAR = {Op.UPC_ALL_SEND, Op.UPC_AT, Op.UPC_TAKE, Op.UPC_PUT, Op.UPC_HASH_MAP}
_LOCKINGS = (Op.SET_LOCK, Op.UPC_LOCK)
_LOOPS = ("for", "while")
_UPC_BARRIERS = (Op.UPC_BARRIER, Op.UPC_WAIT)


def _finished(state: PEState) -> bool:
    return state.status is Status.FINISHED or (state.call is not None and state.call.op == Op.END)


def _collective(state: PEState) -> Call | None:
    return state.call if state.call and Op(state.call.op).has(OpFlag.COLLECTIVE) else None


def _c_place(state: PEState) -> Place | None:
    return state.place if state.place and is_c(state.place.file) else None


def _elements(call: Call) -> str:
    try:
        return str(np.dtype(f"{chr(call.kind)}{call.itemsize}"))
    except TypeError:
        return f"{call.itemsize}-byte elements"


class _Snapshot:
    """The PEs at one moment, with the names and locks that their calls refer to."""

    def __init__(self, host: Host | Cluster, states: list[PEState]) -> None:
        self.states, self.run, self.n = states, host.run, host.n
        self.allocations = {entry.id: entry for entry in host.allocations()}
        self.locks = {(lock.home, lock.offset): lock for lock in host.held_locks()}
        self.in_cell = any(state.place and state.place.file.startswith("<") for state in states)

    def element(self, offset: int, count: int = 1, in_c: bool = False) -> str:
        """Name the `count` elements that start `offset` bytes into the heap."""
        for entry in self.allocations.values():
            array = entry.array
            if entry.live and 0 <= offset - array.offset < entry.nbytes:
                name = array.name if " " not in array.name else f"(the array from {array.name})"
                first = (offset - array.offset) // array.dtype.itemsize
                if entry.nbytes == count * array.dtype.itemsize and not array.dtype.names:
                    return name
                if in_c:
                    return name + c_calls.index(array, offset - array.offset, count)
                index = first if count == 1 else f"{first}:{first + count}"
                return f"{name}.flat[{index}]" if len(array.shape) > 1 else f"{name}[{index}]"
        return "?"

    def array_name(self, call: Call) -> str:
        entry = self.allocations.get(call.allocation)
        return f"`{entry.array.name}`" if entry else ""

    def cure_for_lone_thread(self, calls: dict[int, Call]) -> str:
        """Give a sentence if some threads are in a whole-array operation that others left out."""
        if irregular := _IRREGULAR & {call.op for call in calls.values()}:
            alone = " One that works alone reads and assigns to `A[index]`."
            has_index = irregular & {Op.UPC_TAKE, Op.UPC_PUT}
            return "\nA thread that has nothing to give passes []." + (alone if has_index else "")
        call = next((call for call in calls.values() if call.op in _ON_WHOLE_ARRAYS), None)
        if call is None:
            return ""
        name = self.array_name(call).strip("`")
        index = f"write {name}[:] for {name}, as " if name.isidentifier() else ""
        return (
            "\nAn operation on a whole shared array is collective, and an index is one-sided. A "
            f"thread that works\nalone must {index or 'use an index, as '}in `A[:] += 1`, "
            "`A[:].sum()` or `B[:] = A[:]`."
        )

    def holder(self, state: PEState) -> HeldLock | None:
        call = state.call
        return self.locks.get((call.peer, call.offset)) if call and call.op in _LOCKINGS else None

    def spell(self, state: PEState, fully: bool) -> str:
        """Write a PE's call much as the user did; `fully`, with all that PEs must agree on."""
        call, in_c = state.call, _c_place(state)
        assert call is not None
        op = Op(call.op)
        name = c_calls.routine(call, in_c) if in_c else _ROUTINES.get(op, op.name.lower())
        if op is Op.WAIT_UNTIL:
            flags = self.element(call.offset, call.count, bool(in_c)) if call.allocation else "?"
            value = call.value % 2**64 if call.kind == ord("u") else call.value
            test = f" {_SYMBOLS[call.compare]} {value}" if call.has_value else ""
            return f"{name}({flags}{test})"
        if op in (Op.SET_LOCK, Op.CLEAR_LOCK):
            return f"{name}({self.element(call.offset, 1, bool(in_c))})"
        if op is Op.UPC_LOCK:
            lock = self.element(call.offset)
            return f"upc.lock({f'a lock on thread {call.peer}' if lock == '?' else lock})"
        if op in _UPC_BARRIERS:
            return f"{_ROUTINES[op]}({call.value if call.has_value else ''})"
        if op in _ON_WHOLE_ARRAYS:
            return f"{_ON_WHOLE_ARRAYS[op]} the whole shared array {self.array_name(call)}".rstrip()
        if op is Op.ALLOC and call.digest:
            layouts = list(
                dict.fromkeys(
                    s.call.digest
                    for s in self.states
                    if s.call and s.call.op == op and s.call.digest
                )
            )
            which = (
                f", layout {layouts.index(call.digest) + 1}" if fully and len(layouts) > 1 else ""
            )
            return f"a shared array of {call.count} x {_elements(call)}{which}"
        if op is Op.ALLOC and in_c:
            aligned = f", aligned to {call.align}" if call.align else ""
            return f"{name}({call.count} bytes{aligned})"
        if op is Op.ALLOC:
            aligned = f", align={call.align}" if call.align else ""
            return f"an allocation of {call.count} x {_elements(call)}{aligned}"
        parts = []
        if op is Op.FREE and call.allocation in self.allocations:
            parts.append(self.allocations[call.allocation].array.name)
        if op is Op.REDUCE and not in_c:
            name = f"{Operator(call.reduction).name.lower()}_reduce"
        if fully and call.itemsize:
            # In a collect, each PE has a count of its own.
            count = "" if op is Op.COLLECT else f"{call.count} x "
            parts.append(count + _elements(call))
        if fully and op is Op.ALLREDUCE:
            parts += self._reduced(call)
        if fully and op in (Op.BROADCAST, Op.BCAST):
            parts.append(f"root={call.root}")
        tst, sst = call.target_stride, call.source_stride
        if fully and op is Op.ALLTOALL and (tst, sst) != (1, 1):
            name, parts = name if in_c else "alltoalls", [*parts, f"{tst=}, {sst=}"]
        if op is Op.TEAM_SPLIT:
            start, stride, size = call.split_start, call.split_stride, call.split_size
            parts.append(f"{start=}, {stride=}, {size=}" if size else f"xrange={start}")
        if call.algorithm:
            parts.append(f'algorithm="{Algorithm(call.algorithm).name.lower()}"')
        if " " in name:
            return name
        team = f" with {name_pes(call.team)}" if call.team_size < self.n else ""
        return f"{name}({', '.join(parts)}){team}"

    def _reduced(self, call: Call) -> list[str]:
        """Spell an `allreduce`'s arguments. Of an array's shape, only a digest is known."""
        calls = (state.call for state in self.states if state.call and state.call.op == call.op)
        shapes = list(dict.fromkeys(c.digest for c in calls if c.digest and c.count == call.count))
        value = f"an array of {call.count}" if call.digest else "a value that is no array"
        if call.digest and len(shapes) > 1:
            value += f" in shape {shapes.index(call.digest) + 1}"
        name = f'"{Operator(call.reduction).name.lower()}"' if call.reduction else "a function"
        return [value, f"op={name}"]

    def doing(self, state: PEState, fully: bool) -> tuple[str, str, str]:
        """Say what a PE does, for one PE and for several, and where."""
        where = str(state.place or "")
        if state.status is Status.DEAD:
            return "has died", "have died", where
        if state.run != self.run or (state.call and state.call.op == Op.START):
            return "has not started", "have not started", ""
        if _finished(state):
            done = "finished the cell" if self.in_cell else "finished"
            return done, done, ""
        if state.call is not None and state.call.op == Op.PAUSE:
            held = f"held after barrier {state.call.phase}"
            return f"is {held}", f"are {held}", where
        if state.call is not None:
            call = self.spell(state, fully)
            if lock := self.holder(state):
                owner = "itself" if lock.pe == state.pe else f"PE {lock.pe}"
                call += f", held by {owner}" + (
                    f" since line {lock.place.line}" if lock.place else ""
                )
            if fully and _collective(state):
                makes = state.call.op == Op.ALLOC and not _c_place(state)
                verb = ("makes", "make") if makes else ("calls", "call")
                return f"{verb[0]} {call}", f"{verb[1]} {call}", where
            return f"waits in {call}", f"wait in {call}", where
        if state.status is Status.RUNNING and not state.responsive:
            seen = where and f"last seen at {where}"
            return "is in foreign code", "are in foreign code", seen
        if state.status is Status.RUNNING:
            return "is running", "are running", where
        word = "failed" if state.status is Status.FAILED else "stopped"
        return word, word, where

    def table(self, fully: bool = False) -> str:
        groups = group_pes({state.pe: self.doing(state, fully) for state in self.states})
        rows = [(name_pes(pes), key[len(pes) > 1], key[2]) for key, pes in groups.items()]
        who = max(len(row[0]) for row in rows)
        what = max((len(row[1]) for row in rows if row[2]), default=0)
        return "\n".join(f"  {a:{who}}  {b:{what}}    {c}".rstrip() for a, b, c in rows)


def describe(host: Host | Cluster, states: list[PEState] | None = None) -> str:
    """Say where each PE is, one line for each group of PEs that do the same."""
    return _Snapshot(host, states or host.states()).table()


def diagnose(host: Host | Cluster, states: list[PEState]) -> PgasError:
    """Explain why PEs in these states cannot go on."""
    snapshot = _Snapshot(host, states)
    calls = {state.pe: call for state in states if (call := _collective(state))}
    # A PE in shmem_finalize() has done its part, so the fault is that it has left a call out.
    done = [s.pe for s in states if _finished(s) or c_calls.is_finalize(s.call)]
    calls = {pe: call for pe, call in calls.items() if pe not in done} or calls
    if objecting := {pe: c for pe, c in calls.items() if c.conflict}:
        return _barrier_values(snapshot, objecting)
    for call in calls.values():
        team = [pe for pe in call.team if pe in calls and calls[pe].team == call.team]
        sides = group_pes({pe: calls[pe].signature for pe in team})
        if call.op in (Op.ALLOC, Op.FREE) and done:
            sides[0] = done
        if len(sides) > 1:
            return _mismatch(snapshot, sorted(sides.values(), key=len), calls)
    return _deadlock(snapshot, calls)


def _barrier_values(snapshot: _Snapshot, calls: dict[int, Call]) -> MismatchError:
    call = next(iter(calls.values()))
    values = {pe: each.value for pe, each in calls.items() if each.has_value}
    sides = sorted(group_pes(values).values(), key=len)
    cure = "The threads that give a barrier a value must all give the same one."
    if call.conflict == Conflict.WAIT:
        notified = call.notified_value
        cure = f"A value for upc.wait() must be the one that upc.notify() got, which is {notified}."
    elif len(sides) > 1 and len(sides[-1]) > len(sides[-2]):
        sides.pop()
    message = f"the threads disagree on a barrier's value.\n{snapshot.table(True)}\n{cure}"
    return MismatchError(message, [pe for side in sides for pe in side])


def _mismatch(snapshot: _Snapshot, sides: list[list[int]], calls: dict[int, Call]) -> MismatchError:
    ops = {calls[side[0]].op if side[0] in calls else Op.END for side in sides}
    if ops & {Op.ALLOC, Op.FREE}:
        what = "the symmetric heap"
        cure = (
            "Every PE must allocate and free the same arrays, of one size and dtype, in one order."
        )
        if all(_c_place(snapshot.states[pe]) for pe in calls):
            cure = "Every PE must allocate and free the same blocks, of one size, in one order."
        if any(call.op == Op.ALLOC and call.digest for call in calls.values()):
            cure += " A shared array's shape, block, grid and owner must be the same too."
    elif len(ops) > 1:
        what, cure = "a collective", "Every PE must call the same collectives in the same order."
    elif ops & _ON_WHOLE_ARRAYS.keys():
        what = "an operation on a whole shared array"
        cure = (
            "Every thread must do the same to the same arrays, and a private operand must be equal "
            "on all.\nFor values of its own, a thread works on its part, as in `A.local *= me + 1`."
        )
    elif ops & _IRREGULAR:
        what, cure = (
            "an irregular operation",
            "Every thread must do the same to the same array or map.",
        )
    else:
        what, cure = "a collective's arguments", "Every PE must pass the same arguments."
    odd = sides[:-1] if len(sides[-1]) > len(sides[-2]) else sides
    pes = [pe for side in odd for pe in side]
    callers = [pe for side in sides for pe in side if pe in calls]
    branch = _enclosing_branch(snapshot.states[callers[0]].place) if len(ops) > 1 else ""
    if len(ops) > 1 or len({snapshot.states[pe].place for pe in callers}) > 1:
        branch += snapshot.cure_for_lone_thread(calls)
    return MismatchError(
        f"the PEs disagree on {what}.\n{snapshot.table(True)}\n{cure}{branch}", pes
    )


def _deadlock(snapshot: _Snapshot, calls: dict[int, Call]) -> DeadlockError:
    """Give the cure for what lies at the root: locks and flags hold up barriers, as a rule."""
    states = snapshot.states
    locked = {state.pe: lock for state in states if (lock := snapshot.holder(state))}
    flagged = [state.pe for state in states if state.call and state.call.op == Op.WAIT_UNTIL]
    cycle = {pe for pe in locked if _in_cycle(pe, locked)}
    holders = {lock.pe for lock in locked.values()} - set(locked) - set(flagged)
    in_upc = any(state.call and state.call.op == Op.UPC_LOCK for state in states)
    take, release = ("upc.lock()", "upc.unlock()") if in_upc else ("set_lock()", "clear_lock()")
    if all(_c_place(states[pe]) for pe in locked):
        take, release = in_c_words(take), in_c_words(release)
    if twice := [pe for pe, lock in locked.items() if lock.pe == pe]:
        pes, cure = (
            twice,
            f"A lock cannot be taken twice: call {release} before {take} again.",
        )
    elif cycle:
        pes = sorted(cycle)
        cure = f"{name_pes(pes)} each hold a lock that another needs. Take locks in one order."
    elif holders:
        pes = sorted(holders)
        cure = f"{name_pes(pes)} must call {release} before finishing or waiting for the others."
        cure += snapshot.cure_for_lone_thread({pe: calls[pe] for pe in pes if pe in calls})
    elif flagged or not calls:
        pes = flagged or [state.pe for state in states if not _finished(state)]
        cure = (
            "No PE is left to set the flag. A PE waits on its own copy: check that the put or\n"
            "atomic goes to that PE and element, with that value, before the sender waits or ends."
        )
    else:
        pe, call = next(iter(calls.items()))
        pes = [
            other
            for other in call.team
            if other not in calls or calls[other].signature != call.signature
        ]
        who = "Every PE" if call.team_size == len(states) else "Every PE of the team"
        branch = _enclosing_branch(states[pe].place) + snapshot.cure_for_lone_thread(calls)
        cure = f"{who} must call {snapshot.spell(states[pe], False)}.{branch}"
    return DeadlockError(f"no PE can go on.\n{snapshot.table()}\n{cure}", pes)


def _in_cycle(pe: int, locked: dict[int, HeldLock]) -> bool:
    at = pe
    for _ in locked:
        at = locked[at].pe
        if at == pe or at not in locked:
            break
    return at == pe


def _enclosing_branch(place: Place | None) -> str:
    """Quote the branch, or else the loop, that may keep some PEs from a line."""
    if place is None:
        return ""
    enclosing = source.enclosing if is_c(place.file) else _enclosing_in_python
    heads = enclosing(place.file, place.line)
    for head, other in sorted(heads, key=lambda each: each[0].startswith(_LOOPS)):
        inside = f" Line {place.line} is inside {'the else of ' if other else ''}`{head}`"
        if head.startswith(_LOOPS):
            return f"{inside}, which must go round equally often on each."
        return f"{inside}."
    return ""


def _enclosing_in_python(file: str, line: int) -> list[tuple[str, bool]]:
    """Give the heads around a line, innermost first, and whether it is in the `else` of each."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return []
    around = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.If | ast.For | ast.While)
        and node.body[0].lineno <= line <= (node.end_lineno or 0)
    ]
    heads = []
    for node in sorted(around, key=lambda node: -node.lineno):
        if isinstance(node, ast.For):
            heads.append((f"for {ast.unparse(node.target)} in {ast.unparse(node.iter)}:", False))
        elif isinstance(node, ast.While):
            heads.append((f"while {ast.unparse(node.test)}:", False))
        else:
            other = bool(node.orelse) and line >= node.orelse[0].lineno
            heads.append((f"if {ast.unparse(node.test)}:", other))
    return heads
