"""Every graph that a run of the rules may end with.

The language leaves some choices open: which nodes the further roots take, and when a node that
was passed is tried again. So a run is a tree, and the engine must end at one of its leaves.
"""

from dataclasses import replace
from functools import partial
from itertools import count, groupby
from typing import NamedTuple

from .forms import are_alike, depths, twins_of
from .graphs import Node, Ref, canonical, inputs_of, reach, refs
from .matching import Match, Matcher, Scope, UnspecifiedError, readings
from .patterns import Call, Each, Optional, Use


def roots_of(rule):
    """The rule's scope, a match with its guards, and each root with its own scope."""
    scope = Scope(meanings={name: (let, None) for name, let in rule.body.lets.items()})
    match, roots = Match().guarded(rule.body.guards, scope), []
    for root in rule.body.roots:
        if isinstance(root, Use) and len(root.definition.body.roots) > 1:
            inner = scope.for_use(root)
            match = match.guarded(root.definition.body.guards, inner)
            roots += [(pattern, inner) for pattern in root.definition.body.roots]
        else:
            roots.append((root, scope))
    return scope, match, roots


def values_of(graph, name):
    """What a root may be at a node: its value, or a result, whether that is read or not."""
    return [Ref(name, 0), Ref(name, 1)] if graph[name].op == "two" else [Ref(name)]


def check_connected(matcher, pattern, value, match):
    """A further root must lead to a tensor that the match already has a name for."""
    if isinstance(pattern, Each):
        alone = [found for found, _ in matcher.item(pattern, value, None, Match())]
    else:
        alone = list(matcher.matches(pattern, value, Match()))
    if not all(
        any(isinstance(v, Ref) and key in match.values for key, v in found.values.items())
        for found in alone
    ):
        raise UnspecifiedError


def are_at_one_depth(matcher, each, first, other):
    tried = {
        name
        for name, node in matcher.graph.items()
        if any(op in each.element.ops for op, _ in readings(node))
    }
    bare = replace(each, guard=None)
    if not all(any(matcher.item(bare, Ref(name), None, Match())) for name in tried):
        raise UnspecifiedError  # a node that nearly matches may count towards a depth
    depth = depths(matcher.graph, tried)
    return depth[first.name] == depth[other.name]


