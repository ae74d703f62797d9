"""The PEs run what the notebook shows: its globals, classes, modules and environment."""

import atexit
import os
import sys
import textwrap

import pytest
from IPython.core.interactiveshell import InteractiveShell

import pgaslab
from pgaslab.lab.lab import set_current


class Notebook:
    """Calling it runs a cell, and gives the value of a plain one's last expression."""

    def __init__(self, shell, lab):
        self.shell, self.lab = shell, lab

    def __call__(self, code):
        result = self.shell.run_cell(textwrap.dedent(code).strip())
        result.raise_error()
        return result.result

    def on_pes(self, code, push=""):
        """Run a `%%spmd` cell, and give its values."""
        flag = f"--push {push}" if push else ""
        self.shell.run_cell_magic("spmd", f"{flag} --out last", textwrap.dedent(code))
        return self.shell.user_ns["last"].values


@pytest.fixture
def notebook(labs, tmp_path, monkeypatch):
    lab = labs(2, clean=True)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.syspath_prepend(tmp_path)
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "pgaslab")
    shell.user_ns["lab"] = lab
    set_current(lab)
    yield Notebook(shell, lab)
    set_current(None)
    atexit.unregister(shell.atexit_operations)
    shell.atexit_operations()
    InteractiveShell.clear_instance()


@pytest.fixture
def write(tmp_path):
    """`write(file, text)` makes or edits a module, which is forgotten after the test."""
    files = []

    def write(file, text):
        path = tmp_path / file
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        files.append(path)
        # The notebook's own reloading goes by whole seconds.
        os.utime(path, (1e9 + 2 * len(files),) * 2)

    yield write
    for path in set(files):
        path.unlink()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


USES_GAIN = {
    "directly": "def use(): return gain",
    "helper": "def inner(): return gain\ndef use(): return inner()",
    "nested": "def use(): return (lambda: [gain for _ in 'a'][0])()",
    "closure": "def make(g): return lambda: g()\nuse = make(lambda: gain)",
    "default": "def use(get=lambda: gain): return get()",
    "method": "class Amp:\n    def get(self): return gain\nuse = Amp().get",
    "property": "class Amp:\n    level = property(lambda _: gain)\ndef use(): return Amp().level",
    "class body": "def use():\n    class Local: level = gain\n    return Local.level",
    "decorator": "import functools\n@(lambda f: functools.wraps(f)(lambda: f()))\n"
    "def use(): return gain",
    "cache": "import functools\n@functools.cache\ndef use(): return gain",
    "cached helper": "import functools\nh = functools.cache(lambda: gain)\ndef use(): return h()",
    "njit": pytest.param(
        "import numba\n@numba.njit\ndef use(): return gain", marks=pytest.mark.slow
    ),
    "partial": "import functools\nuse = functools.partial(lambda k: k * gain, 1)",
    "jit": pytest.param(
        "import pgaslab\n@pgaslab.jit\ndef use(): return gain", marks=pytest.mark.slow
    ),
}


@pytest.mark.parametrize("definition", USES_GAIN.values(), ids=USES_GAIN)
@pytest.mark.sampled(3)
def test_a_function_brings_the_present_value_of_a_global(notebook, definition):
    notebook(f"gain = 4\n{definition}")
    assert notebook.on_pes("use()", push="gain,use") == [4, 4]
    notebook("gain = 5")
    assert notebook.on_pes("use()", push="use") == [5, 5]
    notebook("gain = 6")
    assert notebook("lab.run(use).values") == [6, 6]


def test_a_global_that_the_notebook_mutates_follows(notebook):
    notebook("import numpy as np\ngrid = np.zeros(3)\ndef total(): return grid.sum()")
    assert notebook.on_pes("total()", push="grid,total") == [0, 0]
    notebook("grid[1] = 8")
    assert notebook.on_pes("total()", push="total") == [8, 8]


def test_a_global_that_nobody_has_changed_stays_the_same_object(notebook):
    notebook("table = [1]\ndef get(): return table")
    notebook.on_pes("alias = table", push="table")
    assert notebook.on_pes("get() is alias", push="get") == [True, True]


