"""Chooses an order of contraction from the graph alone.

General path finders count FLOPs but give irregular orders, and regular ones run many times
faster. So the regular parts come first: branches are peeled from their tips, the network's own
advice is followed, and runs of nodes on a loop are multiplied in order. cotengra orders the rest.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from tnframe.core.network.graph import Network
from tnframe.core.network.plan import Draft, Plan

# A small matrix product for each sample runs at about half the rate of one large product.
_SMALL_PRODUCT_PENALTY = 2
_TRIALS = 24


@attrs.frozen
class _Term:
    """Weights that have not met the batch yet, and the vectors that they wait for."""

    weights: int
    vectors: tuple[int, ...] = ()

    @property
    def operands(self) -> tuple[int, ...]:
        # The vectors' outer product comes first, so that the weights meet it in one GEMM.
        return (*self.vectors, self.weights)


def plan_contraction(network: Network, weights_first: bool = True) -> Plan:
    """Plans the contraction of `network` to its outputs.

    Args:
        weights_first: Whether to merge cores on a branch, which saves work but varies the steps.
    """
    draft = Draft(network)
    values: Sequence[int] = range(len(network.nodes))
    if network.batch is not None:
        terms, values = _peel_branches(draft, weights_first)
        values = [*values, *_follow_advice(draft, terms, network.groups)]
        values = [*values, *_multiply_runs(draft, terms)]
    _contract_rest(draft, values)
    return draft.finish()


def _peel_branches(draft: Draft, merge: bool) -> tuple[dict[int, _Term], list[int]]:
    """Reduces each branch to a vector. Returns the nodes that remain, and any other values."""
    network = draft.network
    waiting: dict[str, list[int | _Term]] = {index: [] for index in network.holders}
    others, cores = [], {}
    for position, node in enumerate(network.nodes):
        legs = [index for index in node.indices if index != network.batch]
        if len(legs) == len(node.indices):
            cores[position] = node.indices
        elif len(legs) == 1 and any(other != position for other in network.holders[legs[0]]):
            waiting[legs[0]].append(position)
        else:
            others.append(position)
    holders = {index: cores.keys() & nodes for index, nodes in network.holders.items()}

    def arrivals(position: int) -> list[int | _Term]:
        closed = [index for index in cores[position] if len(holders[index]) == 1]
        return [_join(draft, waiting.pop(index)) for index in closed if waiting.get(index)]

    queue = list(cores)
    for position in queue:
        legs = list(cores.get(position, ()))
        shared = [index for index in legs if len(holders[index]) > 1]
        if len(shared) == 1 and not any(index in network.outputs for index in legs):
            waiting[shared[0]].append(_absorb(draft, position, arrivals(position), merge))
            del cores[position]
            holders[shared[0]].remove(position)
            if len(holders[shared[0]]) == 1:
                queue += holders[shared[0]]

    terms = {
        position: _Term(position, tuple(_vector(draft, item) for item in arrivals(position)))
        for position in cores
    }
    loose = [_vector(draft, _join(draft, items)) for items in waiting.values() if items]
    return terms, others + loose


def _vector(draft: Draft, item: int | _Term) -> int:
    if not isinstance(item, _Term):
        return item
    network, early = draft.network, [*item.vectors[:-1], item.weights]
    # With few outputs, it is cheaper to hold them than the outer product of all vectors.
    is_top = not set(network.outputs).isdisjoint(draft.indices[item.weights])
    if is_top and 2 * network.volume(draft.kept(early)) < network.volume(draft.kept(item.vectors)):
        return draft.contract([draft.contract(early), item.vectors[-1]])
    return draft.contract(item.operands)


def _join(draft: Draft, items: Sequence[int | _Term]) -> int | _Term:
    """Multiplies neighbours in pairs, and those in pairs, so that like steps run side by side."""
    if len(items) == 1:
        return items[0]
    half = 1 << (len(items) - 1).bit_length() - 1
    return draft.contract(
        [_vector(draft, _join(draft, part)) for part in (items[:half], items[half:])]
    )


def _absorb(draft: Draft, core: int, arrivals: Sequence[int | _Term], merge: bool) -> _Term:
    """Hands a core what its branches give, weights first where that saves work."""
    children = [item for item in arrivals if isinstance(item, _Term)]
    direct = [item for item in arrivals if isinstance(item, int)]
    network = draft.network
    # Along a chain a merge would only shorten the scan by one site, at the price of a kernel.
    if merge and (len(children) > 1 or (children and children[0].weights < len(network.nodes))):
        weights = [core, *(child.weights for child in children)]
        batch = network.sizes[str(network.batch)]
        merged = draft.multiplications(weights) + batch * network.volume(draft.kept(weights))
        if merged < batch * sum(network.volume(draft.indices[value]) for value in weights):
            vectors = [vector for child in children for vector in child.vectors]
            return _Term(draft.contract(weights), (*vectors, *direct))
    return _Term(core, (*direct, *(_vector(draft, child) for child in children)))


def _follow_advice(draft: Draft, terms: dict[int, _Term], groups: Sequence[Any]) -> list[int]:
    """Takes the nodes of each group out of `terms`. Returns one value a group that had any."""
    values = []
    for group in groups:
        if isinstance(group, tuple):
            members = _follow_advice(draft, terms, group)
            values += (
                [functools.reduce(lambda *pair: draft.contract(pair), members)] if members else []
            )
        elif group in terms:
            values.append(_vector(draft, terms.pop(group)))
    return values


def _multiply_runs(draft: Draft, terms: dict[int, _Term]) -> Iterator[int]:
    """Contracts each run of nodes that have two bonds. Yields one value a run or other node."""
    network = draft.network
    neighbours = {}
    for position in terms:
        legs = network.nodes[position].indices
        joined = [[other for other in network.holders[leg] if other in terms] for leg in legs]
        bonds = [nodes for nodes in joined if len(nodes) > 1]
        if [len(nodes) for nodes in bonds] == [2, 2] and not set(legs) & set(network.outputs):
            neighbours[position] = [sum(nodes) - position for nodes in bonds]

    ends = [position for position, pair in neighbours.items() if not set(pair) <= neighbours.keys()]
    remaining = dict(terms)
    for position in [*ends, *terms]:
        run = []
        while position in remaining:
            run.append(remaining.pop(position))
            onward = (other for other in neighbours.get(position, ()) if other in neighbours)
            position = next((other for other in onward if other in remaining), position)
        if run:
            yield _vector(draft, _join(draft, list(_merge_run(draft, run))))


def _merge_run(draft: Draft, run: Sequence[_Term]) -> Iterator[_Term]:
    """Merges the weights of neighbours for as long as that lowers the cost of a site."""
    network = draft.network

    def cost_per_site(group: Sequence[_Term]) -> float:
        weights = [term.weights for term in group]
        bonds = draft.kept(operand for term in group for operand in term.operands)
        matrix = network.volume(index for index in bonds if index != network.batch)
        per_sample = network.volume(draft.kept(weights)) + _SMALL_PRODUCT_PENALTY * matrix**1.5
        batch = network.sizes[str(network.batch)]
        return (draft.multiplications(weights) + batch * per_sample) / len(group)

    start = 0
    while start < len(run):
        stop = start + 1
        while stop < len(run) and cost_per_site(run[start : stop + 1]) < cost_per_site(
            run[start:stop]
        ):
            stop += 1
        vectors = tuple(vector for term in run[start:stop] for vector in term.vectors)
        yield _Term(draft.contract([term.weights for term in run[start:stop]]), vectors)
        start = stop


def _contract_rest(draft: Draft, values: Sequence[int]) -> None:
    if len(values) <= 2:
        draft.contract(values)
        return
    # Few networks get here, and the others need not wait for this import.
    import cotengra

    # Labels in the nodes' order keep the search independent of Python's string hashing.
    label = {index: cotengra.get_symbol(k) for k, index in enumerate(draft.network.holders)}
    problem = (
        [[label[index] for index in draft.indices[value]] for value in values],
        [label[index] for index in draft.network.outputs],
        {symbol: draft.network.sizes[index] for index, symbol in label.items()},
    )
    path = cotengra.RandomGreedyOptimizer(_TRIALS, seed=0, accel=False, parallel=False)(*problem)
    tree = cotengra.ContractionTree.from_path(*problem, path=path)
    path = tree.subtree_reconfigure(subtree_size=6, minimize="combo", seed=0).get_path()
    pool = list(values)
    for positions in path:
        operands = [pool.pop(position) for position in sorted(positions, reverse=True)]
        pool.append(draft.contract(operands[::-1]))
