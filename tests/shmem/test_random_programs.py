"""Seeded random programs, run on the PEs and in a sequential model of all their heaps."""

import numpy as np
import pytest

from pgaslab import shmem

LANE = 240
ATOMICS = {"add": np.add, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
REDUCTIONS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "xor": np.bitwise_xor}


class World:
    """The real heap beside the model. Every PE draws the whole program and plays its own part.

    Between barriers, each lane of each heap belongs to one PE and the counters take only one
    commutative operator, so the program has one right answer.
    """

    def __init__(self, me, npes, seed):
        self.me, self.npes, self.rng = me, npes, np.random.default_rng([seed, npes])
        self.model = self.draw((npes, npes, LANE))
        self.counted = self.draw((npes, 4))
        self.heap, self.counters = shmem.array(self.model[me]), shmem.array(self.counted[me])

    def draw(self, shape):
        return self.rng.integers(-(2**63), 2**63, shape)

    def pick(self, options):
        return list(options)[self.rng.integers(len(options))]

    def one_sided_phase(self):
        turn, operator = self.rng.integers(self.npes), self.pick(ATOMICS)
        for _ in range(12 * self.npes):
            origin, pe = self.rng.integers(self.npes, size=2)
            lane, mine = (origin + turn) % self.npes, origin == self.me
            self.pick([self.transfer, self.transfer, self.atomic])(mine, pe, lane)
            k, value = self.rng.integers(4), self.draw(1)
            self.counted[pe, k : k + 1] = ATOMICS[operator](self.counted[pe, k : k + 1], value)
            if mine:
                shmem.atomic_op(self.counters[k : k + 1], value[0], operator, pe)
                shmem.quiet()

    def transfer(self, mine, pe, lane):
        name = self.pick(["put", "put_nbi", "iput", "get", "get_nbi", "iget"])
        start, stop = sorted(self.rng.integers(LANE + 1, size=2))
        step = self.pick([1, 1, 2, 7])
        modelled = self.model[pe, lane, start:stop:step]
        remote, local, strides = self.heap[lane, start:stop:step], self.draw(modelled.size), {}
        if name.startswith("i"):
            remote, strides = self.heap[lane, start:stop], {"tst" if "put" in name else "sst": step}
        if "put" in name:
            modelled[:] = local
        if mine:
            buffers = (remote, local) if "put" in name else (local, remote)
            getattr(shmem, name)(*buffers, pe, **strides)
            shmem.quiet()
            assert np.array_equal(local, modelled), name

    def atomic(self, mine, pe, lane):
        k, value = self.rng.integers(LANE), self.draw(1)
        word, modelled = self.heap[lane, k : k + 1], self.model[pe, lane, k : k + 1]
        old, op = modelled[0], self.pick([*ATOMICS, "set", "hit", "miss"])
        if op != "miss":
            modelled[:] = ATOMICS[op](modelled, value) if op in ATOMICS else value
        if mine and op in ("hit", "miss"):
            assert shmem.atomic_compare_swap(word, old ^ (op == "miss"), value[0], pe) == old
        elif mine:
            assert shmem.atomic_fetch_op(word, value[0], op, pe) == old

    def collective_phase(self):
        start = self.rng.integers(self.npes)
        step = self.pick([1, 1, 2, -1])
        members = range(start, self.npes if step > 0 else -1, step)
        n, half = len(members), self.heap.size // 2
        size = self.rng.integers(half // n + 1)
        flat = self.model.reshape(self.npes, -1)
        sources = flat[members, half:].copy()
        kind = self.pick(["broadcast", "reduce", "fcollect", "alltoall", "sum_inscan"])
        options = {}
        if kind == "broadcast":
            options = {"root": self.rng.integers(n), "algorithm": self.pick([None, "flat", "tree"])}
            result = sources[options["root"], :size]
        elif kind == "reduce":
            algorithm = self.pick([None, "flat", "tree", "ring"])
            options = {"op": self.pick(REDUCTIONS), "algorithm": algorithm}
            result = REDUCTIONS[options["op"]].reduce(sources[:, :size])
        elif kind == "fcollect":
            result = sources[:, :size].ravel()
        elif kind == "alltoall":
            result = sources[:, : n * size].reshape(n, n, size).swapaxes(0, 1).reshape(n, n * size)
        else:
            result = sources[:, :size].cumsum(axis=0)
        flat[members, : result.shape[-1]] = result
        with shmem.TEAM_WORLD.split_strided(start, step, n) as team:
            if team:
                target, source = self.heap.reshape(2, half)
                getattr(shmem, kind)(target, source, size=size, team=team, **options)

    def check(self):
        shmem.barrier_all()
        assert np.array_equal(self.heap, self.model[self.me])
        assert np.array_equal(self.counters, self.counted[self.me])
        shmem.barrier_all()


@pytest.mark.parametrize("npes", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_program_ends_as_the_sequential_model_does(me, npes, seed):
    world = World(me, npes, seed)
    for _ in range(40):
        world.pick([world.one_sided_phase, world.collective_phase, world.collective_phase])()
        world.check()
