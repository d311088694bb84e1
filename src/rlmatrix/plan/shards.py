"""Splits stacks among CI runners, keeping together those that share the large layers."""

import itertools
from collections.abc import Sequence

from rlmatrix.model.errors import BadInput
from rlmatrix.model.text import plural
from rlmatrix.model.versions import natural_key
from rlmatrix.plan.stacks import PlannedStack

# Stacks that agree on the first two items of their sort keys share CUDA's libraries, and on the
# first three torch as well. The fourth tells any two stacks apart.
_KEY_LENGTHS = (2, 3, 4)


def shard_of(stacks: Sequence[PlannedStack], number: int, count: int) -> list[PlannedStack]:
    """Return the stacks of shard `number` of `count`. The first has number 1."""
    ordered = sorted(stacks, key=_sort_key)
    for key_length in _KEY_LENGTHS:
        groups = _group(ordered, key_length)
        if len(groups) >= count:
            break
    else:
        raise BadInput(f"--shard {number}/{count}: there are only {plural(len(groups), 'stack')}")
    # Neighbours merge, the smallest pair first, so that shards stay about equal.
    while len(groups) > count:
        pair_sizes = [len(left) + len(right) for left, right in itertools.pairwise(groups)]
        smallest = pair_sizes.index(min(pair_sizes))
        neighbour = groups.pop(smallest + 1)
        groups[smallest].extend(neighbour)
    return groups[number - 1]


def _sort_key(stack: PlannedStack) -> list[object]:
    wanted = stack.wanted  # not from the lock, which one runner may have and another not
    return [
        natural_key(wanted.cuda),
        natural_key(wanted.torch),
        natural_key(wanted.python),
        wanted.sort_key(),
    ]


def _group(ordered: list[PlannedStack], key_length: int) -> list[list[PlannedStack]]:
    """Group the neighbours that agree on so much of their sort keys."""
    groups = itertools.groupby(ordered, key=lambda stack: _sort_key(stack)[:key_length])
    return [list(group) for _, group in groups]
