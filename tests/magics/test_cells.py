"""`%%spmd` and the `%shmem_*` magics in a Jupyter kernel."""

import base64
import re
import time
from pathlib import Path

import pytest

from pgaslab.colours import in_colour


def test_identical_output_and_values_appear_once(kernel):
    shown = kernel.run("%%spmd\nshmem.barrier_all()\nprint('hello')\nme // 3")
    assert shown.text == "[PEs 0-3] hello\n[PEs 0-2] 0\n[PE 3] 1\n"
    assert in_colour("[PE 3]", 3) in shown.raw
    assert kernel.run("%%spmd\nme;").text == ""


def test_a_long_list_of_numbers_fills_its_lines(kernel):
    lines = kernel.run("%%spmd\nlist(range(50))").text.splitlines()
    assert len(lines) == 3
    assert "".join(line.removeprefix("[PEs 0-3] ") for line in lines) == str(list(range(50)))


def test_arrays_that_only_print_alike_are_not_merged(kernel):
    shown = kernel.run("%%spmd\nlong = np.zeros(5000); long[2500] = me == 3; long")
    assert [line.split("]")[0] for line in shown.text.splitlines()] == ["[PEs 0-2", "[PE 3"]


def test_output_streams_while_the_cell_runs(kernel):
    kernel.send("""%%spmd
import os
if me == 2: print("early")
if me == 1: print("half", end="", flush=True)
while not os.path.exists("go"): time.sleep(0.01)
""")
    kernel.read(until=lambda shown: "[PE 2] early" in shown.text and "half" in str(shown.displays))
    (kernel.folder / "go").touch()
    shown = kernel.read()
    assert shown.text == "[PE 2] early\n[PE 1] half\n"
    assert shown.displays[-1] == {}


def test_plots_and_rich_values_are_shown(kernel):
    shown = kernel.run("""%%spmd
from IPython.display import HTML
if me == 1:
    import matplotlib.pyplot as plt
    plt.plot([1, 3, 2])
    print("drawn")
HTML("<b>all</b>")
""")
    plot, value = (data for data in shown.displays if set(data) - {"text/plain"})
    assert base64.b64decode(plot["image/png"]).startswith(b"\x89PNG")
    assert value["text/html"] == "<b>all</b>"
    assert shown.text == "[PE 1] drawn\n[PE 1]\n[PEs 0-3]\n"


def test_ipython_syntax_works_on_a_pe(kernel):
    assert "[PE 2] from 2" in kernel.run("%%spmd\n!echo from {me}").text
    assert "line 3" in kernel.run("%%spmd\n%time k = 1\n1 / 0").error


def test_an_error_shows_only_the_users_frames_with_the_notebooks_line_numbers(kernel):
    shown = kernel.run("%%spmd --out failed\nif me == 1:\n    {}['key']\nshmem.barrier_all()")
    assert not shown.ok
    assert shown.error.startswith("PEError: PE 1 raised KeyError.\n")
    files = [line for line in shown.error.splitlines() if "File" in line]
    assert files == [f'  File "<cell {kernel.count}>", line 3, in <module>']
    assert kernel.value("failed.values") == "[None, None, None, None]"


def test_a_deadlock_names_the_cell_and_quotes_the_condition(kernel):
    error = kernel.run("%%spmd\nif me != 1:\n    shmem.barrier_all()").error
    assert error.startswith("DeadlockError: no PE can go on.\n")
    assert f"cell {kernel.count}, line 3" in error
    assert "`if me != 1:`" in error
    assert "File" not in error


def test_a_name_that_only_the_notebook_has_suggests_push(kernel):
    kernel.run("rounds = 3")
    assert "--push rounds" in kernel.run("%%spmd\nrounds").error
    assert "--push" not in kernel.run("%%spmd\nnowhere").error


def test_push_pull_and_out(kernel):
    kernel.run("a, scale, me = 5, 2, 'the notebook'\ndef f(v):\n    return scale * v + me")
    assert kernel.run("%%spmd --push a,f --pull b --out run --no-trace\nb = f(a)").ok
    assert kernel.value("b, run.seconds > 0") == "([10, 11, 12, 13], True)"
    kernel.run("scale = 3")
    assert kernel.run("%%spmd --push f --pull b\nb = f(a)").ok
    assert kernel.value("b") == "[15, 16, 17, 18]"


def test_a_pushed_function_keeps_its_cell_and_source(kernel):
    kernel.run("def broken():\n    return 1 / 0")
    home = kernel.count
    error = kernel.run("%%spmd --push broken\nbroken()").error
    assert f'"<cell {home}>", line 2, in broken\n    return 1 / 0' in error


def test_lab_run_in_a_notebook_shows_no_frames_of_ours(kernel):
    error = kernel.run("import pgaslab\npgaslab.current().run('1 / 0')").error
    assert error.startswith("PEError: PEs 0-3 raised ZeroDivisionError.")
    assert error.count("File") == 1


