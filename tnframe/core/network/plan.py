"""An order of contraction, and what it costs."""

from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from tnframe.core.network.graph import Indices, Network

# Plans and kernels are chosen once, before any batch is seen.
USUAL_BATCH = 64


@attrs.frozen
class Step:
    """Contracts its operands pairwise from left to right.

    Values are numbered: first the network's nodes, then the result of each step in turn.
    """

    operands: tuple[int, ...]
    indices: Indices


def partial_results(operands: Sequence[Indices], result: Indices) -> list[Indices]:
    """The indices left after each pairwise contraction of a step. The last is `result`."""
    partials, current = [], operands[0]
    for position in range(1, len(operands) - 1):
        needed = set(result).union(*operands[position + 1 :])
        both = dict.fromkeys(current + operands[position])
        current = tuple(index for index in both if index in needed)
        partials.append(current)
    return [*partials, result]


def multiplications(network: Network, operands: Sequence[Indices], result: Indices) -> int:
    """The multiplications that one step takes."""
    lefts = [operands[0], *partial_results(operands, result)]
    pairs = zip(lefts, operands[1:], strict=False)
    return sum(network.volume({*left, *right}) for left, right in pairs)


@attrs.frozen
class Plan:
    """Steps that contract a network to one tensor. Each value is used exactly once."""

    network: Network
    steps: tuple[Step, ...]

    def indices(self, value: int) -> Indices:
        nodes = self.network.nodes
        return nodes[value].indices if value < len(nodes) else self.step(value).indices

    def step(self, value: int) -> Step:
        """The step whose result is `value`."""
        return self.steps[value - len(self.network.nodes)]

    @property
    def results(self) -> range:
        """The values that steps make. The last is the network's value."""
        return range(len(self.network.nodes), len(self.network.nodes) + len(self.steps))

    @property
    def flops(self) -> int:
        return 2 * sum(
            multiplications(self.network, self._operands(step), step.indices) for step in self.steps
        )

    @property
    def peak_entries(self) -> int:
        """The most numbers held at once, with every step's result kept for a reverse pass."""
        volume = self.network.volume
        kept = sum(volume(self.indices(value)) for value in range(self.results.stop))
        partials = (partial_results(self._operands(step), step.indices) for step in self.steps)
        return kept + max(sum(map(volume, indices)) for indices in partials)

    def _operands(self, step: Step) -> list[Indices]:
        return [self.indices(operand) for operand in step.operands]


class Draft:
    """A plan being written. It knows which indices a step has to keep."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.indices = [node.indices for node in network.nodes]
        self.steps: list[Step] = []
        self._uses = Counter(index for node in network.nodes for index in node.indices)
        self._uses.update(network.outputs)

    def kept(self, operands: Iterable[int]) -> Indices:
        """The indices of `operands` that the output or another value still needs."""
        inside = Counter(index for operand in operands for index in self.indices[operand])
        return tuple(index for index, count in inside.items() if count < self._uses[index])

    def multiplications(self, operands: Sequence[int]) -> int:
        indices = [self.indices[operand] for operand in operands]
        return multiplications(self.network, indices, self.kept(operands))

    def contract(self, operands: Sequence[int]) -> int:
        """Adds a step, unless there is one operand alone, and returns the resulting value."""
        if len(operands) == 1:
            return operands[0]
        kept = self.kept(operands)
        self._uses.subtract(index for operand in operands for index in self.indices[operand])
        self._uses.update(kept)
        self.steps.append(Step(tuple(operands), kept))
        self.indices.append(kept)
        return len(self.indices) - 1

    def finish(self) -> Plan:
        operands = self.steps[-1].operands if self.steps else (0,)
        return Plan(self.network, (*self.steps[:-1], Step(operands, self.network.outputs)))
