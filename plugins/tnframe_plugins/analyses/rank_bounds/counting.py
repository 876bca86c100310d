"""Ranks and counts of polynomials of limited degree, in exact integers.

From I. Convy's thesis, equations 5.34 and 5.60, in closed forms that equal them.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator


@functools.lru_cache(maxsize=2048)
def term_counts(features: int, degree: int, dim: int) -> tuple[int, ...]:
    """For each k from 0 to `degree`, the number of terms with up to k of the features."""
    counts = [1]
    for k in range(degree):
        counts.append(counts[-1] * (features - k) * (dim - 1) // (k + 1))
    return tuple(itertools.accumulate(counts))


def degree_rank(
    inside: int, outside: int, degree: int, embedded: bool, dim: int = 2, units: int = 1
) -> int:
    """The rank across a cut with so many features on its sides. The outputs are outside."""
    rows, columns = term_counts(inside, degree, dim), term_counts(outside, degree, dim)[::-1]
    if units > 1:
        columns = tuple(units * count for count in columns)
    if embedded:
        # The largest block that holds no free entry.
        return max(map(min, rows, columns))
    # The fewest rows and columns that cover the staircase of entries that are not zero.
    return min(map(operator.add, (0, *rows), (*columns, 0)))


def count_terms_by_span(features: int, degree: int, spans: range) -> int:
    inner = (sum(math.comb(span - 1, k) for k in range(degree - 1)) for span in spans)
    return 1 + features + sum(map(operator.mul, (features - span for span in spans), inner))


def terms_by_span(features: int, degree: int, spans: range) -> Iterator[tuple[int, ...]]:
    """The constant, single features, and terms whose ends lie one of these distances apart."""
    yield ()
    yield from ((site,) for site in range(features if degree else 0))
    for span, count in itertools.product(spans, range(degree - 1)):
        for first in range(features - span):
            for inner in itertools.combinations(range(first + 1, first + span), count):
                yield first, *inner, first + span