def test_the_stop_button_stops_every_pe_and_keeps_the_state(kernel):
    kernel.send("""%%spmd
kept = shmem.full(1, me, "i8")
if me == 0: shmem.barrier_all()
if me == 1: time.sleep(600)
while True: pass
""")
    kernel.read(until=lambda shown: "line 5" in str(shown.displays))
    kernel.manager.interrupt_kernel()
    error = kernel.read().error
    assert error.startswith("KeyboardInterrupt")
    assert "File" not in error
    for pes, line in (("PE 0", 3), ("PE 1", 4), ("PEs 2, 3", 5)):
        assert any(pes in row and f"line {line}" in row for row in error.splitlines())
    assert kernel.run("%%spmd\nshmem.barrier_all(); kept[0] == me").text == "[PEs 0-3] np.True_\n"


def test_interrupts_at_any_moment_never_break_the_lab(kernel):
    cell = "get_ipython().run_cell_magic('spmd', '', 'shmem.barrier_all()')"
    for pause in (0, 0.002, 0.005, 0.01, 0.02, 0.05):
        kernel.send(f"print('go', flush=True)\nwhile True: {cell}")
        kernel.read(until=lambda shown: shown.text)
        time.sleep(pause)
        kernel.manager.interrupt_kernel()
        assert "KeyboardInterrupt" in kernel.read().error
        assert kernel.run("%%spmd\nshmem.barrier_all(); 1").text == "[PEs 0-3] 1\n"


def test_timeout(kernel):
    assert kernel.run("%%spmd --timeout 0.3\ntime.sleep(600)").error.startswith("RunTimeoutError")


def test_a_background_cell_returns_at_once_and_the_notebook_can_release_it(kernel):
    kernel.run("%%spmd\nflag = shmem.zeros(1, 'i8')")
    cell = "if me == 0: shmem.wait_until(flag, shmem.CMP_EQ, 7); print('released')"
    assert kernel.run(f"%%spmd --background --out later\n{cell}").ok
    assert "busy with cell" in kernel.run("%pgas status").text
    kernel.send("%shmem_put flag, 7, pe=0\nlater.result(30).stdout[0]")
    shown = kernel.read()
    assert shown.result == r"'released\n'"
    kernel.read(until=lambda shown: "has finished" in str(shown.displays))
    assert "released" in shown.displays[-1]["text/plain"]


def test_an_interrupt_ends_the_background_cell_that_another_waits_behind(kernel):
    kernel.run("%%spmd --background --out endless\ntime.sleep(600)")
    kernel.send("%%spmd\nme")
    kernel.read(until=lambda shown: "Waiting for cell" in str(shown.displays))
    kernel.manager.interrupt_kernel()
    assert kernel.read().error.startswith("KeyboardInterrupt")
    assert kernel.value("endless.cancelled()") == "True"


def test_the_heap_magics(kernel):
    kernel.run("%%spmd\nx = shmem.zeros(6, 'i8')\ncounter = shmem.zeros(2, 'i8')")
    assert kernel.run("k = 2\n%shmem_put x[k:k + 3], [7, 8, {0: 9}[0]], pe=k  # a comment").ok
    assert kernel.value("y = %shmem_get x, pe=2\ny.tolist()") == "[0, 0, 7, 8, 9, 0]"
    assert kernel.value("y = %shmem_get x[3]\ny.tolist()") == "[0, 0, 8, 0]"
    kernel.run("def f(v):\n    %shmem_put counter[1], v, pe=0, origin=3\nf(4)")
    assert kernel.run("%shmem_atomic or, counter[1], 1, pe=0").ok
    assert kernel.value("old = %shmem_atomic fetch_add, counter[1], 1, pe=0\nint(old)") == "5"
    assert "counter" in kernel.value("%shmem_heap")


