"""Plans for hypergraphs of many small nodes, by summing out one index at a time.

Sets of indices are the bits of integers, since a small query must cost less than a millisecond.
"""

import heapq
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tnframe.core.network.graph import Indices, Network
from tnframe.core.network.plan import Plan, Step

# A search goes on while its work is little beside that of the contraction.
_ENTRIES_PER_WORK, _MOST_WORK, _HOPELESS = 200, 1e7, 1e14

type _Score = Callable[[int, Sequence[int]], float]


class Elimination(NamedTuple):
    """An order of summing. `cliques[k]` has the k-th index first, then those that it meets.

    Far beyond what any machine can contract, the order is left unfinished.
    """

    cliques: list[Indices]
    entries: float


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def eliminate(network: Network, thorough: bool = True) -> Elimination:
    """The order of least fill-in, or with `thorough` the best of as many as its cost is worth."""
    names = list(network.holders)
    number, sizes = {name: k for k, name in enumerate(names)}, [network.sizes[n] for n in names]
    around = [0] * len(names)
    for node in network.nodes:
        mask = sum(1 << number[index] for index in node.indices)
        for index in node.indices:
            around[number[index]] |= mask ^ 1 << number[index]
    summed = [number[index] for index in network.bonds]
    rng, logs = random.Random(0), list(map(math.log, sizes))

    def fill(vertex: int, around: Sequence[int]) -> float:
        own = around[vertex]
        if own.bit_count() > 64:
            return own.bit_count() ** 2
        return sum((own & ~around[other]).bit_count() - 1 for other in _members(own))

    def weighted(share: float) -> _Score:
        noise = [1 + 0.3 * rng.random() for _ in names]
        return lambda v, own: (
            noise[v] * (fill(v, own) + share * sum(logs[k] for k in _members(own[v])))
        )

    def searches() -> Iterator[_Score]:
        yield from (_sweep(around, choose) for choose in (min, max))
        while True:
            yield weighted(rng.choice([0, 0.5, 2]))

    best, work = _greedy(list(around), summed, sizes, fill, math.inf), 0
    for score in searches() if thorough else ():
        found = _greedy(list(around), summed, sizes, score, best[1])
        best = found if found[1] < best[1] else best
        work += 1000 + len(summed) + sum((mask.bit_count() + 4) ** 2 for _, mask in found[0])
        if work > min(best[1] / _ENTRIES_PER_WORK, _MOST_WORK / (1 + 30 * (best[1] > _HOPELESS))):
            break
    return Elimination([(names[v], *(names[k] for k in _members(m))) for v, m in best[0]], best[1])


def _greedy(
    around: list[int],
    summed: Sequence[int],
    sizes: Sequence[int],
    score: _Score,
    bar: float,
) -> tuple[list[tuple[int, int]], float]:
    """Gives up once its cliques have more entries than `bar`."""
    scores = {vertex: score(vertex, around) for vertex in summed}
    queue = sorted((own, vertex) for vertex, own in scores.items())
    cliques, entries = [], 0.0
    while scores and entries <= bar:
        own, vertex = heapq.heappop(queue)
        if scores.get(vertex) != own:
            continue
        del scores[vertex]
        mask = stale = around[vertex]
        cliques.append((vertex, mask))
        volume = float(sizes[vertex])
        for other in _members(mask):
            volume, joined = volume * sizes[other], (around[other] | mask) ^ (1 << other)
            stale |= around[other] if joined != around[other] and mask.bit_count() < 32 else 0
            around[other] = joined & ~(1 << vertex)
        entries += volume
        if entries > _HOPELESS**2:
            break
        for other in _members(stale):
            is_touched = mask >> other & 1 or (around[other] & mask).bit_count() > 1
            if other in scores and is_touched and (new := score(other, around)) != scores[other]:
                scores[other] = new
                heapq.heappush(queue, (new, other))
    return cliques, entries


def _sweep(around: Sequence[int], choose: Callable[..., int]) -> _Score:
    """The order of distance from a far end of each part, which is best on grids."""
    ranks: dict[int, int] = {}
    first = choose(range(len(around)), key=lambda vertex: around[vertex].bit_count())
    for origin in (first, *range(len(around))):
        if origin in ranks:
            continue
        for _ in range(2):
            order, seen = [origin], 1 << origin
            for vertex in order:
                order += _members(around[vertex] & ~seen)
                seen |= around[vertex]
            origin = order[-1]
        ranks |= {vertex: len(ranks) + rank for rank, vertex in enumerate(order)}
    return lambda vertex, _: ranks[vertex]


def plan_elimination(network: Network, elimination: Elimination | None = None) -> Plan:
    """Pairwise steps. Each index's turn joins the values that wait for it, the smallest first."""
    order = [clique[0] for clique in (elimination or eliminate(network)).cliques]
    rank = {index: place for place, index in enumerate([*order, *network.outputs])}
    uses = {
        index: len(holders) + (index in network.outputs)
        for index, holders in network.holders.items()
    }
    indices, steps = [node.indices for node in network.nodes], list[Step]()
    waiting: list[list[int]] = [[] for _ in range(len(order) + 1)]

    def wait(value: int) -> None:
        waiting[min([len(order), *map(rank.__getitem__, indices[value])])].append(value)

    def join(*operands: int) -> int:
        inside = [index for operand in operands for index in indices[operand]]
        for index in inside:
            uses[index] -= 1
        kept = tuple(sorted({index for index in inside if uses[index]}, key=rank.__getitem__))
        for index in kept:
            uses[index] += 1
        steps.append(Step(operands, kept))
        indices.append(kept)
        return len(indices) - 1

    for value in range(len(indices)):
        wait(value)
    for turn, values in enumerate(waiting):
        values.sort(key=lambda value: len(indices[value]))
        for operand in values[1:]:
            values[0] = join(values[0], operand)
        if len(values) == 1:
            values[0] = join(values[0])
        if values and turn < len(order):
            wait(values[0])
    return Plan(network, tuple(steps))