@pytest.mark.parametrize("change", ["sizes = [1, 7]", "sizes.append(7)", "sizes += [7]"])
def test_a_change_on_the_pes_stays_and_one_on_both_sides_is_refused(notebook, change):
    notebook("sizes = [1]\ndef get(): return sizes")
    notebook.on_pes(f"ran = 0\nif me == 1: {change}", push="get")
    assert notebook.on_pes("get()", push="get") == [[1], [1, 7]]
    notebook("sizes.append(2)")
    with pytest.raises(pgaslab.PEError, match="`--push sizes`"):
        notebook.on_pes("ran += 1", push="get")
    with pytest.raises(pgaslab.PEError, match="`--push sizes`"):
        notebook("lab.run(get)")
    assert notebook.on_pes("ran, sizes") == [(0, [1]), (0, [1, 7])]
    assert notebook.on_pes("get()", push="get,sizes") == [[1, 2], [1, 2]]


def test_assigning_the_same_value_counts_and_agreeing_is_no_conflict(notebook):
    notebook("k = 1\ndef get(): return k")
    notebook.on_pes("k = 1", push="get")
    notebook("k = 2")
    with pytest.raises(pgaslab.PEError, match="--push k"):
        notebook.on_pes("get()", push="get")
    notebook.on_pes("k = 2")
    assert notebook.on_pes("get()", push="get") == [2, 2]


def test_what_the_pes_defined_or_were_given_apart_is_their_own(notebook):
    notebook("a = b = 1\ndef get(): return a, b\nlab.push(b=20)")
    notebook.on_pes("a = 10")
    assert notebook.on_pes("get()", push="get") == [(10, 20)] * 2
    notebook("a = b = 2")
    assert notebook("lab.run(get).values") == [(10, 20)] * 2


def test_a_push_that_fails_on_arrival_leaves_no_globals_behind(notebook):
    notebook("""
        depth = 1
        def get(): return depth
        class Broken:
            def __reduce__(self): return int, ("deep",)
        broken = Broken()
    """)
    with pytest.raises(pgaslab.PEError, match="ValueError"):
        notebook.on_pes("pass", push="get,broken")
    notebook("depth = 2")
    assert notebook.on_pes("get()", push="get") == [2, 2]


def test_a_pull_is_no_change_by_the_notebook(notebook):
    notebook("count = 1\ndef get(): return count")
    notebook("%%spmd --push count --pull count\nif me: count += 1")
    assert notebook.on_pes("get()", push="get") == [1, 2]


def test_what_a_call_changes_in_place_lasts(notebook):
    notebook("seen = []\ndef note(): seen.append(me); return seen")
    assert notebook("lab.run(note); lab.run(note).values") == [[0, 0], [1, 1]]


def test_a_checked_run_is_no_change_by_the_pes(notebook):
    notebook("def inner(): return 1\ndef outer(): return inner()")
    notebook("%%spmd --check --push outer\nouter()")
    notebook("def inner(): return 2")
    assert notebook("lab.run(outer, check=True).values") == [2, 2]


def test_a_classs_attributes_are_merged_like_globals(notebook):
    notebook("class Tank:\n    level = 1\n    spare = 0\ntank = Tank()")
    assert notebook.on_pes("tank.level", push="tank") == [1, 1]
    notebook("Tank.level = 2; del Tank.spare")
    assert notebook.on_pes("tank.level, hasattr(tank, 'spare')", push="tank") == [(2, False)] * 2
    notebook.on_pes("type(tank).level += me")
    assert notebook.on_pes("tank.level", push="tank") == [2, 3]
    notebook("Tank.level = 9")
    with pytest.raises(pgaslab.PEError, match="--push Tank"):
        notebook.on_pes("tank.level", push="tank")
    assert notebook.on_pes("tank.level", push="Tank") == [9, 9]


