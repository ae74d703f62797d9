"""Random programs, and their races by brute force: a graph of every step, searched pair by pair.

It shares nothing with the detector: no clocks, no shadow memory, and bytes as plain sets.
"""

import itertools
import random
from dataclasses import dataclass, field

import networkx as nx

SIZE = 24
SETUP = f"""\
import time
x, y = shmem.zeros({SIZE}, "i4"), shmem.zeros({SIZE}, "i4")
u = upc.shared({SIZE}, "i4", block=3)
flags, lock = shmem.zeros(64, "u8"), shmem.new_lock()
buf, contexts, taken = np.zeros({SIZE}, "i4"), [None, shmem.Ctx.create()], []
pair = shmem.TEAM_WORLD.split_strided(0, 1, 2)
"""


@dataclass(eq=False)
class Access:
    """`kind` is "load", "store", "relaxed", "update" (a put or an atomic) or "unordered"."""

    name: str
    bytes: set
    writes: bool
    kind: str
    target: int
    context: int = 0
    atomic: bool = False
    step: object = None


@dataclass(eq=False)
class Step:
    pe: int
    line: int
    accesses: list = field(default_factory=list)
    fences: int | None = None
    quiets: int | None = None
    publishes: bool = False
    #: For a flag that is set: its context, its PE, and the step that waits for it.
    flag: tuple | None = None


