"""Every kind of call works on PEs that only a transport reaches."""

import pgaslab

RELAY = """
import ctypes
from pgaslab import core, records, runtime

class Relay:
    '''Reaches the other windows by itself, and delivers puts only when it must.'''

    def __init__(self):
        window = runtime.current().window
        header = np.ndarray((), records.HEADER, window.mapping)
        self.bases = [window.mapping.address + int(at) for at in header["windows"][:npes]]
        self.late, self.bytes = [], 0

    def put(self, pe, offset, address, nbytes, blocking):
        self.late.append((self.bases[pe] + offset, ctypes.string_at(address, nbytes)))
        self.bytes += nbytes

    def get(self, pe, offset, address, nbytes, blocking):
        ctypes.memmove(address, self.bases[pe] + offset, nbytes)

    def update(self, how, pe, offset, width, value, other, fetch):
        return core.update_at(how, self.bases[pe] + offset, width, value, other)

    def quiet(self):
        while self.late:
            address, data = self.late.pop(0)
            ctypes.memmove(address, data, len(data))

    fence = quiet

    def hold(self, array):
        pass

relay = Relay()
"""

PROGRAM = """
right = (me + 1) % npes
assert shmem.ptr(shmem.zeros(1), right) is None and shmem.TEAM_SHARED.n_pes() == 1
x, total, count, lock = shmem.zeros(5000), shmem.zeros(5000), shmem.zeros(1, "i8"), shmem.Lock()
shmem.put(x, np.full(5000, me + 1.0), right)
shmem.barrier_all()
shmem.sum_reduce(total, x)
for _ in range(5):
    with lock:
        shmem.p(count, shmem.g(count, 0) + 1, 0)
shmem.barrier_all()
x[-1].item(), total[-1].item(), shmem.atomic_fetch(count, 0), relay.bytes >= 40000
"""


def test_a_transport_carries_transfers_collectives_and_locks():
    with pgaslab.Lab(3) as lab:
        lab.run(RELAY)
        # Between runs, since the way that PEs meet changes with it.
        lab.client[:].execute("core.use_transport(relay, range(npes))", block=True)
        values = lab.run(PROGRAM, timeout=60).values
    assert values == [(3.0, 6.0, 15, True), (1.0, 6.0, 15, True), (2.0, 6.0, 15, True)]
