"""What PEs print: labelled, merged, in order, and cut when it floods."""

import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgaslab
from pgaslab.lab.merge import HOLD_SECONDS, Merger
from pgaslab.lab.screen import as_text
from pgaslab.launch.output import Text


def test_each_pe_keeps_its_own_text(lab, capsys):
    run = lab.run("import sys\nprint('é', me, end='')\nprint('oops', file=sys.stderr)")
    assert run.stdout == ["é 0", "é 1", "é 2"]
    assert run.stderr == ["oops\n"] * 3
    shown = capsys.readouterr()
    assert sorted(shown.out.splitlines()) == ["[PE 0] é 0", "[PE 1] é 1", "[PE 2] é 2"]
    assert "oops" in shown.err


def test_output_before_an_error_appears_once(lab, capsys):
    with pytest.raises(pgaslab.PEError) as caught:
        lab.run("print('step', me)\nshmem.barrier_all()\nif me == 2: 1 / 0")
    lines = sorted(capsys.readouterr().out.splitlines())
    assert lines == [f"[PE {pe}] step {pe}" for pe in range(3)]
    assert caught.value.run.stdout == [f"step {pe}\n" for pe in range(3)]
    assert lab.run("pass").stdout == [""] * 3


def test_output_of_child_processes_and_bad_bytes_is_kept(lab):
    run = lab.run("import os\nos.system('echo child')\nos.write(1, b'\\xff\\n');")
    assert run.stdout == ["child\n\ufffd\n"] * 3


def test_closing_stdout_does_not_silence_later_runs(lab):
    lab.run("import sys; sys.stdout.close()")
    assert lab.run("print(me)").stdout == ["0\n", "1\n", "2\n"]


@pytest.mark.slow
def test_a_million_lines_are_cut_with_an_exact_count(lab, capsys):
    run = lab.run("for k in range(1_000_000 if me == 0 else 3): print(k)")
    head, count, tail = re.split(r"\.\.\. ([\d,]+) lines left out \.\.\.\n", run.stdout[0])
    numbers = [int(line) for line in (head + tail).split()]
    assert len(numbers) + int(count.replace(",", "")) == 1_000_000
    assert numbers[:3] + numbers[-2:] == [0, 1, 2, 999_998, 999_999]
    assert run.stdout[1] == "0\n1\n2\n"
    shown = capsys.readouterr().out
    assert "lines left out" in shown
    assert shown.count("\n") < 10_000


def test_one_endless_line_is_cut(lab):
    text = lab.run("print('x' * 20_000_000)").stdout[0]
    (count,) = re.findall(r"([\d,]+) bytes left out", text)
    assert text.count("x") + int(count.replace(",", "")) == 20_000_000


@pytest.mark.linux
def test_a_flood_between_runs_does_not_stay_on_the_disk(lab, until):
    path = lab.run("import os; os.readlink('/proc/self/fd/1')").values[0]
    lab.client[0].execute("import os; os.ftruncate(1, 1 << 30)", block=True)
    until(lambda: os.path.getsize(path) == 0)
    assert lab.run("print(me)").stdout[0] == "0\n"


def merged(*texts):
    merger = Merger(len(texts))
    for pe, text in enumerate(texts):
        merger.add(pe, Text("stdout", text), 0.0)
    return as_text(merger.finish(0.0), False)


def test_identical_lines_appear_once_even_among_different_ones():
    assert merged("a\nsame\n", "b\nc\nsame\n", "same\n") == (
        "[PE 0] a\n[PE 1] b\n[PE 1] c\n[PEs 0-2] same\n"
    )


def test_matrices_that_start_alike_stay_whole():
    assert merged("[[0]\n [1]]\n", "[[0]\n [2]]\n") == (
        "[PE 0] [[0]\n[PE 0]  [1]]\n[PE 1] [[0]\n[PE 1]  [2]]\n"
    )


def test_a_progress_bar_leaves_only_its_last_state():
    assert merged("\r10%\r50%\r100%\r\ndone") == "[PE 0] 100%\n[PE 0] done\n"


def test_a_line_waits_only_a_moment_for_the_other_pes():
    merger = Merger(2)
    merger.add(0, Text("stdout", "alone\n"), 0.0)
    assert merger.take(HOLD_SECONDS / 2) == []
    assert as_text(merger.take(HOLD_SECONDS), False) == "[PE 0] alone\n"


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.text("ab \n", min_size=1, max_size=6))))
def test_merging_never_loses_repeats_or_reorders_a_pes_text(writes):
    merger, said = Merger(3), []
    for tick, (pe, text) in enumerate(writes):
        merger.add(pe, Text("stdout", text), tick * 0.1)
        said += merger.take(tick * 0.1)
    said += merger.finish(1e6)
    for pe in range(3):
        written = "".join(text for writer, text in writes if writer == pe)
        written += "\n" * (written[-1:] not in ("", "\n"))
        assert "".join(each.what.text for each in said if pe in each.pes) == written
