"""Each network's figures and routes, against its own graph."""

import subprocess
import sys
from itertools import combinations, pairwise, permutations, product

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

from pgaslab.models import network

SMALL = """
complete:2 complete:7 complete:8 linear:2 linear:9 ring:2 ring:3 ring:9 ring:10 tree:3 tree:15
mesh:4x4 mesh:3x3 mesh:3x5 mesh:4x5 mesh:2x7 mesh:1x4 mesh:3x3x2 mesh:3x2x2 hypercube:1 hypercube:4
torus:4x4 torus:3x3 torus:3x4 torus:5x3 torus:4x5 torus:2x2 torus:2x5 torus:6x2 torus:3x3x2
""".split()  # noqa: SIM905
LARGER = ["torus:6x6", "torus:3x3x3", "mesh:3x4x5", "hypercube:5", "ccc:3", "ccc:4", "tree:31"]
STAGED = [f"{kind}:{n}" for kind in ("omega", "butterfly", "baseline") for n in (2, 4, 8, 16)]


def every_bisection(graph):
    """The narrowest of all cuts into halves."""
    n = len(graph)
    sides = np.arange(1 << n, dtype=np.uint32)
    sides = sides[np.bitwise_count(sides) == n // 2]
    return sum((sides >> a ^ sides >> b) & 1 for a, b in graph.edges).min()


def least_bisection(graph, *halved):
    """The same by integer programming, with half of each set in `halved` on either side."""
    ends = nx.incidence_matrix(graph, oriented=True).toarray().T
    cut = np.eye(len(ends))
    rules = [LinearConstraint(np.block([[ends, cut], [-ends, cut]]), 0)]
    for group in halved:
        count = [vertex in group for vertex in graph] + [0] * len(ends)
        rules.append(LinearConstraint(count, len(group) // 2, len(group) // 2))
    cost = np.repeat([0, 1], [len(graph), len(ends)])
    return round(milp(cost, constraints=rules, integrality=1 - cost, bounds=(0, 1)).fun)


@pytest.mark.parametrize("spec", SMALL + LARGER)
def test_a_direct_networks_figures_and_routes_are_its_graphs(spec):
    net = network(spec)
    graph, distances = net.graph, dict(nx.all_pairs_shortest_path_length(net.graph))
    assert list(graph) == list(range(net.nodes))
    assert net.degree == max(degree for _, degree in graph.degree)
    assert net.diameter == max(max(row.values()) for row in distances.values())
    assert net.edge_connectivity == nx.edge_connectivity(graph)
    for a, b in product(graph, graph):
        route = net.route(a, b)
        assert (route[0], route[-1], route.hops) == (a, b, distances[a][b])
        assert nx.is_path(graph, route)


@pytest.mark.parametrize("spec", SMALL)
def test_the_bisection_width_is_the_narrowest_of_all_cuts(spec):
    net = network(spec)
    assert net.bisection_bounds[0] <= every_bisection(net.graph) == net.bisection_width


@pytest.mark.parametrize("spec", ["ccc:3", "mesh:5x5"])
def test_a_larger_bisection_width_is_an_integer_programs_optimum(spec):
    net = network(spec)
    assert net.bisection_bounds == (least_bisection(net.graph, net.graph),) * 2


def test_a_width_that_is_only_a_bound_says_so():
    assert network("torus:5x3x2").bisection_bounds == (13, 15)
    assert "bisection width at most 15 and at least 13" in repr(network("torus:5x3x2"))
    assert repr(network("torus:6x6")).endswith("bisection width 12>")


@pytest.mark.parametrize(
    ("spec", "graph"),
    [
        ("torus:3x4", nx.grid_2d_graph(3, 4, periodic=True)),
        ("mesh:2x3x4", nx.grid_graph([2, 3, 4])),
        ("hypercube:4", nx.hypercube_graph(4)),
        ("torus:4x4", nx.hypercube_graph(4)),
        ("tree:15", nx.balanced_tree(2, 3)),
        ("ring:10", nx.cycle_graph(10)),
    ],
)
def test_the_graph_is_networkxs_own(spec, graph):
    assert nx.is_isomorphic(network(spec).graph, graph)


def test_the_diameter_of_cube_connected_cycles_is_the_graphs():
    nets = [network(f"ccc:{k}") for k in (3, 4, 5, 6)]
    # The graph looks the same from every node.
    assert [nx.eccentricity(net.graph, 0) for net in nets] == [6, 8, 10, 13]
    assert [net.diameter for net in nets] == [6, 8, 10, 13]
    assert max(nets[-1].route(0, b).hops for b in range(384)) == 13


def unfolded(net):
    """An indirect network with each node's output apart from its input."""
    return nx.DiGraph((a, ("out", b) if isinstance(b, int) else b) for a, b in net.graph.edges)


@pytest.mark.parametrize("spec", [*STAGED, "crossbar:5", "crossbar:8"])
def test_an_indirect_network_has_one_path_for_each_pair(spec):
    net = network(spec)
    graph, nodes = unfolded(net), range(net.nodes)
    for a, b in permutations(nodes, 2):
        (path,) = nx.all_simple_paths(graph, a, ("out", b))
        assert net.route(a, b) == [*path[:-1], b]
        assert net.route(a, b).hops == net.diameter == len(path) - 2
    assert {net.graph.out_degree(node) for node in nodes} == {net.degree}
    assert net.edge_connectivity == nx.edge_connectivity(net.graph)
    if net.nodes <= 8:
        outputs = [("out", node) for node in nodes]
        assert net.bisection_width == least_bisection(graph, nodes, outputs)


def test_the_multistage_networks_are_one_graph_wired_three_ways():
    omega, butterfly, baseline = (
        network(f"{kind}:8") for kind in ("omega", "butterfly", "baseline")
    )
    assert nx.is_isomorphic(unfolded(omega), unfolded(butterfly))
    assert nx.is_isomorphic(unfolded(omega), unfolded(baseline))
    assert [set(net.graph["s0.1"]) for net in (omega, butterfly, baseline)] == [
        {"s1.2", "s1.3"},
        {"s1.1", "s1.3"},
        {"s1.0", "s1.2"},
    ]
    assert omega.switches == len(omega.graph) - 8 == 12


def test_any_two_messages_contend_on_a_bus_and_none_of_a_permutation_on_a_crossbar():
    bus, crossbar = network("bus:6"), network("crossbar:6")
    assert bus.route(0, 1).links == bus.route(5, 2).links
    assert (bus.links, bus.bisection_width, bus.diameter, bus.route(0, 1).hops) == (1, 1, 1, 1)
    routes = [crossbar.route(a, (a + 2) % 6) for a in range(6)]
    assert not any(set(a.links) & set(b.links) for a, b in combinations(routes, 2))


def test_xy_routing_goes_along_the_row_first():
    assert network("mesh:4x4").route(0, 14) == [0, 1, 2, 6, 10, 14]
    assert network("mesh:2x3").route((1, 2), (0, 0)) == [5, 4, 3, 0]
    assert network("torus:4x4").route(0, 15) == [0, 3, 15]


def test_e_cube_routing_mends_the_lowest_bit_first():
    route = network("hypercube:4").route(0b0110, 0b1101)
    assert [a ^ b for a, b in pairwise(route)] == [1, 2, 8]


def test_an_omega_route_is_that_of_the_xor_tag():
    net = network("omega:16")
    for a, b in permutations(range(16), 2):
        wire, switches = a, []
        for stage, bit in enumerate(f"{a ^ b:04b}"):
            wire = (wire << 1 | wire >> 3) % 16 ^ int(bit)
            switches.append(f"s{stage}.{wire // 2}")
        assert net.route(a, b) == [a, *switches, wire]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("torsu:4x4", "Did you mean 'torus'"),
        ("", "no network called"),
        ("ring:", "number of nodes"),
        ("ring:1", "from 2"),
        ("ring:4x4", "number of nodes"),
        ("mesh:4x0", "its sides"),
        ("mesh:-4x-4", "its sides"),
        ("mesh:1000x1000", "4096 nodes"),
        ("hypercube:64", "dimensions, from 1 to 12"),
        ("ccc:2", "from 3"),
        ("tree:16", "3, 7, 15"),
        ("omega:6", "power of two"),
    ],
)
def test_a_bad_spec_is_told_what_would_do(spec, words):
    with pytest.raises(ValueError, match=words):
        network(spec)


def test_a_bad_node_is_refused():
    with pytest.raises(ValueError, match="nodes are 0 to 9"):
        network("ring:10").route(0, 10)
    with pytest.raises(ValueError, match=r"last is at \(1, 2\)"):
        network("mesh:2x3").route((2, 0), 0)
    with pytest.raises(TypeError, match="whole number"):
        network("omega").route(0.5, 1)
    with pytest.raises(TypeError, match="as text"):
        network(4)


def test_the_package_leaves_networkx_alone_until_it_is_needed():
    code = "import sys, pgaslab.models; print('networkx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
