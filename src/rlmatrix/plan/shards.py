"""Splits stacks among CI runners, keeping together those that share the large layers."""

import itertools
from collections.abc import Callable, Sequence

from rlmatrix.model.errors import BadInput
from rlmatrix.model.text import plural
from rlmatrix.model.versions import natural
from rlmatrix.plan.stacks import PlannedStack

# Stacks that agree on the first two share CUDA's libraries, and on the first three torch as well.
_FIRST = ("cuda", "torch", "python")


def _first(count: int | None) -> Callable[[PlannedStack], list[object]]:
    # Not from the lock, which one runner may have and another not.
    return lambda stack: [
        *(natural(stack.wanted[axis] or "") for axis in _FIRST),
        stack.wanted.sort_key(),
    ][:count]


def shard_of(stacks: Sequence[PlannedStack], number: int, count: int) -> list[PlannedStack]:
    """Shard `number` of `count`, from 1."""
    ordered = sorted(stacks, key=_first(None))
    for shared in (2, 3, None):
        groups = [list(group) for _, group in itertools.groupby(ordered, _first(shared))]
        if len(groups) >= count:
            break
    else:
        raise BadInput(f"--shard {number}/{count}: there are only {plural(len(groups), 'stack')}")
    # Neighbours merge, the smallest pair first, so that shards stay about equal.
    while len(groups) > count:
        at = min(range(len(groups) - 1), key=lambda i: len(groups[i]) + len(groups[i + 1]))
        groups[at : at + 2] = [groups[at] + groups[at + 1]]
    return groups[number - 1]