def test_what_comes_back_leaves_the_notebooks_classes_alone(notebook):
    notebook("""
        import dataclasses, enum
        toll, kinds = 3, []
        class Base:
            def __init_subclass__(cls): kinds.append(cls)
        @dataclasses.dataclass
        class Road(Base):
            lanes: int
            closed = False
            def cost(self): return toll
        class Light(enum.Enum):
            RED = 1, "stop"
            def __init__(self, number, order): self.order = order
        class Jam(Exception):
            def cost(self): return toll
        def crash(): raise Jam(2)
        before = [dict(vars(each)) for each in (Road, Light, Jam)]
    """)
    cell = """
        Road.closed = True
        try: crash()
        except Jam as error: back = Road(2), Light.RED, error, Light.RED.order
        back
    """
    notebook.on_pes(cell, push="Road,Light,Jam,crash")
    notebook("""
        toll = 4
        for road, light, jam, order in last.values + lab.pull("back"):
            assert (road, light, type(jam), order) == (Road(2), Light.RED, Jam, "stop")
            assert road.cost() == jam.cost() == 4
        for was, each in zip(before, (Road, Light, Jam)):
            assert all(vars(each)[name] is value for name, value in was.items())
        assert kinds == [Road]
    """)


PE_CLASSES = """
    import collections, dataclasses, enum
    @dataclasses.dataclass(frozen=True, slots=True)
    class Point:
        x: int
        def home(self): return {home}
    class Colour(enum.Enum):
        RED = 1
        BLUE = 2
        def home(self): return {home}
    class Pair:
        def __init__(self, x): self.x = x
        def __eq__(self, other): return isinstance(other, Pair) and self.x == other.x
        def home(self): return {home}
    same, own = [Point(1), Colour.RED, Pair(1)], [Point(me), Colour(me + 1), Pair(me)]
    same
"""


@pytest.mark.parametrize(("home", "homes"), [("npes", [2, 2]), ("me", [0, 1])])
def test_instances_of_the_pes_classes_compare_across_pes(notebook, home, homes):
    values = notebook.on_pes(PE_CLASSES.format(home=home))
    for a, b in zip(*values, strict=True):
        assert a == b and b == a
        assert [a.home(), b.home()] == homes
        assert (type(a) is type(b)) == (home == "npes")
    assert notebook.lab.pull("same") == values[::-1]
    assert len({each[0] for each in values}) == len({each[1] for each in values}) == 1
    assert not any(a == b for a, b in zip(*notebook.lab.pull("own"), strict=True))
    notebook.lab.push(returned=values[0])
    alike = "returned == same and list(map(type, returned)) == list(map(type, same))"
    assert notebook.on_pes(alike) == [True, True]


def test_a_later_value_leaves_an_earlier_ones_class_alone(notebook):
    early = notebook.on_pes("class Clock: hour = 1\nClock()")
    late = notebook.on_pes("Clock.hour = 2\nClock()")
    assert [each.hour for each in early + late] == [1, 1, 2, 2]


@pytest.mark.parametrize(
    "definition",
    [
        "from numpy.random import random as source\ndef draw(): return source()",
        "from random import random as draw",
        "from random import uniform\ndef draw(source=uniform): return source(0, 1)",
        "import random\nsources = [random.random.__self__]\ndraw = lambda: sources[0].random()",
        "import numpy\nsource = numpy.random.mtrand._rand\ndraw = lambda: source.rand()",
        "import numpy.random as r\ndraw = r.Generator(r.get_bit_generator()).random",
    ],
)
@pytest.mark.sampled(3)
def test_the_global_generators_stay_each_pes_own(notebook, definition):
    notebook(definition)
    draws = notebook.on_pes("draw()", push="draw") + notebook("lab.run(draw).values")
    assert len(set(draws)) == 4
    seeded = "import random\nrandom.seed(5); np.random.seed(5); draw()"
    assert len(set(notebook.on_pes(seeded, push="draw"))) == 1
    notebook.on_pes("random.seed(); np.random.seed()")


