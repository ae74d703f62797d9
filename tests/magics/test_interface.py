"""The magics do their work through the lab's public interface."""

import ast
from pathlib import Path

import pytest

from pgaslab import magics


@pytest.mark.parametrize(
    "file", sorted(Path(magics.__file__).parent.glob("*.py")), ids=lambda f: f.name
)
def test_a_magic_touches_no_private_attribute_but_its_own(file):
    private = [
        ast.unparse(node)
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("_")
        and ast.unparse(node.value) != "self"
    ]
    assert private == []


def test_a_labs_status_follows_its_runs(labs):
    lab = labs(2, clean=True)
    assert (lab.status.state, lab.status.summary) == ("ready", "a lab of 2 PEs")
    future = lab.submit("cells = shmem.zeros(8)\nshmem.barrier_all()", step=True)
    assert future.wait(30)
    assert (lab.status.state, lab.status.stepped_run) == ("busy", future)
    assert "cells" in lab.status.arrays()
    assert f"busy with {future.name}" in str(lab.status)
    assert "line 2" in lab.status.where()
    assert lab.look_up(len, timeout=30) is None
    future.resume()
    future.result(30)
    assert lab.status.stepped_run is None
    assert lab.look_up(dict.get, "me", timeout=30) == [0, 1]


def test_a_lab_matches_only_the_options_that_would_start_its_like(labs):
    lab = labs(2)
    assert lab.matches() and lab.matches(2, bind="none")
    assert not lab.matches(3) and not lab.matches(heap="1M")
