import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.alone
def test_targets_prints_the_chosen_row_with_a_verdict_that_fits_its_figure():
    command = [sys.executable, ROOT / "benchmarks" / "targets.py", "put-st*"]
    variables = os.environ | {"PGASLAB_PEERS": ""}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=100)
    _, _, row = (line for line in done.stdout.splitlines() if line.startswith("|"))
    name, _, target, _, result, verdict, _ = (cell.strip() for cell in row.strip("|").split("|"))
    assert (name, target) == ("`put-store`", "≤ 1.3x")
    figure, low, high = map(float, re.findall(r"[\d.]+", result))
    assert low <= figure <= high
    assert (verdict, done.returncode) in [("met", 0), ("**missed**", 1)]
    assert figure <= 1.3 if verdict == "met" else figure >= 1.3


@pytest.mark.slow
def test_the_example_in_the_docs_runs(tmp_path, monkeypatch):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/measuring.md").read_text(), re.S)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    assert "memcpy" in set(names["sweep"].data.routine)
