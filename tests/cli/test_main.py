"""The command line as a whole: help, and one-line refusals."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from pgaslab.cli import main


def test_the_installed_command_lists_its_commands_and_version(shell):
    command = [str(Path(sys.executable).with_name("pgaslab"))]
    assert shell.call("--version", command=command).stdout == f"pgaslab {version('pgaslab')}\n"
    listed = re.findall(r"^  (\w+) ", shell.call(command=command).stdout, re.MULTILINE)
    assert {"lab", "run", "bench", "doctor"} <= set(listed)


@pytest.mark.parametrize("command", ["lab", "run", "bench", "doctor"])
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as ending:
        main([command, "--help"])
    assert ending.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: pgaslab {command}")


@pytest.mark.parametrize(
    ("words", "pattern"),
    [
        ("rnu", "Did you mean run"),
        ("run -n 0 prog.py", r"\b1\b"),
        ("run -n 100000 prog.py", r"\b256\b"),
        ("run -n four prog.py", "'four' is not a whole number"),
        ("run prog.py -n 2", "before the program"),
        ("run -n 2", "name the program"),
        ("run -n 2 -m", "name the program"),
        ("run -n 2 --heap lots prog.py", "lots"),
        ("run -n 2 --timeout 0 prog.py", "above 0"),
        ("run -n 2 --timeout nan prog.py", "above 0"),
        ("run -n 2 --timout=3 prog.py", "Did you mean --timeout"),
        ("run -n 2 --timout 3 prog.py", "Did you mean --timeout"),
        ("run -n 2 absent.py", "absent.py.*No such file"),
        ("run -n 2 .", "directory"),
        ("run -n 2 lesson.ipynb", "cannot read 'lesson.ipynb'"),
        ("run -n 2 wide.py", "UTF-16"),
        ("lab prog.py", "is a file"),
        ("doctor now", "unknown argument 'now'"),
    ],
)
def test_bad_usage_is_refused_in_one_line(tmp_path, monkeypatch, capsys, words, pattern):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # or `run` would set it for later tests too
    Path("prog.py").write_text("")
    Path("wide.py").write_text("print(1)", encoding="utf-16")
    with pytest.raises(SystemExit) as ending:
        main(words.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert ending.value.code == 2
    assert re.search(pattern, line)


def test_the_administrators_cap_binds_scripts(shell):
    shell.env["PGASLAB_MAX_PES"] = "2"
    done = shell.run(3, "")
    assert (done.returncode, "PGASLAB_MAX_PES" in done.stderr) == (2, True)
