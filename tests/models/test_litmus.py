"""The memory models, against published verdicts and against their axioms."""

import itertools
import random
import re

import networkx as nx
import pytest

from pgaslab.models import litmus
from pgaslab.models.memory import machines

MODELS = ("SC", "TSO", "PC", "PSO")


@pytest.mark.parametrize(
    ("name", "allowing"),
    [
        ("store buffering", {"TSO", "PC", "PSO"}),
        ("message passing", {"PSO"}),
        ("load buffering", set()),
        ("write-to-read causality", {"PC"}),
        ("iriw", {"PC"}),
        ("2+2W", {"PSO"}),
        ("CoRR", set()),
    ],
)
def test_the_classics_have_their_known_verdicts(name, allowing):
    program = litmus(name)
    assert {model for model in MODELS if program.allows(model)} == allowing
    assert not any(program.fenced().allows(model) for model in MODELS)


def test_store_buffering_has_these_outcomes():
    program = litmus("x = 1; r0 = y", "y = 1; r1 = x")
    assert set(program.outcomes("SC")) == {(0, 1), (1, 0), (1, 1)}
    assert set(program.outcomes("tso")) == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert (0, 0) not in program.outcomes() and "r0 == 0 and r1 == 0" in program.outcomes("TSO")
    assert program.outcomes("SC").data.to_dict("list") == {"r0": [0, 1, 1], "r1": [1, 0, 1]}
    assert program.verdicts().iloc[0].tolist() == [0, 0, False, True, True, True]


@pytest.mark.parametrize(
    ("program", "ask", "allowing"),
    [
        (("x = 1; fence; r0 = y", "y = 1; r1 = x"), "r0=0 r1=0", {"TSO", "PC", "PSO"}),
        (
            ("x = 1; store_fence; r0 = y", "y = 1; store_fence; r1 = x"),
            "r0=0 r1=0",
            {"TSO", "PC", "PSO"},
        ),
        (("d = 7; store_fence; f = 1", "r0 = f; r1 = d"), "r0=1 r1=0", set()),
        (("d = 7; f = 1", "r0 = f; fence; r1 = d"), "r0=1 r1=0", {"PSO"}),
        # A PE reads its own store before the others can.
        (
            ("x = 1; r0 = x; r1 = y", "y = 1; r2 = y; r3 = x"),
            "r0=1 r1=0 r2=1 r3=0",
            {"TSO", "PC", "PSO"},
        ),
        (("x = 5", "r0 = x; y = r0", "r1 = y; r2 = x"), "r1=5 r2=0", {"PC"}),
        # All PEs agree on the order of the stores to one variable.
        (("x = 1", "x = 2", "r0 = x; r1 = x", "r2 = x; r3 = x"), "r0=1 r1=2 r2=2 r3=1", set()),
    ],
)
def test_fences_forwarding_and_coherence(program, ask, allowing):
    assert {model for model in MODELS if litmus(*program, ask=ask).allows(model)} == allowing


def random_programs(count):
    rng = random.Random(12)
    for _ in range(count):
        numbers = itertools.count(1)
        sizes = rng.choice([(3, 3), (2, 3), (1, 2, 2)])
        kinds = ["load"] * 3 + ["store"] * 4 + ["fence"]
        yield [
            [(rng.choice(kinds), rng.choice("xy"), next(numbers)) for _ in range(k)] for k in sizes
        ]


def spell(code):
    forms = {"load": "r{1} = {0}", "store": "{0} = {1}", "fence": "fence"}
    return ["; ".join(forms[kind].format(*rest) for kind, *rest in column) for column in code]


def by_axioms(code, model, names):
    """Try each order of the stores and source of the loads, and keep those with no cycle."""
    pe_of = {each: pe for pe, column in enumerate(code) for each in column}
    order = [pair for column in code for pair in itertools.combinations(column, 2)]
    relaxed = {"SC": (), "TSO": ("load",), "PSO": ("load", "store")}[model]
    kept = [(a, b) for a, b in order if not (a[0] == "store" and b[0] in relaxed)]
    same = [(a, b) for a, b in order if a[1] == b[1] and "fence" not in (a[0], b[0])]
    stores = {v: [each for each in pe_of if each[:2] == ("store", v)] for v in "xy"}
    loads = [each for each in pe_of if each[0] == "load"]
    found = set()
    for chains in itertools.product(*map(itertools.permutations, stores.values())):
        chain = {v: [("store", v, 0), *each] for v, each in zip("xy", chains, strict=True)}
        for sources in itertools.product(*(chain[load[1]] for load in loads)):
            reads = list(zip(sources, loads, strict=True))
            later = [pair for each in chain.values() for pair in itertools.pairwise(each)]
            later += [(load, b) for source, load in reads for a, b in later if a == source]
            seen = [(a, b) for a, b in reads if model == "SC" or pe_of.get(a) != pe_of[b]]
            graphs = (same + reads + later, kept + seen + later)
            if all(nx.is_directed_acyclic_graph(nx.DiGraph(edges)) for edges in graphs):
                values = {f"r{load[2]}": source[2] for source, load in reads}
                values |= {v: each[-1][2] for v, each in chain.items()}
                found.add(tuple(values[name] for name in names))
    return found