class Program:
    def __init__(self, seed, npes):
        self.random, self.npes = random.Random(seed), npes
        self.lines, self.steps = SETUP.splitlines(), []
        self.edges, self.sections, self.flags = [], {}, 0
        moves = [self.access] * 9 + [self.order] * 3 + [self.handoff] * 4 + [self.meet, self.locked]
        for _ in range(self.random.randint(4, 18)):
            self.random.choice(moves)(self.random.randrange(npes))
        self.lines.append("taken")
        self.text = "\n".join(self.lines)

    def step(self, pe, code, *accesses, **effects):
        self.lines.append(f"if me == {pe}: {code}")
        self.steps.append(Step(pe, len(self.lines), list(accesses), **effects))
        for access in accesses:
            access.step = self.steps[-1]
        return self.steps[-1]

    def view(self, name, owner, count):
        """A slice of `count` elements, and its bytes."""
        step = self.random.choice([1, 1, 2, 3])
        first = self.random.randrange(min(SIZE - (count - 1) * step, 5))
        chosen = range(first, first + (count - 1) * step + 1, step)
        text = f"{name}[{chosen.start}:{chosen.stop}:{step}]"
        return text, {(owner, 4 * k + byte) for k in chosen for byte in range(4)}

    def transfer(self, pe, routine, target, context):
        """The arguments of a put or a get, and its accesses."""
        count, putting = self.random.choice([1, 2, 3, 7]), routine.startswith("put")
        near_name = self.random.choice(["buf", "buf", "y"])
        near, near_bytes = self.view(near_name, pe, count)
        far, far_bytes = self.view("x", target, count)
        waits = not routine.endswith("nbi")
        near_kind = "unordered" if not waits else "load" if putting else "store"
        far_kind = "update" if putting else "load" if waits else "unordered"
        return f"{far}, {near}" if putting else f"{near}, {far}", (
            Access("x", far_bytes, putting, far_kind, target, context),
            Access(near_name, near_bytes, not putting, near_kind, pe, context),
        )

    def access(self, pe):
        pick, target = self.random.choice, self.random.randrange(self.npes)
        context, form = (
            pick([0, 0, 1]),
            pick(["transfer"] * 4 + ["plain"] * 3 + ["byte", "add", "upc"]),
        )
        writes = pick([True, False])
        kind = "store" if writes else "load"
        if form == "transfer":
            routine = pick(["put", "get", "put_nbi", "get_nbi"])
            sides, accesses = self.transfer(pe, routine, target, context)
            self.step(pe, f"shmem.{routine}({sides}, {target}, ctx=contexts[{context}])", *accesses)
        elif form == "plain":
            name = pick(["x", "x", "y", "buf"])
            text, touched = self.view(name, pe, pick([1, 2, 5]))
            code = f"{text} = 1" if writes else f"{text}.sum()"
            self.step(pe, code, Access(name, touched, writes, kind, pe))
        elif form == "byte":
            at = self.random.randrange(20)
            code = f"shmem.ptr(x, {target}).view('u1')[{at}]" + " = 1" * writes
            self.step(pe, code, Access("x", {(target, at)}, writes, kind, target))
        elif form == "add":
            text, touched = self.view("x", target, 1)
            access = Access("x", touched, True, "update", target, context, atomic=True)
            self.step(pe, f"shmem.atomic_add({text}, 1, {target}, contexts[{context}])", access)
        else:
            at = self.random.randrange(7)
            owner = at // 3 % self.npes
            kind = "relaxed" if writes and owner != pe else kind
            self.step(pe, f"u[{at}]" + " = 1" * writes, Access("u", {at}, writes, kind, owner))

    def order(self, pe):
        context = self.random.choice([0, 0, 1])
        if self.random.random() < 0.5:
            self.step(pe, f"shmem.fence(contexts[{context}])", fences=context, publishes=True)
        else:
            self.step(pe, f"shmem.quiet(contexts[{context}])", quiets=context, publishes=True)

    def handoff(self, pe):
        target = self.random.choice([other for other in range(self.npes) if other != pe])
        context, flag = self.random.choice([0, 0, 1]), f"flags[{self.flags}:{self.flags + 1}]"
        self.flags += 1
        if self.random.random() < 0.6:
            self.order(pe)
        if self.random.random() < 0.6:
            sent = self.step(pe, f"shmem.atomic_set({flag}, 1, {target}, contexts[{context}])")
        else:
            sides, accesses = self.transfer(pe, "put", target, context)
            signal = f"{flag}, 1, shmem.SIGNAL_ADD, ctx=contexts[{context}]"
            sent = self.step(pe, f"shmem.put_signal({sides}, {target}, {signal})", *accesses)
        sent.flag = context, target, self.step(target, f"shmem.wait_until({flag}, '==', 1)")

    def meet(self, _):
        call = self.random.choice(
            ["shmem.barrier_all()", "shmem.sync_all()", "pair.sync()", "split"]
        )
        members = range(2 if call == "pair.sync()" else self.npes)
        effects = {"publishes": True, "quiets": None if "sync" in call else 0}
        arrive, leave = ("upc.notify()", "upc.wait()") if call == "split" else ("pass", call)
        arrivals = [self.step(pe, arrive, **effects) for pe in members]
        if call == "split":
            self.access(self.random.randrange(self.npes))
        leavings = [self.step(pe, leave, **effects) for pe in members]
        self.edges += itertools.product(arrivals, leavings)

    def locked(self, pe):
        number = len(self.sections)
        taking = self.step(
            pe, f"shmem.set_lock(lock); taken.append((time.monotonic_ns(), {number}))"
        )
        self.access(pe)
        self.sections[number] = (
            taking,
            self.step(pe, "shmem.clear_lock(lock)", quiets=0, publishes=True),
        )

    def races(self, taken):
        """Give each race's lines and variable, for a run whose PEs took the lock at these times."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self.steps)
        graph.add_edges_from(self.edges)
        for pe in range(self.npes):
            nx.add_path(graph, [step for step in self.steps if step.pe == pe])
        graph.add_edges_from((step, step.flag[2]) for step in self.steps if step.flag)
        order = [self.sections[number] for _, number in sorted(itertools.chain(*taken))]
        graph.add_edges_from((one[1], other[0]) for one, other in itertools.pairwise(order))
        accesses = [access for step in self.steps for access in step.accesses]
        after = {
            access: {
                later for end in self.ends(access) for later in {end, *nx.descendants(graph, end)}
            }
            for access in accesses
        }
        return {
            (frozenset((a.step.line, b.step.line)), a.name)
            for a, b in itertools.combinations(accesses, 2)
            if a.name == b.name and a.bytes & b.bytes
            if (a.writes or b.writes) and not (a.atomic and b.atomic)
            if b.step not in after[a] and a.step not in after[b] and not self.in_line(a, b)
        }

    def later(self, step, until=None):
        last = until.line if until else len(self.lines) + 1
        return [each for each in self.steps if each.pe == step.pe and step.line < each.line < last]

    def ends(self, access):
        """The steps at which an access is known to be complete."""
        step = access.step
        if access.kind == "load":
            return [step]
        if access.kind == "store":
            return [each for each in self.later(step) if each.publishes]
        ends = [each for each in self.later(step) if each.quiets == access.context]
        if access.kind == "unordered":
            return ends
        for each in self.later(step):
            same = each.flag and each.flag[:2] == (access.context, access.target)
            if same and self.fenced(access, each):
                ends.append(each.flag[2])
        return [*ends, step.flag[2]] if step.flag else ends

    def fenced(self, access, until):
        return any(each.fences == access.context for each in self.later(access.step, until))

    def in_line(self, a, b):
        """Whether one PE's accesses are in order though the first may not be complete."""
        if a.step.pe != b.step.pe:
            return False
        if a.kind in ("store", "relaxed"):
            return True
        context = b.context if b.kind == "update" else 0
        follows = b.kind in ("update", "store") and context == a.context
        return a.kind == "update" and follows and self.fenced(a, b.step)
