"""A lab lets in only its owner, who need not be root."""

import json
import os
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil
import pytest
import zmq
from jupyter_client.session import Session

NOBODY = 65534


def details_of(lab):
    directory = Path(lab.client.cluster.profile_dir)
    return directory, json.loads((directory / "security/ipcontroller-client.json").read_text())


def test_nothing_listens_beyond_loopback(lab):
    server = psutil.Process(lab.pids[0]).parent()
    # psutil 6 renamed it.
    of = getattr(psutil.Process, "net_connections", None) or psutil.Process.connections
    sockets = [each for process in [server, *server.children()] for each in of(process, "inet")]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_the_connection_files_are_in_a_private_directory(lab):
    directory, _ = details_of(lab)
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700


def test_only_an_encrypted_and_signed_message_is_answered(lab):
    _, details = details_of(lab)

    def answered(encrypted, key, seconds):
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger = 0
            if encrypted:
                socket.curve_serverkey = details["curve_serverkey"].encode()
                socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
            socket.connect(f"{details['interface']}:{details['registration']}")
            Session(key=key.encode()).send(socket, "connection_request")
            return bool(socket.poll(seconds * 1000)) and b"engines" in socket.recv_multipart()[-1]

    assert answered(True, details["key"], 30)
    assert not answered(False, details["key"], 0.5)
    assert not answered(True, "another key", 0.5)


@pytest.fixture(scope="module")
def as_nobody():
    """Run Python as an unprivileged account, from a copy if ours lies in a private home."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as a second account")
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        (top / "home").mkdir()
        os.chown(top / "home", NOBODY, NOBODY)
        home = str(top / "home")
        environment = {"HOME": home, "TMPDIR": home, "LD_LIBRARY_PATH": str(top / "lib")}

        def run(python, program, *arguments):
            return subprocess.run(
                [python, "-c", program, *map(str, arguments)],
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                cwd=home,
                env=environment,
                capture_output=True,
                text=True,
                timeout=100,
                check=False,
            )

        real = Path(sys.executable).resolve()
        public = all(folder.stat().st_mode & stat.S_IXOTH for folder in real.parents)
        python = sys.executable if public else copy_python(real, top)
        if run(python, "import pgaslab.errors").returncode:
            pytest.skip("another account cannot read this checkout")
        yield lambda *words: run(python, *words)


def copy_python(real, top):
    library = Path(sysconfig.get_path("stdlib"))
    unused = shutil.ignore_patterns("site-packages", "test", "config-*", "idlelib", "*.opt-*")
    shutil.copytree(library, top / "lib" / library.name, ignore=unused)
    (top / "lib" / library.name / "site-packages").symlink_to(sysconfig.get_path("purelib"))
    for shared in library.parent.glob("libpython*.so*"):
        shutil.copy(shared, top / "lib")
    (top / "bin").mkdir()
    return shutil.copy(real, top / "bin")


def test_another_account_can_open_neither_the_files_nor_the_heaps(lab, as_nobody):
    lab.run("x = shmem.ones(8); print('private')")
    directory, _ = details_of(lab)
    descriptors = Path(f"/proc/{lab.pids[0]}/fd").iterdir()
    heaps = [each for each in descriptors if "memfd:" in os.readlink(each)]
    assert heaps
    paths = [directory, *directory.rglob("*"), *heaps]
    program = """if True:
        import os, sys
        for path in sys.argv[1:]:
            try: os.open(path, os.O_RDONLY); print("opened", path)
            except PermissionError: print("refused")
    """
    assert as_nobody(program, *paths).stdout.splitlines() == ["refused"] * len(paths)


def test_an_unprivileged_account_can_run_a_job_and_leaves_nothing(as_nobody):
    program = """if True:
        import os, pgaslab
        with pgaslab.Lab(2) as lab:
            lab.run("x = shmem.zeros(1, 'i8'); shmem.p(x, me + 5, 1 - me)")
            print(lab.get("x").tolist(), lab.run("import os; os.getuid()").values)
            try: lab.run("while True: pass", timeout=0.2)
            except pgaslab.RunTimeoutError: print(lab.run("me").values)
        print(os.listdir())
    """
    done = as_nobody(program)
    assert done.stdout.splitlines() == [f"[[6], [5]] {[NOBODY] * 2}", "[0, 1]", "[]"], done.stderr