@pytest.mark.sampled(5)
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("%%spmd --pussh a\n1", "Did you mean '--push'"),
        ("%%spmd --push roundz\n1", "the notebook has no 'roundz'"),
        ("%%spmd --pull absent\n1;", "'absent' is not defined on PEs 0-3"),
        ("%%spmd --out 2x\n1", "not a variable's name"),
        ("%%spmd --timeout never\n1", "not a number of seconds"),
        ("%%spmd --background --pull a\n1", "later cell"),
        ("%%spmd -n 2\n1", "`%pgas restart -n 2` replaces it"),
        ("%%spmd -n 0\n1", "0"),
        ("%pgas start -n 100000", "256"),
        ("%pgas start -n four", "not a whole number"),
        ("%pgas start --heap lots", "512M"),
        ("%pgas restart --heap lots", "512M"),
        ("%pgas restart -n -1", "-1"),
        ("%pgas start --heap '1g", "quotation"),
        ("%pgas bandwidth --sizes huge", "huge"),
        ("%pgas affinity taget", "Did you mean 'target'"),
        ("%pgas strat", "Did you mean 'start'"),
        ("%pgas stop now", "unknown word 'now'"),
        ("%%spmd --share absent\ntarget[:] = 1", "the notebook has no 'absent'"),
        ("%%spmd --pull x --gather x\ntarget[:] = 1", "choose one"),
        ("%%spmd --background --gather x\ntarget[:] = 1", "Gather in a later cell"),
        ("%%spmd --block 2\ntarget[:] = 1", "--share"),
        ("%shmem_put target, 1", "pe="),
        ("%shmem_put target, 1, pe=4", "0 to 3"),
        ("%shmem_put taget, 1, pe=0", "target"),
        ("%shmem_put target, 1, pe=0, orign=1", "Did you mean 'origin'"),
        ("%shmem_put target[9], 1, pe=0", "target has shape (2,)"),
        ("%shmem_put target, missing, pe=0", "in the notebook"),
        ("%shmem_put target = 1", "Write it like"),
        ("%shmem_get target + 1", "not an array's name"),
        ("%shmem_get target[", "cannot read"),
        ("%shmem_atomic fetchadd, target[0], 1, pe=0", "Did you mean 'fetch_add'"),
    ],
)
def test_a_bad_line_is_refused_in_one_line_and_changes_nothing(kernel, code, words):
    kernel.run("%%spmd\ntarget = shmem.zeros(2)")
    shown = kernel.run(code)
    (refusal,) = (shown.error or shown.text).splitlines()
    assert not shown.ok
    assert words in refusal
    assert kernel.run("%%spmd\nbool(target.any())").text == "[PEs 0-3] False\n"


def test_the_examples_in_the_docs_run(kernel):
    page = (Path(__file__).parents[2] / "docs/magics.md").read_text()
    cells = re.findall(r"```python\n(.*?)```", page, re.S)
    assert cells
    for cell in cells:
        assert kernel.run(cell).ok, kernel.shown


def test_network_shows_the_run_as_modelled_and_bad_flags_run_nothing(kernel):
    shown = kernel.run(
        "%%spmd --network torus --latency 2us --bandwidth 1GB/s\nshmem.barrier_all(); unrun = True"
    )
    words = shown.displays[-1]["text/plain"]
    assert words.startswith("On torus:2x2 (modelled)")
    assert "latency 2 µs, bandwidth 1 GB/s" in words
    for flags, cause in (
        ("--network torsu", "Did you mean 'torus'"),
        ("--network ring --latency 5", "not a latency"),
        ("--latency 2us", "--emulate"),
        ("--network ring --step", "would have to wait"),
    ):
        shown = kernel.run(f"%%spmd {flags}\nunrun = False")
        assert not shown.ok and cause in shown.text
    assert kernel.run("%%spmd\nassert unrun").ok


def test_shake_shows_its_seed_and_a_missing_quiet(kernel):
    shown = kernel.run(
        "%%spmd --shake 1 --out run\nz = shmem.zeros(1, int)\nshmem.p(z, 7, me)\nint(z[0])"
    )
    assert "Shaking with seed 1" in shown.text
    assert kernel.value("run.values, run.shake") == "([0, 0, 0, 0], 1)"
    assert "'one' is not a seed" in kernel.run("%%spmd --shake one\nme").text


def test_check_shows_its_report_as_text(kernel):
    cell = '%%spmd --check\nd = {}\nd["<b>"] = shmem.zeros(1)\nshmem.p(d["<b>"], me, 0)'
    (report,) = kernel.run(cell).displays
    assert "Race: PE 0's put at line 4 races with PE 1's" in report["text/plain"]
    assert "&lt;b&gt;" in report["text/html"]
    assert "<b>" not in report["text/html"]
    assert "line 4 | shmem.p(d[&quot;&lt;b&gt;&quot;], me, 0)" in report["text/html"]
    (report,) = kernel.run("%%spmd --check\ndel d").displays
    assert report["text/plain"] == "The checker saw every access, and found no mistake."


@pytest.mark.slow
def test_data_is_shared_scattered_and_gathered(kernel):
    kernel.run("import numpy as np\nM, items = np.arange(20).reshape(4, 5), list('abc')")
    flags = "--share M --block *,1 --grid 2x2 --scatter items --gather items,M"
    shown = kernel.run(f"%%spmd {flags}\nM.local[:] *= 2\nitems *= 2\nM.block, M.grid")
    assert shown.text == "[PEs 0-3] ((2, 1), (2, 2))\n"
    assert kernel.value("''.join(items), int(M.sum())") == "('aabbcc', 380)"
    kernel.run("%shmem_put M[1:, 0], -1")
    assert kernel.value("column = %shmem_get M[:, 0]\ncolumn.tolist()") == "[0, -1, -1, -1]"
