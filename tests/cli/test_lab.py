"""`pgaslab lab`: the course is copied, the user's changes are safe, and JupyterLab serves it."""

import json
import os
import signal
import socket
import sysconfig
import urllib.request

import nbformat
import pytest
import websocket

from pgaslab.cli import course
from pgaslab.exercises.notebooks import checks_of, parse
from tests.views.browser import listens


@pytest.fixture
def original(tmp_path):
    folder = tmp_path / "original"
    (folder / "data").mkdir(parents=True)
    (folder / ".ipynb_checkpoints").mkdir()
    for name in ("a.ipynb", "b.ipynb", "data/c.csv", ".ipynb_checkpoints/a.ipynb"):
        (folder / name).write_text("first")
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_an_upgrade_renews_only_what_the_user_left_alone(tmp_path, original):
    folder = tmp_path / "new" / "course"
    assert course.install(original, folder) == []
    assert contents(folder) == {"a.ipynb": "first", "b.ipynb": "first", "data/c.csv": "first"}
    (folder / "a.ipynb").write_text("mine")
    (folder / "data/c.csv").unlink()
    for name in ("a.ipynb", "b.ipynb"):
        (original / name).write_text("second")
    for _ in range(2):
        assert course.install(original, folder) == ["a.ipynb"]
        assert contents(folder) == {"a.ipynb": "mine", "b.ipynb": "second", "data/c.csv": "first"}


@pytest.mark.parametrize("ledger", ["", "[1]", '{"a.ipynb": null}'])
def test_files_of_unknown_origin_are_kept(tmp_path, original, ledger):
    folder = tmp_path / "course"
    (folder / "data/c.csv").mkdir(parents=True)
    (folder / "a.ipynb").write_text("mine")
    (folder / "b.ipynb").symlink_to(tmp_path / "elsewhere")
    (folder / ".pgaslab-course.json").write_text(ledger)
    assert course.install(original, folder) == ["a.ipynb", "b.ipynb", "data/c.csv"]
    assert contents(folder) == {"a.ipynb": "mine"}


def test_the_course_without_solutions_checks_the_same_and_keeps_changed_files(tmp_path):
    originals = sorted(course.source().glob("*.ipynb"))
    course.install(course.source(), tmp_path)
    changed = tmp_path / originals[0].name
    changed.write_text("mine")
    assert course.install(course.source(), tmp_path, solutions=False) == [changed.name]
    assert not course.has_solutions(tmp_path)
    for original in originals[1:]:
        copy = tmp_path / original.name
        nbformat.validate(nbformat.read(copy, 4))
        checks = checks_of(parse(original.read_bytes()))
        assert checks and checks_of(parse(copy.read_bytes())) == checks
        text = "\n".join(cell.source for cell in nbformat.read(copy, 4).cells)
        assert "<b>Solution" not in text and not any(check.body in text for check in checks)
    assert course.install(course.source(), tmp_path) == [changed.name]
    assert course.has_solutions(tmp_path) and changed.read_text() == "mine"
    assert (tmp_path / originals[1].name).read_bytes() == originals[1].read_bytes()


def test_the_originals_never_lose_their_solutions(original):
    with pytest.raises(OSError, match="holds the originals"):
        course.install(original, original, solutions=False)


def test_copy_only_copies_and_ends(shell):
    refused = shell.call("lab", "--copy-only", "--port", "8890")
    assert refused.returncode == 2 and "no use for '--port'" in refused.stderr
    assert not (shell.folder / "course").exists()
    done = shell.call("lab", "--copy-only", "mine")
    assert done.returncode == 0 and course.WELCOME in done.stdout
    assert (shell.folder / "mine" / course.WELCOME).is_file()
    assert "Added" not in done.stdout


def test_a_folder_with_an_old_start_page_is_told_of_the_lessons_that_it_gains(shell):
    folder = shell.folder / "course"
    course.install(course.source(), folder)
    *_, before, last = sorted(folder.glob("*.ipynb"))
    before.unlink()
    last.unlink()
    (folder / course.WELCOME).write_text("mine")
    assert f"Added {before.name}, {last.name}." in shell.call("lab", "--copy-only").stdout
    assert last.is_file() and (folder / course.WELCOME).read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "name"), [([], "course"), (["--no-solutions", "my course"], "my course")]
)
def test_jupyterlab_serves_the_course_with_the_options_given(shell, words, name):
    runtime = shell.folder / "runtime"
    shell.env |= {"JUPYTER_RUNTIME_DIR": str(runtime), "JUPYTER_CONFIG_DIR": str(runtime)}
    # As under `make lab`, the environment is not activated. A login shell would set PATH afresh.
    shell.env |= {"PATH": os.defpath, "SHELL": "/bin/bash", "HOME": str(shell.folder)}
    (shell.folder / ".bash_profile").write_text(f"PATH={os.defpath}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--port", port, "--IdentityProvider.token=sesame", "--no-browser"]
    with open(shell.folder / "log", "w") as log:
        process = shell.start("lab", *options, *words, stdout=log, stderr=log)
    # JupyterLab announces itself, then writes this file, and only then listens.
    shell.until(lambda: any(x.read_text().endswith("}") for x in runtime.glob("jpserver-*.json")))
    (server,) = (json.loads(path.read_text()) for path in runtime.glob("jpserver-*.json"))
    shell.until(lambda: listens(server["port"]))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{server['url']}api/contents?token=sesame", timeout=60) as reply:
        served = {entry["name"] for entry in json.load(reply)["content"]}
    lessons = {path.name for path in course.source().glob("*.ipynb")}
    assert lessons and lessons <= served
    assert server["root_dir"] == str(shell.folder / name)
    with direct.open(f"{server['url']}?token=sesame", timeout=60) as reply:
        assert f"/lab/tree/{course.WELCOME}" in reply.url and course.WELCOME in served
    first = (shell.folder / name / sorted(lessons)[1]).read_text()
    assert ("<details>" in first) == ("--no-solutions" not in words)
    with direct.open(f"{server['url']}api/terminals?token=sesame", b"{}", timeout=60) as reply:
        path = f"/terminals/websocket/{json.load(reply)['name']}?token=sesame"
    with socket.create_connection(("127.0.0.1", port)) as line:
        terminal = websocket.create_connection(f"ws://127.0.0.1:{port}{path}", 60, socket=line)
        terminal.send(json.dumps(["stdin", 'echo "found:$(command -v pgaslab):"$((6*7))\r']))
        shown = ""
        while ":42" not in shown:
            shown += str(json.loads(terminal.recv())[1])
    assert f"found:{sysconfig.get_path('scripts')}/pgaslab:42" in shown
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
