"""Each memory model as a machine, and the search of all that the machine can do.

Every PE carries out its instructions in order, and reads its own waiting stores before memory.

    SC    a store reaches every PE at once
    TSO   it may wait in the PE's buffer first; stores leave the buffer in order
    PSO   as TSO, but stores to different variables may leave in any order
    PC    as TSO, but a store that has left may reach the other PEs one at a time

Under PC a PE's next store stays behind until the last has reached everyone, and all PEs agree on
the order of the stores to one variable.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from pgaslab.models.memory.notation import Code, Instruction, registers, users, variables
from pgaslab.telemetry.tables import name_pes

MODELS = ("SC", "TSO", "PC", "PSO")
MOST_STATES = 300_000

T = TypeVar("T")


class Step(NamedTuple):
    """PE `pe` does `action`. Then memory holds `memory`, and `waiting` lists unfinished stores."""

    pe: int
    action: str
    memory: str
    waiting: str


class _Store(NamedTuple):
    variable: int
    value: int
    #: How many `store_fence`s came before it.
    group: int


class _InFlight(NamedTuple):
    """A store that has yet to reach the PEs in `to`."""

    variable: int
    version: tuple[int, int]
    to: frozenset[int]


class _State(NamedTuple):
    """`copies[pe][variable]` is a version: its place in the variable's order, and its value."""

    pcs: tuple[int, ...]  # each PE's program counter
    registers: tuple[int, ...]
    copies: tuple[tuple[tuple[int, int], ...], ...]
    buffers: tuple[tuple[_Store, ...], ...]
    in_flight: tuple[_InFlight | None, ...]


#: The PE, what it does, whether that is a relaxation that SC forbids, and the state afterwards.
_Move = tuple[int, str, bool, _State]


def _with(items: tuple[T, ...], at: int, item: T) -> tuple[T, ...]:
    return (*items[:at], item, *items[at + 1 :])


def _newest(state: _State, variable: int) -> tuple[int, int]:
    return max(copy[variable] for copy in state.copies)