def test_the_environment_follows_but_for_the_launchers_part(notebook, monkeypatch):
    def read(name):
        return notebook.on_pes(f"import os\nos.environ.get({name!r})")

    monkeypatch.setenv("MESH", "coarse")
    notebook("%env MESH=fine")
    assert read("MESH") == ["fine", "fine"]
    notebook.on_pes("if me: os.environ['MESH'] = 'mine'")
    assert read("MESH") == ["fine", "mine"]
    with monkeypatch.context() as patch:
        patch.delenv("MESH")
        patch.delenv("PATH")
        patch.setenv("PMI_RANK", "7")
        assert read("MESH") == read("PATH") == read("PMI_RANK") == [None, None]
    assert read("PATH") == [os.environ["PATH"]] * 2


def test_the_given_names_are_right_in_every_cell(notebook, capsys):
    notebook.on_pes("me, npes = shmem.my_pe(), shmem.n_pes()\nimport numpy as np")
    assert capsys.readouterr().err == ""
    notebook.on_pes("for me in range(9): pass\nupc = None")
    told = capsys.readouterr().err
    assert "assigned `me`" in told and "assigned `upc`" in told
    check = "me, npes, upc.THREADS, np.ndim(0), shmem.my_pe(), jit is pgaslab.jit, exit.__name__"
    right = [(pe, 2, 2, 0, pe, True, "exit") for pe in range(2)]
    assert notebook.on_pes(check) == right
    # The shared lab's own list of names is put back, or the next test would start another.
    notebook.on_pes("_at_start = [_at_start, get_ipython().run_line_magic('reset', '-f')][0]")
    assert notebook.on_pes(check) == right
    with pytest.raises(ValueError, match="cannot push 'me'"):
        notebook.lab.push(me=1)


def test_asyncio_run_works_again_and_again(notebook):
    notebook.on_pes("import asyncio\nasync def later(): return await asyncio.sleep(0, me)")
    assert notebook.on_pes("asyncio.run(later()), asyncio.run(later())") == [(0, 0), (1, 1)]
    with pytest.raises(pgaslab.PEError, match="ZeroDivisionError"):
        notebook.on_pes("async def fail(): 1 / 0\nasyncio.run(fail())")
    assert notebook.on_pes("asyncio.run(later())") == [0, 1]


@pytest.mark.parametrize(
    ("cell", "shown"),
    [("41 + 1;  # why", False), ("41 + 1;\n# why\n", False), ("41 + 1  # why;", True)],
)
def test_a_semicolon_silences_a_value_whatever_the_comments(notebook, capsys, cell, shown):
    assert notebook.on_pes(cell) == [42, 42]
    assert ("42" in capsys.readouterr().out) == shown


def solver(number):
    return f"""
        import functools
        def order(): return {number}
        @functools.cache
        def cached(): return {number}
        class Scheme:
            def order(self): return {number}
    """


@pytest.mark.parametrize(
    ("name", "setup", "reload"),
    [
        ("by_hand", "", "import importlib; importlib.reload(by_hand)"),
        ("afresh", "", "import sys; del sys.modules['afresh']; import afresh"),
        ("pack.inner", "", "import importlib; importlib.reload(pack.inner)"),
        ("once", "%load_ext autoreload", "%autoreload"),
        ("always", "%load_ext autoreload\n%autoreload 2", "pass"),
        ("marked", "%load_ext autoreload\n%autoreload 1\n%aimport marked", "pass"),
    ],
)
@pytest.mark.sampled(3)
def test_a_module_that_the_notebook_reloads_is_reloaded(
    notebook, write, capsys, name, setup, reload
):
    file = name.replace(".", "/") + ".py"
    write(file, solver(1))
    notebook(f"{setup}\nimport {name}")
    notebook.on_pes(f"import {name}\nfrom {name} import *\nscheme = Scheme(); cached()")
    for number in (2, 3):
        write(file, solver(number))
        notebook(reload)
        uses = f"{{{name}.order(), order(), cached(), scheme.order()}}"
        assert notebook.on_pes(uses) == [{number}] * 2
    assert capsys.readouterr().err == ""


def test_a_reload_by_hand_needs_no_edit_and_happens_once(notebook, write):
    write("counting.py", "loads = globals().get('loads', 0) + 1")
    notebook("import counting, importlib")
    assert notebook.on_pes("import counting\ncounting.loads") == [1, 1]
    notebook("importlib.reload(counting)")
    assert notebook.on_pes("counting.loads") == notebook.on_pes("counting.loads") == [2, 2]


