"""`%%spmd --lang c`."""

import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.linux, pytest.mark.slow]

ECHO = """#include <stdio.h>
int count = N;
int main(int argc, char **argv) { while (*++argv) printf("<%s>", *argv); }"""


def test_the_examples_in_the_docs_run(kernel):
    page = (Path(__file__).parents[2] / "docs/c.md").read_text()
    cells = re.findall(r"```python\n(.*?)```", page, re.S)
    assert cells
    for cell in cells:
        assert kernel.run(cell).ok, kernel.shown


@pytest.mark.parametrize(
    ("flags", "printed"),
    [
        ("--cflags -O1 -DN=3 --args -n 'a b' --verbose", "<-n><a b><--verbose>"),
        ("""--args "--out 'x y' $HOME" --cflags "-O1 -DN=3" """, "<--out><x y><$HOME>"),
    ],
)
def test_words_reach_the_compiler_and_main(kernel, flags, printed):
    assert kernel.run(f"%%spmd --lang c {flags} --pull count --out run\n{ECHO}").ok, kernel.shown
    assert kernel.value("run.stdout[3], [int(k) for k in count]") == repr((printed, [3] * 4))


def test_an_error_has_the_cells_number_and_line(kernel):
    shown = kernel.run(f"%%spmd --lang c\n{ECHO}")
    assert shown.error.startswith(f"CompileError: cell {kernel.count} does not compile.")
    assert shown.error.count("error:") == shown.error.count(f"<cell {kernel.count}>:3:13:") == 1
    assert "Add --lang c" in kernel.run("%%spmd --args 1\npass").text


def test_checking_a_cell_of_functions_reports_only_once_they_run(kernel):
    shown = kernel.run("%%spmd --lang c --check\nint calls;\nint next_call() { return ++calls; }")
    assert shown.ok and "The checker" not in str(shown.displays)
    shown = kernel.run("%%spmd --check\nassert next_call() == 1")
    assert shown.ok and "saw every access" in str(shown.displays)


def test_varied_names_are_macros_or_arguments(kernel):
    shown = kernel.run("""%%spmd --lang c --vary MS=1,30 k=2 --args {k} --repeats 1 --out timed
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) { puts("noise"); return usleep(1000 * MS * atoi(argv[1])); }""")
    assert shown.ok and "noise" not in shown.text, shown
    assert kernel.value("(timed.data.seconds >= timed.data.MS * 2e-3).tolist()") == "[True, True]"
