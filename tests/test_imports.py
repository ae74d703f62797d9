"""No module imports itself by way of others, and every import is there for all to see.

`lint-imports` holds the packages to their layers. This looks at single modules, and counts imports
that are late or only for typing like any other.
"""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
IMPORTERS = {"import_module", "__import__"}


def sources():
    found = {}
    for folder, prefix in (("pgaslab", ()), ("kernels", ("pgaslab",))):
        for path in (ROOT / folder).rglob("*.py"):
            parts = (*prefix, *path.relative_to(ROOT).with_suffix("").parts)
            found[".".join(parts)] = path.read_text("utf-8")
    return found


def trees_of(texts):
    """Each module's name, its package's name, and its syntax tree."""
    for name, text in texts.items():
        yield name.removesuffix(".__init__"), name.rpartition(".")[0], ast.parse(text)


def name_called(node):
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", getattr(function, "attr", None))


def find_circle(trees):
    modules = {name for name, _, _ in trees}
    graph = {}
    for name, package, tree in trees:
        targets = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                targets |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                above = package.rsplit(".", node.level - 1)[0] if node.level else None
                home = ".".join(filter(None, [above, node.module]))
                for alias in node.names:
                    module = f"{home}.{alias.name}"
                    targets.add(module if module in modules else home)
            elif name_called(node) in IMPORTERS and "__name__" in ast.unparse(node):
                # A package that loads one of its own modules by name may load any of them.
                targets |= {each for each in modules if each.rpartition(".")[0] == name}
        graph[name] = {each for each in targets & modules if each != name}
    for main in [name for name in modules if name.endswith(".__main__")]:
        graph[main.removesuffix(".__main__")].discard(main)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def find_hidden(trees):
    """List the places where text, and not an import statement, names one of our modules."""
    found = []
    for name, _, tree in trees:
        nodes = list(ast.walk(tree))
        loads_by_name = any(name_called(node) in IMPORTERS for node in nodes)
        for node in nodes:
            if isinstance(node, ast.Constant) and loads_by_name:
                hides = re.fullmatch(r"pgaslab(\.\w*)+", str(node.value))
            elif isinstance(node, ast.Call | ast.Subscript):
                lookup = (
                    r"(\S*(import_module|__import__|modules\.get)\(|sys\.modules\[)f?'pgaslab\b"
                )
                hides = re.match(lookup, ast.unparse(node)) if _may_look_up(node) else None
            else:
                continue
            if hides:
                found.append(f"{name}, line {node.lineno}")
    return sorted(set(found))


def _may_look_up(node):
    if isinstance(node, ast.Subscript):
        return getattr(node.value, "attr", None) == "modules"
    return name_called(node) in {*IMPORTERS, "get"}


@pytest.fixture(scope="module")
def trees():
    return list(trees_of(sources()))


def test_no_modules_import_each_other_in_a_circle(trees):
    assert find_circle(trees) is None


def test_no_import_hides_in_a_string(trees):
    assert find_hidden(trees) == []


@pytest.mark.parametrize(
    "text",
    [
        "if TYPE_CHECKING:\n    from pgaslab.a import X",
        "def late():\n    import pgaslab.a",
        "from . import a",
        "from pgaslab import Lab",
    ],
)
def test_a_circle_is_found_however_it_is_written(text):
    root = "import_module(f'{__name__}.{name}')"
    texts = {"pgaslab.__init__": root, "pgaslab.a": "from pgaslab import b", "pgaslab.b": text}
    assert "pgaslab.b" in find_circle(list(trees_of(texts)))


@pytest.mark.parametrize(
    "text",
    [
        "importlib.import_module(f'pgaslab.views.{name}')",
        "HOMES = {'Lab': 'pgaslab.lab'}; import_module(HOMES[name])",
        "__import__('pgaslab').Lab",
        "sys.modules['pgaslab.lab']",
        "sys.modules.get('pgaslab')",
    ],
)
def test_a_hidden_import_is_found_however_it_is_written(text):
    assert find_hidden(trees_of({"pgaslab.a": text})) == ["pgaslab.a, line 1"]


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import pgaslab", "numpy"),
        ("from pgaslab import Lab, Run, Sweep", "bokeh pandas matplotlib networkx numba"),
        ("import pgaslab.cli.run", "bokeh pandas ipyparallel numba"),
    ],
)
def test_what_is_slow_to_import_waits_until_it_is_needed(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(unwanted.split()) & set(loaded) == set()
