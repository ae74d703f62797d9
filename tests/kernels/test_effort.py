"""The manual's effort table, and the programs with mpi4py that it counts."""

import ast
import re
import subprocess
from pathlib import Path

import pytest

from pgaslab.kernels import MODULES
from pgaslab.measure.bench.peers import find_peers

ROOT = Path(__file__).parents[2]


def test_the_manuals_line_counts_are_those_of_the_files(benchmarks):
    effort = benchmarks("effort")
    pattern = r"^\| `(\w+)` \| (\d+) \| (\d+) \| \S+% \| (\d*) \|"
    rows = re.findall(pattern, (ROOT / "docs/performance.md").read_text(), re.MULTILINE)
    shown = {name: [int(count) if count else None for count in counts] for name, *counts in rows}
    assert shown == {name: effort.line_counts(name) for name in effort.PROGRAMS}


def test_the_manual_describes_every_kernel_and_its_example_runs(labs):
    text = (ROOT / "docs/kernels.md").read_text()
    assert all(f"`{name}`" in text for name in MODULES)
    example = re.search(r"```python\n%%spmd\n(.*?)```", text, re.DOTALL)[1]
    assert labs(2).run(example).values[0].verified


@pytest.mark.slow
@pytest.mark.parametrize(("module", "size"), [("sobel", 101), ("cg", "S")])
def test_the_programs_with_mpi4py_give_the_serial_answers(benchmarks, module, size):
    peers = [peer for peer in find_peers() if peer.name == "mpi4py"]
    if not peers or subprocess.run([peers[0].python, "-c", "import scipy"]).returncode:
        pytest.skip("needs a peer with mpi4py and SciPy")
    result, _ = benchmarks("effort").run_mpi(peers[0], module, size)
    assert result == pytest.approx(benchmarks(f"serial.{module}").run(size)[0], rel=1e-10)


@pytest.mark.parametrize("path", sorted((ROOT / "kernels").glob("*.py")), ids=lambda p: p.stem)
def test_kernels_use_public_names_only(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pgaslab"):
            if not node.module.startswith("pgaslab.kernels"):
                # `pgaslab.jit` is taken from its own package, since the root is the top layer.
                public = {"pgaslab": {"shmem", "upc"}, "pgaslab.compiler": {"jit"}}
                assert {name.name for name in node.names} <= public[node.module]
        elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
            assert ast.unparse(node.value) == "self" or node.attr == "_replace"
