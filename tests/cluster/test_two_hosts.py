"""One lab over real ssh, two PEs on each of two hosts: everything that holds on one machine."""

import numpy as np
import pytest

from pgaslab.kernels.sorting import random_keys
from tests.views.random_accesses import SHAPES, Program


@pytest.fixture(scope="module")
def cell(site, open_notebook):
    hostfile = site.folder / "two hosts"
    hostfile.write_bytes(b"# ours\r\nnode1:2\r\n\r\nnode2 slots=2\r\n")
    notebook = open_notebook()
    try:
        # A folder that the other hosts do not have.
        notebook("os.chdir(__import__('tempfile').mkdtemp())")
        started = notebook(f"%pgas start --hostfile '{hostfile}' --bind core")
        assert "Started a lab of 4 PEs on node1, node2." in started.text
        notebook("lab = pgaslab.current()")
        yield notebook
        notebook("%pgas stop")
        site.assert_clean()
    finally:
        notebook.close()


def test_data_crosses_the_link_and_is_counted_exactly(cell, site):
    before = site.hosts.traffic("node2")[0]
    cell("""%%spmd --out run
x = shmem.zeros(1 << 19, "i8")
shmem.put(x, np.full(x.size, me + 1), (me + 1) % npes)
shmem.barrier_all()
int(x[-1])""")
    assert cell("run.values").value == [4, 1, 2, 3]
    assert (cell("run.traffic").value == np.roll(np.eye(4), 1, axis=1) * (4 << 20)).all()
    assert site.hosts.traffic("node2")[0] - before > 4 << 20
    events = cell("run.events.query('op == \"put\"').sort_values('pe')").value
    assert events[["pe", "peer", "line"]].values.tolist() == [[k, (k + 1) % 4, 3] for k in range(4)]


def test_marks_and_collectives_of_all_hosts_are_joined(cell):
    for seed in range(3):
        program = Program(seed, 4)
        cell(f"lab.run({program.setup!r}); run = lab.run({program.text!r})")
        for name in SHAPES:
            program.compare(name, cell(f"pgaslab.views.affinity(run, {name!r}).data").value)
    cell("""%%spmd --out run
shmem.collect(y, x, me)
upc.all_gather(upc.shared(4, block=0), upc.shared(4), 8)""")
    expected = 8 * (np.arange(4)[:, None] + np.array([1, 0, 0, 0]))
    assert (cell("run.collective_traffic").value == expected).all()


def test_the_irregular_kernels_are_right_and_their_data_crosses_the_link(cell):
    # Each PE has more items than one round carries.
    sizes = {"histogram": 300_000, "index_gather": 300_000, "sample_sort": 300_001}
    sizes |= {"kmer": 20_000, "bfs": 5000}
    found = {}
    for module, size in sizes.items():
        cell(f"run = lab.run('import pgaslab; pgaslab.kernels.{module}.run({size})')")
        assert cell("[report.verified for report in run.values]").value == [True] * 4
        assert cell("run.collective_traffic[:2, 2:].sum()").value > size
        found[module] = cell("run.values[3].result").value
    keys = random_keys(range(300_000))
    assert found["histogram"] == np.bincount(keys % 75_000).max()
    assert found["index_gather"] == ((keys % 75_000) ** 2 + 1).sum() % 2**32
    assert found["sample_sort"] == np.median(random_keys(range(300_001)))


def test_the_memory_models_keep_to_one_host(cell):
    assert cell("lab.litmus('SB', trials=200).count(fenced=True)").value == 0
    assert "on one host, and the lab has 2" in cell.attempt("lab.litmus('WRC')").message
    assert "this lab spans several" in cell.attempt("lab.false_sharing()").message
    cell("%%spmd --out run\nw = shmem.zeros(1); shmem.p(w, 1, 0)")
    assert "2 transfers between hosts" in cell("pgaslab.models.mesi(run).notes[1]").value


def test_shaking_works_across_hosts(cell):
    code = """%%spmd --shake 1 --out run
z = shmem.zeros(1, "i8")
shmem.p(z, 7, (me + 2) % npes)
shmem.{}()
int(z[0])"""
    cell(code.format("sync_all"))
    assert 0 in cell("run.values").value
    cell(code.format("barrier_all"))
    assert cell("run.values").value == [7] * 4


def test_phases_of_all_hosts_share_one_clock(cell):
    phases = cell("lab.run('import time; time.sleep(0.3 * (me == 3))').phases").value
    assert phases["leave"].min() >= phases["arrive"].max() >= 0.3