def test_autoreload_covers_what_only_the_pes_import(notebook, write, capsys):
    write("low.py", "N = 1")
    write("high.py", "from low import N\nM = N")
    write("pinned.py", "N = 1")
    notebook("%load_ext autoreload\n%autoreload 3\n%aimport -pinned")
    notebook.on_pes("import pinned\nfrom high import M")
    write("low.py", "N = 2")
    write("high.py", "from low import N\nM = 10 * N")
    write("pinned.py", "N = 2")
    assert notebook.on_pes("M, pinned.N") == [(20, 1)] * 2
    assert "pinned.py has been edited" in capsys.readouterr().err


def test_without_autoreload_an_edit_is_told_of_once(notebook, write, capsys):
    write("edited.py", "N = 1")
    notebook.on_pes("import edited")
    write("edited.py", "N = 2")
    assert notebook.on_pes("edited.N") == notebook.on_pes("edited.N") == [1, 1]
    for pe in range(2):
        assert notebook.lab.last_run.stderr[pe] == ""
    told = {line.partition("] ")[2] for line in capsys.readouterr().err.splitlines()}
    assert [line.partition(",")[0] for line in told] == ["edited.py has been edited"]
    notebook("import edited")
    assert notebook.on_pes("edited.N") == [2, 2]


def test_a_notebook_that_is_behind_its_pes_is_told(notebook, write, capsys):
    write("behind.py", "N = 1")
    notebook("import behind")
    write("behind.py", "N = 2")
    assert notebook.on_pes("import behind\nbehind.N") == [2, 2]
    assert "the notebook runs its old code" in capsys.readouterr().err


def test_a_module_that_fails_to_reload_costs_one_cell(notebook, write):
    write("brittle.py", "N = 1")
    notebook("%load_ext autoreload\n%autoreload 2")
    notebook.on_pes("import brittle")
    write("brittle.py", "N = (")
    with pytest.raises(pgaslab.PEError, match=r"(?s)SyntaxError.*reloading brittle"):
        notebook.on_pes("brittle.N")
    assert notebook.on_pes("brittle.N") == [1, 1]
    assert "the PEs run its old code" in notebook.lab.last_run.stderr[0]
    write("brittle.py", "N = 3")
    assert notebook.on_pes("brittle.N") == [3, 3]


def test_a_function_that_the_notebook_imported_is_the_notebooks_after_a_reload(notebook, write):
    write("source.py", "def f(): return 1")
    notebook("import importlib, source\nfrom source import f\ndef g(): return f()")
    notebook.on_pes("g()", push="g")
    write("source.py", "def f(): return 2")
    notebook("importlib.reload(source)")
    notebook.on_pes("pass")
    assert notebook.on_pes("g()", push="g") == [notebook("g()")] * 2 == [1, 1]
    notebook("from source import f")
    assert notebook.on_pes("g()", push="g") == [2, 2]


SETTINGS = """
    import functools, os, numpy
    STEPS, OPTIONS, TABLE, PID = 1, {"steps": 1}, numpy.ones(1), os.getpid()
    def steps(): return STEPS
    def option(): return OPTIONS["steps"]
    def entry(): return TABLE[0]
    def indirect(): return steps()
    def pid(): return PID
    def set_steps(n):
        global STEPS
        STEPS = n
    @functools.cache
    def cached(): return STEPS
    class Base:
        order = 1
        def get(self): return self.order
    class Solver(Base):
        @property
        def steps(self): return STEPS
"""
CHANGES_TO_A_MODULE = {
    "assigned": ("settings.STEPS = {}", "use = settings.steps"),
    "by a setter": ("settings.set_steps({})", "use = settings.indirect"),
    "in place": ("settings.OPTIONS['steps'] = {}", "use = settings.option"),
    "computed": ("settings.TABLE = 1.0 * settings.numpy.array([{}])", "use = settings.entry"),
    "attribute": ("settings.NEW = {}", "def use(): return settings.NEW"),
    "imported": ("settings.STEPS = {}", "def use():\n import settings as s\n return s.STEPS"),
    "cached": ("settings.STEPS = {}", "use = settings.cached"),
    "class": ("settings.Base.order = {}", "use = settings.Solver().get"),
    "property": ("settings.STEPS = {}", "s = settings.Solver()\ndef use(): return s.steps"),
}