def test_the_machines_agree_with_the_axioms():
    shapes = [
        [[(a, "x", 1), (b, "y", 2)], [(c, "y", 3), (d, "x", 4)]]
        for a, b, c, d in itertools.product(("load", "store"), repeat=4)
    ]
    differing = 0
    for code in [*shapes, *random_programs(40)]:
        program = litmus(*spell(code))
        found = {model: set(program.outcomes(model)) for model in MODELS}
        for model in ("SC", "TSO", "PSO"):
            assert found[model] == by_axioms(code, model, program.names), (model, program)
        assert found["TSO"] <= found["PC"]
        assert set(program.fenced().outcomes("PC")) == found["SC"], program
        differing += found["SC"] != found["PSO"]
    assert differing > 5


@pytest.mark.parametrize("model", MODELS)
def test_each_interleaving_keeps_program_order_and_reads_its_outcome(model):
    program = litmus("WRC")
    for values, how in program.outcomes(model).items():
        reads = re.findall(r"(r\d) = \w reads (\d)", " ".join(step.action for step in how.steps))
        assert tuple(int(value) for _, value in sorted(reads)) == values
        own = [s.action[:5] for s in how.steps if s.pe == 1 and "arrives" not in s.action]
        assert own == ["r0 = ", "y = 1"]
        assert how.steps[-1][2:] == ("x=1 y=1", "")
        assert any(step.waiting for step in how.steps) == (values not in program.outcomes("SC"))


def test_an_explanation_shows_the_store_in_its_buffer():
    how = litmus("MP").explain("PSO")
    assert [(step.pe, step.action) for step in how.steps] == [
        (0, "data = 1 waits in the buffer"),
        (0, "flag = 1 overtakes the buffer"),
        (1, "r0 = flag reads 1"),
        (1, "r1 = data reads 0"),
        (0, "data = 1 leaves the buffer"),
    ]
    assert "data = 1 in PE 0's buffer" in repr(how)
    assert litmus("MP").outcomes("PSO")._repr_html_().count("<details>") == 4
    with pytest.raises(ValueError, match=r"TSO forbids r0=1 r1=0.*Try PSO"):
        litmus("MP").explain("TSO")


def test_columns_are_the_same_program():
    columns = litmus("""
        PE 0  | PE 1   | PE 2
        x = 1 | r0 = x | r1 = y   # a comment
              | y = 1  | r2 = x
    """)
    assert repr(columns) in repr(litmus("WRC"))
    assert repr(litmus(repr(columns))) == repr(columns)


@pytest.mark.parametrize(
    ("program", "ask", "words"),
    [
        (["store bufering"], None, "Did you mean 'SB'"),
        ([], None, "no loads or stores"),
        (["x += 1"], None, r"PE 0: cannot read 'x \+= 1'"),
        (["x = 1", "a = x"], None, "PE 1: .*write `r0 = x`"),
        (["r0 = 1"], None, "a register takes a variable"),
        (["r0 = x", "r0 = y"], None, "already used by PE 0"),
        (["r0 = x", "y = r0"], None, "registers are private"),
        (["x = 1 | y = 1\nr0 = y"], None, "Keep every `|`"),
        (["x = 1"] * 9, None, "at most 8 PEs"),
        (["SB"], "r7=0", "no 'r7'"),
        (["SB"], "r0=0 or r1=0", "Cannot read the outcome"),
    ],
)
def test_a_mistake_is_named(program, ask, words):
    with pytest.raises(ValueError, match=words):
        litmus(*program, ask=ask)


def test_bad_questions_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="There are SC, TSO, PC, PSO"):
        litmus("SB").outcomes("ARM")
    with pytest.raises(ValueError, match="Say which outcome"):
        litmus("x = 1", "r0 = x").allows("SC")
    with pytest.raises(TypeError, match="takes text"):
        litmus(["x = 1", "r0 = x"])
    monkeypatch.setattr(machines, "MOST_STATES", 10)
    with pytest.raises(ValueError, match="more than 10 states"):
        litmus("SB").outcomes("TSO")
