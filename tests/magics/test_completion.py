"""Tab, Shift+Tab and `?` see the PEs' names, in a Jupyter kernel."""

import pytest

pytestmark = pytest.mark.slow

SET_UP = '''%%spmd
import time
halo, flag = shmem.zeros(8, "i8"), shmem.zeros(1, "i8")
halo_left, Grid = halo[:4], upc.shared(12, block=3)
history = {"steps": 3}
if me == 2:
    hidden_on_two = 2j
def relax(field, omega=1.5):
    """Smooth a field."""
    return field * omega
'''


def ask(kernel, request):
    kernel.request = request
    return kernel.reply()


def tab(kernel, text):
    """The ways in which the front end would finish the word before `|`, or at the end."""
    before, _, after = text.partition("|")
    reply = ask(kernel, kernel.client.complete(before + after, len(before)))
    assert reply["cursor_end"] == len(before)
    line = before[: reply["cursor_start"]].rpartition("\n")[2]
    return {line + match for match in reply["matches"]}


@pytest.fixture(scope="module")
def ready(kernel):
    kernel.value("import pgaslab\npgaslab.magics.inquiry.PATIENCE_SECONDS = 50\nhall = 1")
    kernel.value(SET_UP)
    return kernel


@pytest.fixture
def busy(ready):
    ready.value("%%spmd --background --out held\nshmem.wait_until(flag, '==', 1)\nflag[0] = 0")
    yield ready
    assert ready.value("held.done()") == "False"
    ready.value("for pe in range(4): pgaslab.current().put('flag', 1, pe)\nheld.result(50);")


ALWAYS = [
    ("%%spmd\nhal", {"halo", "halo_left"}),
    ("%%spmd --no-trace\ny = 1 + hist|\nz = 2", {"y = 1 + history"}),
    ("%%spmd\nhidd", {"hidden_on_two"}),
    ("%%spmd\nhaze = 1\nhaz", {"haze"}),
    ("%%spmd\nnpe", {"npes"}),
    ("%%spmd\nhalo.fla", {"halo.flags", "halo.flat", "halo.flatten"}),
    ("%%spmd\nGrid.lo", {"Grid.local", "Grid.local_indices"}),
    ("%%spmd\nshmem.barrier_", {"shmem.barrier_all"}),
    ("%%spmd\nupc.MY", {"upc.MYTHREAD"}),
    ("%%spmd\nf('#', np.linalg.no", {"f('#', np.linalg.norm"}),
    ("%%spmd\nshmem.put(halo[:1], (1,),\nct", {"ctx="}),
    ("%%spmd\nimport itertoo", {"import itertools"}),
    ("%%spmd --no-t", {"%%spmd --no-trace"}),
    ("%%spmd --push np,hal", {"%%spmd --push np,hall"}),
    ("%%spmd --pull hist", {"%%spmd --pull history"}),
    ("%%spmd --gather hist", {"%%spmd --gather history"}),
    ("%%spmd --scatter hal", {"%%spmd --scatter hall"}),
    ("%%spmd --shar", {"%%spmd --share"}),
    ("%pgas resta", {"%pgas restart"}),
    ("%pgas start -n 4 --emu", {"%pgas start -n 4 --emulate"}),
    ("%pgas start --bind s", {"%pgas start --bind socket"}),
    ("%pgas affinity G", {"%pgas affinity Grid"}),
    ("%pgas traffic --variable=f", {"%pgas traffic --variable=flag"}),
    ("y = %shmem_get h", {"y = %shmem_get halo", "y = %shmem_get halo_left"}),
    ("%shmem_put halo[0], hal", {"%shmem_put halo[0], hall"}),
    ("%shmem_put halo, 1, orig", {"%shmem_put halo, 1, origin="}),
    ("%shmem_atomic comp", {"%shmem_atomic compare_swap"}),
    ("%shmem_atomic inc, fl", {"%shmem_atomic inc, flag"}),
    ("hal", {"hall"}),
]


@pytest.mark.parametrize("state", ["ready", "busy"])
def test_names_and_flags_complete(request, state):
    kernel = request.getfixturevalue(state)
    assert [(text, tab(kernel, text)) for text, _ in ALWAYS] == ALWAYS


def test_the_pes_own_objects_are_asked_and_the_last_run_stays(ready):
    ready.value("before = pgaslab.current().last_run")
    assert tab(ready, "%%spmd\nhistory.ke") == {"history.keys"}
    assert tab(ready, "%%spmd\nhidden_on_two.im") == {"hidden_on_two.imag"}
    assert tab(ready, "%%spmd\nrelax(halo, ome") == {"relax(halo, omega="}
    assert ready.run("%%spmd\nrelax?").text == "relax(field, omega=1.5)\n\nSmooth a field.\n"
    assert "return field * omega" in ready.run("%%spmd\nrelax??").text
    assert ready.run("%%spmd\n?hidden_on_two").text == "On PE 2: hidden_on_two = 2j\n"
    assert "'relax'" in ready.run("%%spmd\nrelx?").text.replace("`", "'")
    assert ready.value("pgaslab.current().last_run is before") == "True"


def test_a_question_comes_after_the_rest_of_its_cell_and_never_from_a_string(ready):
    shown = ready.run("%%spmd\nfresh = shmem.zeros((2, 3))\nfresh?")
    assert shown.text == "fresh: an array of float64, of shape (2, 3)\n"
    assert ready.run("%%spmd\nlen('''\nwhy?\n''')").text == "[PEs 0-3] 6\n"


def test_the_library_is_explained_while_the_pes_are_busy(busy):
    assert busy.run("%%spmd\nshmem.put?").text.startswith("shmem.put(target, source, pe, ")
    assert "the lab is busy" in busy.run("%%spmd\nrelax?").text
    code = "%%spmd\nupc.forall(range(3), "
    shown = ask(busy, busy.client.inspect(code, len(code)))["data"]["text/plain"]
    assert shown.startswith("upc.forall(indices, affinity=None")
    assert "int" in ask(busy, busy.client.inspect("hall", 4))["data"]["text/plain"]


def test_an_attribute_that_hangs_or_raises_costs_only_its_completions(ready):
    ready.value("""%%spmd
class Odd:
    slow = property(lambda self: time.sleep(600))
    bad = property(lambda self: 1 / 0)
odd = Odd()""")
    assert tab(ready, "%%spmd\nodd.") == {"odd.slow", "odd.bad"}
    assert tab(ready, "%%spmd\nodd.bad.rea") == set()
    ready.value("pgaslab.magics.inquiry.PATIENCE_SECONDS = 0.3")
    assert tab(ready, "%%spmd\nodd.slow.rea") == set()
    ready.value("pgaslab.magics.inquiry.PATIENCE_SECONDS = 50")
    assert ready.run("%%spmd\nlen(halo)").text == "[PEs 0-3] 8\n"


def test_without_a_lab_the_library_completes_and_nothing_starts(own_kernel):
    own_kernel.value("%reload_ext pgaslab")
    assert tab(own_kernel, "%%spmd\nshmem.zer") == {"shmem.zeros"}
    assert "symmetric array of zeros" in own_kernel.run("%%spmd\nshmem.zeros?").text
    assert "no lab is running" in own_kernel.run("%%spmd\nupc.THREADS?").text
    assert own_kernel.value("import pgaslab; pgaslab.current() is None") == "True"
    assert own_kernel.value("'THREADS' in vars(pgaslab.upc)") == "False"
