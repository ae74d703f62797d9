"""The package as users get it: built from a git URL into a wheel, and used away from here."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PROGRAM = """
import pgaslab, pgaslab.kernels.heat, pgaslab.views
with pgaslab.Lab(2) as lab:
    run = lab.run("x = shmem.full(1, me + 1); shmem.sum_reduce(x, x); import pgaslab; "
                  "int(x[0]), pgaslab.core._core.__file__")
print(pgaslab.__file__, *run.values[1])
"""


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(600)
def test_a_wheel_built_from_a_git_url_works_outside_the_checkout(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    tools = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    pip = [sys.executable, "-m", "pip", "--quiet"]
    url = f"git+{ROOT.as_uri()}"
    # Every other test runs the optimised core, and optimising is most of the build's time.
    tools["CMAKE_C_COMPILER_LAUNCHER"] = str(launcher := tmp_path / "unoptimised")
    launcher.write_text('#!/bin/sh\nexec "$@" -O0\n')
    launcher.chmod(0o700)
    call(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, url, env=tools)
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert any(name.startswith("pgaslab/notebooks/01-") for name in names)
    assert any(name.startswith("pgaslab/views/") and name.endswith(".js") for name in names)

    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    call(*pip, "--python", python, "install", "--no-deps", wheel)
    # The dependencies are borrowed as a plain folder, which leaves out our editable install's hook.
    site = Path(call(python, "-c", "import site; print(site.getsitepackages()[0])").strip())
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    package, total, core = call(python, "-c", PROGRAM, cwd=tmp_path).split()
    assert Path(package).is_relative_to(site)
    assert Path(core).is_relative_to(site)
    assert total == "3"
    if sys.platform == "linux":
        text = "#include <mpp/shmem.h>\nint main(void) { shmem_init(); return 5 + shmem_n_pes(); }"
        (tmp_path / "prog.c").write_text(text)
        call(python, "-m", "pgaslab", "cc", "prog.c", cwd=tmp_path)
        assert subprocess.run(tmp_path / "a.out").returncode == 6
