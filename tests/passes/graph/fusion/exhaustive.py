"""An oracle for the planner: it tries every sequence of actions, and shares no code with the search."""

from tileexplore.passes.graph.fusion.problem import Node, Problem, Resident


def cheapest(problem):
    """The least cost, and the first sequence of (nest, keep, open) that has it."""
    nodes, residents = problem.nodes, problem.residents
    best = None

    def may_join(nest, shells, depth):
        return depth <= len(shells) and all(
            problem.max_shared[member][nest] > d for d in range(depth) for member in shells[d]
        )

    def extend(actions, cost, shells, on_hand):
        nonlocal best
        if best and cost >= best[0]:  # no action has a negative cost
            return
        waiting = [nest for nest in range(len(nodes)) if nest not in {action[0] for action in actions}]
        if not waiting:
            best = cost, actions
        for skipped, nest in enumerate(waiting):
            node = nodes[nest]
            if node.after & set(waiting):
                continue
            depths = [d for d in range(node.depth + 1) if problem.partial or d in (0, node.depth)]
            for keep in (depth for depth in depths if depth <= len(shells)):
                if not may_join(nest, shells, keep):
                    continue
                kept = {number for number in on_hand if residents[number].depth <= keep}
                fetched = [residents[number] for number in node.needs - kept]
                cut = sum(each.bytes for each in fetched if each.is_written)
                read = sum(each.bytes for each in fetched if not each.is_written)
                after = (kept | node.needs) - node.evicts | node.makes
                for open in (depth for depth in depths if depth >= keep):
                    stack = [[*shell, nest] for shell in shells[:keep]] + [[nest]] * (open - keep)
                    held = after & {
                        number
                        for other in set(waiting) - {nest}
                        for number in nodes[other].needs
                        if may_join(other, stack, residents[number].depth)
                    }
                    step = cut, read, sum(residents[number].bytes for number in held), skipped
                    extend((*actions, (nest, keep, open)), tuple(map(int.__add__, cost, step)), stack, held)

    extend((), (0, 0, 0, 0), [], set())
    return best


def random_problem(rng, count, deepest=3, order=0.3):
    """`order` is the chance that one nest must follow another."""
    partial, common = rng.random() < 0.7, rng.randint(1, deepest)
    depths = [rng.randint(0, deepest) if rng.random() < 0.4 else common for _ in range(count)]
    shared = [[0] * count for _ in range(count)]
    after, needs, makes, evicts = ([set() for _ in depths] for _ in range(4))
    residents = [Resident(rng.randint(1, deepest), rng.choice([8, 16, 64]), False) for _ in range(3)]
    for b in range(count):
        needs[b] |= {number for number in range(3) if rng.random() < 0.4}
        for a in range(b):
            most = min(depths[a], depths[b])
            most = rng.randint(0, most) if rng.random() < 0.3 else most
            shared[a][b] = shared[b][a] = most if partial or most == depths[a] == depths[b] else 0
            if rng.random() < order:
                after[b].add(a)
                needs[b].add(len(residents))
                makes[a].add(len(residents))
                residents.append(Resident(rng.randint(1, deepest), rng.choice([16, 32, 128]), True))
    for each in evicts:
        each |= {number for number in range(len(residents)) if rng.random() < 0.1}
    nodes = (
        Node(depth, *map(frozenset, sets))
        for depth, *sets in zip(depths, after, needs, evicts, makes, strict=True)
    )
    return Problem(tuple(nodes), tuple(residents), tuple(map(tuple, shared)), partial)