class Step:
    """What the rules can do to one graph."""

    def __init__(self, graph, ordered, earlier, steps):
        self.steps = steps
        self.earlier = earlier  # the graphs that the phase has gone through
        self.graph = graph
        self.ordered = ordered  # no rewrite has moved nodes
        self.live = reach(graph, [Ref("out")])
        self.everywhere = [value for name in graph for value in values_of(graph, name)]

    def users(self, value):
        return [user for user in self.live if value in inputs_of(self.graph, user)]

    def in_one_batch(self, matcher, each, first, other):
        """For two siblings that share no tensor. Batches are found only now and then, so each
        graph of the phase must give the same answer."""
        if not isinstance(each.element, Call):
            raise UnspecifiedError
        answers = {
            are_at_one_depth(replace(matcher, graph=graph), each, first, other)
            for graph in (*self.earlier, self.graph)
        }
        if len(answers) > 1:
            raise UnspecifiedError
        return answers.pop()

    def siblings(self, matcher, each, first, taken, match):
        for found, first_target in matcher.item(each, first, first, match):
            targets, whole = {}, found
            common = tuple(v for (path, _), v in found.values.items() if id(each) not in path)
            apart = not taken and not refs(common)
            for value in self.everywhere:
                if value == first:
                    targets[value] = first_target
                elif value not in taken:
                    for other, target in matcher.item(each, value, value, found):
                        if not apart:
                            check_connected(matcher, each, value, found)
                        elif not self.in_one_batch(matcher, each, first, value):
                            break
                        elif not are_alike(target, first_target):
                            continue
                        targets[value] = target
                        nodes, shared = whole.nodes | other.nodes, whole.shared | other.shared
                        whole = replace(whole, nodes=nodes, shared=shared)
                        break
            if len(targets) > 1 and not self.ordered:
                raise UnspecifiedError
            for bound in matcher.name(each.collection, tuple(targets.values()), whole):
                yield bound, tuple(targets)
            if apart and len(targets) > 1:
                for bound in matcher.name(each.collection, (first_target,), found):
                    yield bound, (first,)

    def root_matches(self, pattern, scope, candidates, taken, match):
        matcher = Matcher(self.graph, self.steps, scope)
        for value in candidates:
            if value in refs(taken):
                continue
            if isinstance(pattern, Each):
                matches = self.siblings(matcher, pattern, value, refs(taken), match)
            else:
                matches = ((found, value) for found in matcher.matches(pattern, value, match))
            for found, root in matches:
                if taken:
                    check_connected(matcher, pattern, value, match)
                yield found, (*taken, root)

    def rewrites(self, finish, roots, candidates, taken, match):
        """The graph after each match of the remaining roots that `finish` does not refuse."""
        if not roots:
            after = finish(taken, match)
            return [after] if after else []
        (pattern, inner), *others = roots
        optional = isinstance(pattern, Optional)
        matches = self.root_matches(
            pattern.inner if optional else pattern, inner, candidates, taken, match
        )
        for found, chosen in matches if not taken else ():
            # The first root's matches come in a promised order.
            if graphs := self.rewrites(finish, others, self.everywhere, chosen, found):
                return graphs
        graphs = [
            graph
            for found, chosen in matches
            for graph in self.rewrites(finish, others, self.everywhere, chosen, found)
        ]
        if optional and not graphs:
            return self.rewrites(finish, others, self.everywhere, (*taken, None), match)
        return graphs

    def finish(self, rule, scope, anchor, in_order, taken, match):
        """`taken` starts with the root `anchor`. The pairs of `in_order` keep graph order."""
        taken = (*taken[1 : anchor + 1], taken[0], *taken[anchor + 1 :])
        after = self.apply(rule, scope, taken, match)
        if after and in_order and not self.ordered:
            raise UnspecifiedError
        place = list(self.graph).index
        if all(place(taken[i].name) <= place(taken[j].name) for i, j in in_order):
            return after
        return None

    def rule_at(self, rule, name):
        scope, match, roots = roots_of(rule)
        twins = twins_of(roots)
        anchor = max((j for i, j in twins if i == 0), default=0)
        roots.insert(0, roots.pop(anchor))
        for in_order in [twins, []] if twins else [[]]:
            finish = partial(self.finish, rule, scope, anchor, in_order)
            graphs = [
                graph
                for value in values_of(self.graph, name)
                for graph in self.rewrites(finish, roots, [value], (), match)
            ]
            if graphs:
                break
        return graphs

    def at(self, rules, name):
        """A rule that may match through `means` may wait for later ones of its priority."""
        moves = []
        for _, equals in groupby(sorted(rules, key=lambda r: -r.priority), lambda r: r.priority):
            for rule in sorted(equals, key=lambda rule: rule.number):
                graphs = self.rule_at(rule, name)
                moves += [(rule.number, *graph) for graph in graphs or ()]
                if graphs and "'fused'" not in repr(rule):
                    break
            if moves:
                break
        return moves

    def apply(self, rule, scope, taken, match):
        """The new graph and whether nodes had to move, or None if the match is refused."""
        roots = set(refs(taken))
        inner = match.nodes - roots - reach(self.graph, match.shared, within=match.nodes)
        if not match.passes() or any(set(self.users(node)) - match.nodes for node in inner):
            return None
        if not roots & self.live:
            return None
        if rule.forwards:
            value = match.get(scope, rule.forwards)
            return (self.replaced({taken[0]: value}, {}), False) if isinstance(value, Ref) else None

        values = tuple(recorded(name, match.get(scope, name)) for name in rule.recorded)
        if any(
            value in match.nodes and reach(self.graph, [value]) & roots for value in refs(values)
        ):
            raise UnspecifiedError  # an old root stays, and the rule may never settle
        if reach(self.graph, refs(values)) & roots:
            return None  # a cycle
        marks, replacements = {}, {}
        for i, root in enumerate(taken):
            for n, value in enumerate(root) if isinstance(root, tuple) else [(-1 - i, root)]:
                if value:
                    replacements[value] = Ref(f"{value.name}m{value.index}")
                    marks[replacements[value].name] = Node("mark", (rule.number, n, values))
        after = self.replaced(replacements, marks)
        unread = [root for root in roots if replacements[root].name not in after]
        if any(set(self.users(root)) - match.nodes for root in unread):
            raise UnspecifiedError  # a new node whose readers the rewrite left dead may stay
        return after, len(roots) > 1

    def replaced(self, replacements, marks):
        def rewire(value):
            return (
                tuple(map(rewire, value))
                if isinstance(value, tuple)
                else replacements.get(value, value)
            )

        graph = {name: Node(node.op, rewire(node.arguments)) for name, node in self.graph.items()}
        graph |= marks
        live = reach(graph, [Ref("out")])
        return {name: node for name, node in graph.items() if Ref(name) in live}


def recorded(name, value):
    return value == "f" if name[0] == "o" else value


def shared(graph):
    """The graph with one node for all the equal ones that rules made."""
    first = {}
    for name, node in graph.items():
        if node.op == "mark" and first.setdefault(repr(node), name) != name:
            return shared(
                Step(graph, False, (), None).replaced({Ref(name): Ref(first[repr(node)])}, {})
            )
    return graph


class Stand(NamedTuple):
    """Where a run stands."""

    graph: dict
    ordered: bool  # no rewrite has moved nodes
    fired: tuple  # the numbers of the rules, sorted


def ends_of_phase(rules, start, steps):
    ends, seen = [], set()
    todo = [(start, tuple(start.graph) if start.ordered else (), ())]
    while todo:
        stand, unvisited, earlier = todo.pop()
        graph, ordered, fired = stand
        state = (canonical(graph), unvisited, fired)
        if state in seen:
            continue
        seen.add(state)
        step = Step(graph, ordered, earlier, steps)
        moves = []
        while unvisited and not moves:
            *unvisited, name = unvisited
            moves = step.at(rules, name) if name in graph else []
        passed = [name for name in graph if name not in state[1]]
        moves = [(move, tuple(unvisited)) for move in moves]
        moves += [(move, state[1]) for name in passed for move in step.at(rules, name)]
        if not moves and (after := shared(graph)) is not graph:
            todo.append((stand._replace(graph=after), (), (*earlier, graph)))
        elif not moves:
            ends.append(stand)
        for (number, after, moved), rest in moves:
            then = Stand(after, ordered and not moved, tuple(sorted((*fired, number))))
            todo.append((then, () if moved else rest, (*earlier, graph)))
    return ends


def outcomes(rules, graph):
    """Each allowed end: the graph's canonical text, and the numbers of the rules that fired."""
    stands, steps = [Stand(graph, True, ())], count()
    for phase in sorted({rule.phase for rule in rules}):
        active = [rule for rule in rules if rule.phase == phase]
        ends = [end for stand in stands for end in ends_of_phase(active, stand, steps)]
        stands = {(canonical(end.graph), end.ordered, end.fired): end for end in ends}.values()
    return {(canonical(stand.graph), stand.fired) for stand in stands}
