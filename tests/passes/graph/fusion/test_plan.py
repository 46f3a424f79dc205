import random

import pytest

from tests.passes.graph.fusion.exhaustive import cheapest, random_problem
from tests.passes.running import thorough
from tileexplore.passes.graph.fusion.plan import Action, Cost, groups, plan, unfused
from tileexplore.passes.graph.fusion.problem import Node, Problem, Resident


def problem_of(nodes, residents, apart=()):
    nodes = [Node(1, *(frozenset(node.get(key, ())) for key in Node._fields[1:])) for node in nodes]
    positions = range(len(nodes))
    shared = tuple(tuple(int(a != b and {a, b} not in apart) for b in positions) for a in positions)
    return Problem(tuple(nodes), tuple(residents), shared, partial=True)


def nests_of(found):
    return [[action.nest for action in group] for group in groups(found.actions)]


@pytest.mark.parametrize(
    ("count", "problems"), [(2, 60), (3, 100), (4, 40), (5, 10), (6, 3), thorough(5, 40), thorough(6, 10)]
)
def test_the_plan_equals_exhaustive_search(count, problems):
    rng, fused = random.Random(count), 0
    for _ in range(problems):
        problem = random_problem(rng, count, deepest=2 if count > 4 else 3, order=0.45)
        found = plan(problem)
        assert (found.cost, found.actions) == cheapest(problem)
        fused += found.fuses
    assert fused >= problems // 5


def test_a_nest_moves_aside_for_a_handover():
    problem = problem_of(
        [{"makes": [0]}, {}, {"after": [0], "needs": [0]}], [Resident(1, 64, True)], apart=[{0, 1}]
    )
    assert nests_of(plan(problem)) == [[0, 2], [1]]
    assert plan(problem).cost == Cost(write_cut=0, shared_read=0, live_range=64, reorder=1)
    assert unfused(problem).cost == Cost(write_cut=64)


def test_a_small_write_cut_outweighs_a_large_shared_read():
    nodes = [{"makes": [0]}, {"after": [0], "needs": [0, 1]}, {"needs": [1]}]
    found = plan(problem_of(nodes, [Resident(1, 2, True), Resident(1, 1000, False)], apart=[{0, 2}]))
    assert nests_of(found) == [[0, 1], [2]]
    assert found.cost[:2] == (0, 2000)


def test_nests_with_nothing_in_common_stay_as_they_are():
    found = plan(problem_of([{"needs": [0]}, {"needs": [1]}], [Resident(1, 8, False)] * 2))
    assert found.actions == (Action(0, 0, 0), Action(1, 0, 0))


def test_a_chain_of_fifteen_is_planned_exactly():
    nodes = [{"makes": [0]}, *({"after": [n - 1], "needs": [n - 1], "makes": [n]} for n in range(1, 15))]
    found = plan(problem_of(nodes, [Resident(1, 8, True)] * 15))
    assert (nests_of(found), found.searched) == ([list(range(15))], "all")


def test_the_search_narrows_as_its_budget_runs_out():
    problem = problem_of([{"needs": [0]}] * 15, [Resident(1, 8, False)])
    assert (nests_of(plan(problem)), plan(problem).searched) == ([list(range(15))], "source order")
    given_up = plan(problem, budget=5)
    assert (given_up.fuses, given_up.searched, given_up.cost) == (False, "nothing", Cost(shared_read=120))