class Machine:
    """A program under a model."""

    def __init__(self, code: Code, model: str) -> None:
        self._code, self._model = code, model
        self._variables, self._registers = variables(code), registers(code)
        self._readers = [users(code, "load", name) for name in self._variables]

    def explore(self, names: tuple[str, ...]) -> dict[tuple[int, ...], tuple[Step, ...]]:
        """Find every final value of `names`, each with the steps that relax SC least."""
        n, zeros = len(self._code), ((0, 0),) * len(self._variables)
        start = _State((0,) * n, (0,) * len(self._registers), (zeros,) * n, ((),) * n, (None,) * n)
        parents: dict[_State, _Move | None] = {}
        found: dict[tuple[int, ...], tuple[Step, ...]] = {}
        queue: deque[tuple[_State, _Move | None]] = deque([(start, None)])
        while queue:
            state, back = queue.popleft()
            if state in parents:
                continue
            parents[state] = back
            if len(parents) > MOST_STATES:
                raise ValueError(
                    f"Under {self._model} this program has more than {MOST_STATES:,} states. "
                    "Take out a PE or some instructions."
                )
            moves = [move for pe in range(n) for move in self._moves(state, pe)]
            if not moves and (outcome := self._outcome(state, names)) not in found:
                found[outcome] = self._steps(parents, state)
            for pe, action, relaxed, after in reversed(moves):
                if after not in parents:
                    add = queue.append if relaxed else queue.appendleft
                    add((after, (pe, action, relaxed, state)))
        return dict(sorted(found.items()))

    def _moves(self, state: _State, pe: int) -> Iterator[_Move]:
        if state.pcs[pe] < len(self._code[pe]):
            after = state._replace(pcs=_with(state.pcs, pe, state.pcs[pe] + 1))
            yield from self._execute(after, pe, self._code[pe][state.pcs[pe]])
        buffer = state.buffers[pe]
        for k, store in enumerate(buffer):
            if self._may_leave(state, pe, store, buffer[:k]):
                rest = _with(state.buffers, pe, buffer[:k] + buffer[k + 1 :])
                text = f"{self._spell(store.variable, store.value)} leaves the buffer"
                yield from self._publish(state._replace(buffers=rest), pe, store, text, k > 0)
        if (flight := state.in_flight[pe]) is not None:
            for to in sorted(flight.to):
                rest_to = flight.to - {to}
                left = _with(state.in_flight, pe, flight._replace(to=rest_to) if rest_to else None)
                copies = _reach(state, {to}, flight.variable, flight.version)
                text = f"{self._spell(flight.variable, flight.version[1])} arrives from PE {pe}"
                if flight.version < state.copies[to][flight.variable]:
                    text += ", out of date"
                yield to, text, False, state._replace(copies=copies, in_flight=left)

    def _execute(self, state: _State, pe: int, step: Instruction) -> Iterator[_Move]:
        buffer = state.buffers[pe]
        if step.kind == "store_fence":
            yield pe, step.kind, False, state
        elif step.kind == "fence":
            if not buffer and not self._awaits_propagation(state, pe):
                yield pe, step.kind, False, state
        elif step.kind == "load":
            variable = self._variables.index(step.variable)
            own = [store.value for store in buffer if store.variable == variable]
            value = own[-1] if own else state.copies[pe][variable][1]
            loaded = _with(state.registers, self._registers.index(str(step.operand)), value)
            text = f"{step} reads {value}" + (", from its own buffer" if own else "")
            yield pe, text, False, state._replace(registers=loaded)
        else:
            operand, before = step.operand, self._code[pe][: state.pcs[pe]]
            if isinstance(operand, str):
                operand = state.registers[self._registers.index(operand)]
            group = sum(each.kind == "store_fence" for each in before)
            store = _Store(self._variables.index(step.variable), operand, group)
            if self._may_leave(state, pe, store, buffer):
                text = f"{step} overtakes the buffer" if buffer else str(step)
                yield from self._publish(state, pe, store, text, bool(buffer))
            if self._model != "SC":
                held = state._replace(buffers=_with(state.buffers, pe, (*buffer, store)))
                yield pe, f"{step} waits in the buffer", True, held

    def _may_leave(self, state: _State, pe: int, store: _Store, ahead: tuple[_Store, ...]) -> bool:
        if self._model == "PSO":
            return all(k.variable != store.variable and k.group == store.group for k in ahead)
        return not ahead and state.in_flight[pe] is None

    def _publish(
        self, state: _State, pe: int, store: _Store, text: str, overtaking: bool
    ) -> Iterator[_Move]:
        version = (_newest(state, store.variable)[0] + 1, store.value)
        everywhere = _reach(state, set(range(len(self._code))), store.variable, version)
        yield pe, text, overtaking, state._replace(copies=everywhere)
        # Only PEs that load the variable can tell when the store arrives, so others are left out.
        if self._model == "PC" and (others := self._readers[store.variable] - {pe}):
            in_flight = _with(state.in_flight, pe, _InFlight(store.variable, version, others))
            copies = _reach(state, {pe}, store.variable, version)
            after = state._replace(copies=copies, in_flight=in_flight)
            yield pe, f"{text}, on its way", True, after

    def _awaits_propagation(self, state: _State, pe: int) -> bool:
        """A fence also waits for the stores that its PE has seen, as real processors' do."""
        return any(
            flight is not None
            and (writer == pe or state.copies[pe][flight.variable] == flight.version)
            for writer, flight in enumerate(state.in_flight)
        )

    def _outcome(self, state: _State, names: tuple[str, ...]) -> tuple[int, ...]:
        values = dict(zip(self._registers, state.registers, strict=True))
        values |= {name: _newest(state, k)[1] for k, name in enumerate(self._variables)}
        return tuple(values[name] for name in names)

    def _steps(self, parents: dict[_State, _Move | None], state: _State) -> tuple[Step, ...]:
        steps = []
        while (back := parents[state]) is not None:
            memory = [f"{name}={_newest(state, k)[1]}" for k, name in enumerate(self._variables)]
            steps.append(Step(back[0], back[1], " ".join(memory), self._waiting(state)))
            state = back[3]
        return tuple(reversed(steps))

    def _waiting(self, state: _State) -> str:
        buffered = [
            f"{self._spell(store.variable, store.value)} in PE {pe}'s buffer"
            for pe, buffer in enumerate(state.buffers)
            for store in buffer
        ]
        flying = [
            f"{self._spell(flight.variable, flight.version[1])} not yet at {name_pes(flight.to)}"
            for flight in state.in_flight
            if flight is not None
        ]
        return "; ".join(flying + buffered)

    def _spell(self, variable: int, value: int) -> str:
        return f"{self._variables[variable]} = {value}"


def _reach(
    state: _State, pes: set[int], variable: int, version: tuple[int, int]
) -> tuple[tuple[tuple[int, int], ...], ...]:
    """The copies once `version` has reached `pes`. One that has a later version keeps it."""
    return tuple(
        _with(copy, variable, max(copy[variable], version)) if pe in pes else copy
        for pe, copy in enumerate(state.copies)
    )