@pytest.mark.parametrize(("order", "lines"), [("pass", [[4, 8]]), ("shmem.fence()", [])])
def test_the_checker_follows_flags_and_locks_between_hosts(cell, order, lines):
    cell(f"""%%spmd --check --out run
x, flag, total, lock = shmem.zeros(4), shmem.zeros(1, "i8"), shmem.zeros(1), shmem.Lock()
far = (me + 2) % npes
shmem.put(x, np.ones(4), far)
{order}
shmem.atomic_inc(flag, far)
shmem.wait_until(flag, "==", 1)
seen = x.sum()
with lock: shmem.p(total, shmem.g(total, 3) + seen, 3)""")
    assert cell("[each.lines for each in run.findings], run.complete").value == (lines, True)


def test_the_checker_sees_the_loads_of_c_on_every_host(cell):
    cell("""%%spmd --lang c --check --out run
#include <shmem.h>
long inbox[4], copy;
int main(void) {
    shmem_init();
    if (shmem_my_pe() == 0) shmem_long_p(&inbox[2], 1, 3);
    shmem_sync_all();
    copy = inbox[2];
}""")
    (message,) = cell("[each.message for each in run.findings]").value
    assert "put at line 6 is not complete when PE 3 reads inbox[2] at line 8" in message
    assert "call shmem_quiet()" in message


def test_a_post_mortem_reaches_every_host(cell):
    cell("""import contextlib
with contextlib.suppress(pgaslab.PEError):
    lab.run("def f(k): 1 // (k - me); shmem.barrier_all()\\nf(3)")""")
    text = cell("lab.debug(commands=['shmem.barrier_all()', 'k * me', 'pe 0', 'all k - me'])").text
    assert text.startswith("PE 3 raised ZeroDivisionError") and "\n9\nPE 0 was stopped" in text
    assert "doing it alone" in text and text.endswith("[PE 2] 1\n[PE 3] 0\n")


def test_the_heap_magics_reach_every_host(cell):
    cell("%%spmd\ny = shmem.zeros(4, 'i8')")
    cell("%shmem_put y[1:3], [7, 8], pe=3")
    assert cell("%shmem_atomic fetch_add, y[1], 2, pe=3").value == 7
    assert cell("%shmem_get y").value.tolist() == [[0] * 4] * 3 + [[0, 9, 8, 0]]
    assert "y" in cell("lab.heap()['name'].tolist()").value
    assert "Did you mean 'y'" in cell.attempt("lab.get('yy')").message
    assert cell("lab.push(k=5); lab.run('k *= me'); lab.pull('k')").value == [0, 5, 10, 15]


def test_data_goes_to_every_host_and_comes_back(cell):
    cell("import numpy as np; A, items = np.arange(35.0).reshape(5, 7), list('abcdef')")
    shown = cell("""%%spmd --share A --block 2,* --scatter items --gather items --out run
from mpi4py import MPI
A.local[:] += shmem.allreduce(len(items))
MPI.COMM_WORLD.size""")
    assert (cell("run.values").value, "one rank" in shown.text) == ([4] * 4, False)
    assert cell("items").value == list("abcdef")
    cell("%shmem_put A[4, 6], 0")
    assert cell("lab.get('A').ravel().tolist()").value == [*range(6, 40), 0]
    assert cell("lab.get('A', index=np.s_[1:4:2, 6]).tolist()").value == [19, 33]


def test_the_notebooks_atomics_and_those_of_running_pes_exclude_each_other(cell):
    cell("""
lab.run("count, stop = shmem.zeros(1, 'i8'), shmem.zeros(1, 'i8')")
future = lab.submit('''
added = 0
while not shmem.test(stop, "==", 1):
    for _ in range(100): shmem.atomic_inc(count, 3)
    shmem.quiet()
    added += 100
added''')
while not lab.get('count', 3)[0]:
    time.sleep(0.01)
for _ in range(200):
    %shmem_atomic add, count[0], 1, pe=3
for pe in range(4): lab.put('stop', 1, pe)
added = sum(future.result(60).values)""")
    assert cell("int(lab.get('count', 3)[0]) - added").value == 200


def test_output_comes_from_other_hosts_even_from_their_children(cell):
    said = cell("lab.run('import os; print(me); os.system(\"uname -n\")').stdout")
    assert said.value == ["0\nnode1\n", "1\nnode1\n", "2\nnode2\n", "3\nnode2\n"]
    assert "[PE 3] 3" in said.text