@pytest.fixture
def settings(notebook, write):
    write("settings.py", SETTINGS)
    yield
    notebook.lab.run("__import__('sys').modules.pop('settings', None); None")


@pytest.mark.parametrize("case", CHANGES_TO_A_MODULE)
@pytest.mark.sampled(3)
def test_a_function_brings_what_the_notebook_changed_in_a_module(notebook, settings, case):
    change, definition = CHANGES_TO_A_MODULE[case]
    for steps in (5, 1):
        notebook(f"import settings\n{change.format(steps)}\n{definition}")
        assert notebook.on_pes("use()", push="use") == [steps, steps]
    assert notebook("lab.run(settings.pid).values") == notebook.lab.pids


def test_a_constant_is_brought_from_a_module_whose_import_went_unseen(notebook, write):
    write("unseen.py", "STEPS = 1\ndef steps(): return STEPS")
    notebook("""
        import importlib.machinery, importlib.util, sys
        spec = importlib.machinery.PathFinder.find_spec("unseen")
        unseen = sys.modules["unseen"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(unseen)
        unseen.STEPS = 5
    """)
    assert notebook("lab.run(unseen.steps).values") == [5, 5]


def test_what_the_pes_changed_in_a_module_is_never_overwritten(notebook, settings):
    notebook("import settings; settings.STEPS = 5; lab.run(settings.steps)")
    notebook.on_pes("import settings; settings.STEPS = me")
    assert notebook("lab.run(settings.steps).values") == [0, 1]
    with pytest.raises(pgaslab.PEError, match=r"settings.STEPS, which both.*reload\(settings\)"):
        notebook("settings.STEPS = 6; lab.run(settings.steps)")
    notebook("import importlib; importlib.reload(settings); settings.STEPS = 6")
    assert notebook("lab.run(settings.steps).values") == [6, 6]


@pytest.mark.parametrize("code", ["for gain in [1]: pass", "if me: gain = 1", "gain += 0"])
def test_assigning_a_global_its_old_value_is_a_change_of_the_pes(notebook, code):
    notebook("gain = 1\ndef use(): return gain\nlab.push(use=use)")
    notebook.on_pes(code)
    with pytest.raises(pgaslab.PEError, match="--push gain"):
        notebook("gain = 2; lab.push(use=use)")


def test_a_function_that_means_something_else_by_a_given_name_is_refused(notebook):
    notebook("import numpy as np; from pgaslab import jit; me = 7")
    assert notebook("lab.run(lambda: (np.pi > 3, callable(jit), me)[-1]).values") == [0, 1]
    with pytest.raises(pgaslab.PEError, match="the notebook's own `np`"):
        notebook("import cmath as np; lab.run(lambda: np.sqrt(-1))")


def test_the_pes_follow_a_directory_that_was_made_again(notebook, tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / "work").mkdir()
        monkeypatch.chdir(tmp_path / "work")
        (tmp_path / "work" / name).touch()
        assert notebook.on_pes("__import__('os').listdir()") == [[name]] * 2
        (tmp_path / "work").rename(tmp_path / name)


def test_pes_that_lack_the_directory_say_so_once_and_follow_when_it_appears(
    notebook, tmp_path, monkeypatch
):
    absent, lab = tmp_path / "absent", notebook.lab
    monkeypatch.setattr(os, "getcwd", lambda: str(absent))
    lab.push(unseen=1)
    assert all(f"cannot enter the notebook's directory, {absent}" in e for e in lab.run("1").stderr)
    assert lab.run("1").stderr == ["", ""]
    absent.mkdir()
    assert lab.run("__import__('os').getcwd()").values == [str(absent)] * 2