def test_busy_pes_can_be_watched_and_released(cell):
    cell("""
future = lab.submit('''
flag = shmem.zeros(1, "i8")
print("waiting")
shmem.g(flag, (me + 2) % npes)
shmem.wait_until(flag, "==", 1)''')
def seen():
    trace = lab._source().trace(100)
    return trace and trace.running and trace.traffic.sum() == 32 and future._submission.output
while not seen():
    time.sleep(0.02)""")
    assert cell("pgaslab.views.affinity(lab, 'flag').data['read_by'].tolist()").value == [
        ((pe + 2) % 4,) for pe in range(4)
    ]
    assert "wait in wait_until(flag == 1)" in cell("%pgas status").text
    cell("for pe in range(4): lab.put('flag', 1, pe)\nfuture.result(60)")


def test_stepping_holds_every_host_and_the_time_held_does_not_count(cell):
    cell("""began = time.monotonic()
future = lab.submit('''
import time
v = shmem.zeros(1, "i8")
for k in (10, 20, 30):
    time.sleep(0.2 * (me == 3))
    shmem.p(v, k + me, (me + 2) % npes)
    shmem.barrier_all()''', step=True)
seen, held = [], future.wait(60)
while held:
    seen.append((future.barrier, lab.get("v").ravel().tolist()))
    time.sleep(0.5)
    held = future.step(60)
run, took = future.result(60), time.monotonic() - began""")
    assert cell("seen").value == [(k // 10, [k + 2, k + 3, k, k + 1]) for k in (10, 20, 30)]
    assert 0.59 < cell("run.seconds").value < cell("took").value - 1.5
    cell("future = lab.submit('shmem.barrier_all(); 1 / 0', step=True); future.wait(60)")
    cell("future.cancel(); future.wait(60)")
    assert cell("lab.run('shmem.barrier_all(); me').values").value == [0, 1, 2, 3]


def test_a_deadlock_and_a_mismatch_are_explained(cell):
    stuck = cell.attempt("%%spmd\nif me != 3:\n    shmem.barrier_all()")
    assert (stuck.kind, stuck.pes) == ("DeadlockError", [3])
    assert "Line 3 is inside `if me != 3:`" in stuck.message
    odd = cell.attempt("%%spmd\nz = shmem.zeros(8 + (me == 2))")
    assert (odd.kind, odd.pes) == ("MismatchError", [2])
    failed = cell.attempt("%%spmd\n1 / (me - 3)\nshmem.barrier_all()")
    assert (failed.kind, failed.pes) == ("PEError", [3])
    assert cell("lab.run('shmem.barrier_all(); me').values").value == [0, 1, 2, 3]


def test_an_interrupt_stops_every_host_and_keeps_the_variables(cell):
    stopped = cell.attempt("""
import signal, threading
def interrupt():
    while not feed.running or feed.trace(1).traffic.sum() < 32 or not feed.trace(1).running:
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGINT)
feed = lab._source()
threading.Thread(target=interrupt).start()
lab.run('''
kept = shmem.full(1, me, "i8")
shmem.g(kept, 0)
while me == 3: pass
shmem.barrier_all()''')""")
    assert stopped.kind == "KeyboardInterrupt"
    assert cell("lab.run('int(kept[0])').values").value == [0, 1, 2, 3]


def test_interrupting_what_a_pe_started_spares_its_hosts_agent(cell):
    cell("lab.run('spared = shmem.full(1, me + 1)')")
    failed = cell.attempt("%%spmd\nimport os\n1 / (me - 1)\nos.system('sleep 60')")
    assert (failed.kind, failed.pes) == ("PEError", [1]) and "stuck" not in failed.message
    # Each agent is a child of its host's first PE. In a lab's first run, it looks like the run's.
    cell("for pe in range(4): lab._scheduler.engines.interrupt_children(pe, 3600)")
    assert cell("lab.get('spared', index=0).tolist()").value == [1, 2, 3, 4]


def test_status_and_the_affinity_view_say_where_the_pes_are_pinned(cell):
    real = cell("lab.run('import os; os.uname()[1], *os.sched_getaffinity(0)').values").value
    status = [line.split()[:3] for line in cell("%pgas status").text.splitlines()]
    cell("lab.run('w = shmem.zeros(4)')")
    ticks = cell("pgaslab.views.affinity(lab, 'w')._panels()[0][1].y.ticks").value
    for pe, (host, core) in enumerate(real):
        assert [str(pe), host, str(core)] in status
        assert ticks[pe + 0.5].startswith(f"PE {pe}: {host}, core {core}")


def test_the_bandwidth_view_sets_pairs_within_a_host_beside_pairs_across(cell):
    cell("sweep = lab.bandwidth(ops='put', sizes='8,4K', repeats=1, progress=False)")
    curves = cell("set(pgaslab.views.bandwidth(sweep).data['curve'])").value
    assert {name.removesuffix(", shared core") for name in curves} == {
        "put, PE 0 → 1, within a host, delivered",
        "put, PE 0 → 2, across hosts, delivered",
        "local copy, hot",
    }
    assert cell("sweep.machine['batching']").value is True
    assert "Batching is on" in cell("repr(sweep)").value


def test_repeating_the_start_is_harmless_and_another_is_refused(cell):
    assert "Already running" in cell("%pgas start --hosts node1,node2 --bind core").text
    assert "%pgas restart --hosts node1`" in cell.attempt("%pgas start --hosts node1").message


def test_nothing_but_mpi_crosses_the_link_in_the_clear(cell):
    # On the login node's own bridge, which carries only these hosts' traffic.
    seen = cell("""
import socket
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
tap.setsockopt(socket.SOL_SOCKET, 33, 1 << 25)
tap.bind(("node2", 0))
lab.run("s = shmem.zeros(64, 'u1'); print('private words'); 'private words'")
lab.put("s", np.frombuffer(b"private words".ljust(64), "u1"), 3, origin=3)
lab.get("s", 3)
shmem_bytes = "np.frombuffer(b'public words'.ljust(64), 'u1')"
lab.run(f"if me == 0: shmem.put(s, {shmem_bytes}, 2)")
tap.setblocking(False)
packets = []
while True:
    try:
        packets.append(tap.recv(1 << 17))
    except BlockingIOError:
        break
b"".join(packets)""").value
    assert b"public words" in seen
    assert b"private words" not in seen


def test_mpi_alone_starts_on_this_machine_and_listens_only_on_loopback(open_notebook):
    notebook = open_notebook(UCX_TLS="sm,self", UCX_NET_DEVICES="all")
    try:
        notebook("lab = pgaslab.Lab(2, launcher='mpi')")
        assert notebook("lab.run('shmem.barrier_all(); me').values").value == [0, 1]
        listening = notebook("""
import psutil
ours = [p for p in psutil.Process().children(True) if "controller" in str(p.cmdline())]
lines = [line for p in [psutil.Process(), *ours] for line in p.net_connections()]
{line.laddr.ip for line in lines if line.status == "LISTEN"}""")
        assert listening.value == {"127.0.0.1"}
        notebook("lab.stop()")
    finally:
        notebook.close()


def test_a_profile_joins_the_hosts_regions_and_times(cell):
    program = "x = shmem.zeros(1)\nwith pgaslab.region(f'r{me}'): shmem.g(x, 3 - me)"
    profile = cell(f"lab.run({program!r}, events=99).profile()").value
    assert profile.query("op == 'get'").sort_values("pe")["region"].tolist() == [
        f"r{pe}" for pe in range(4)
    ]
    assert np.allclose(profile.groupby("pe")["seconds"].sum(), profile["seconds"].sum() / 4)


def test_the_studies_tell_the_hosts_apart(cell):
    cell("pairs = lab.pairs(size='4K', repeats=1, progress=False)")
    across = cell("(pairs.summary()['share'] == 'network').tolist()").value
    assert across == [False, True, True, True, True, False]
    cell("roofline = lab.roofline(size='8M', pes=4, repeats=1, progress=False)")
    moved = cell("roofline.data.query('loop == \"copy\"').eval('rate * seconds').item()").value
    assert moved * 1e9 == pytest.approx(4 * 16 * (8 << 20))
    cell("%%spmd --vary n=0.01 --repeats 1 --out slow\n__import__('time').sleep(n * me)")
    assert cell("slow.data['seconds'].item()").value >= 0.03


def test_a_c_program_reaches_hosts_that_share_no_folder(cell):
    cell("""%%spmd --lang c --out run
#include <shmem.h>
#include <stdio.h>
long inbox[1 << 20], total;
int main(void) {
    shmem_init();
    int me = shmem_my_pe();
    shmem_long_p(&inbox[999999], 10 + me, (me + 2) % 4);
    shmem_long_atomic_add(&total, me, 3);
    shmem_barrier_all();
    printf("%ld", inbox[999999]);
}""")
    assert cell("run.stdout").value == ["12", "13", "10", "11"]
    assert cell("%shmem_get total").value.tolist() == [0, 0, 0, 6]
