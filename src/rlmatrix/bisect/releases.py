"""The releases between two ends, and the stack on which to try each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from packaging.version import Version

from rlmatrix import progress
from rlmatrix.errors import BadInput, Unavailable
from rlmatrix.lock import solver
from rlmatrix.matrix.model import Filter, Matrix
from rlmatrix.plan import catalog
from rlmatrix.stack import AXES, Stack, is_source, minor


def between(package: str, good: str, bad: str, python: str) -> list[str]:
    """From the good end to the bad one, both included."""
    good, bad = (_published(package, each, python) for each in (good, bad))
    low, high = sorted((Version(good), Version(bad)))
    if low == high:
        raise BadInput(f"--good and --bad are the same release, {good}")
    known = catalog.releases(package)
    # The catalog adds those with no wheel for this Python, which the index passes over.
    found = {good, bad, *(each for each in known if low < Version(each) < high)}
    try:
        while high > low:
            found.add(older := solver.newest_release(f"{package}>={low},<{high}", python))
            high = Version(older)
    except Unavailable as error:
        if not {good, bad} <= set(known):
            raise
        progress.say(f"taking the other releases from the catalog; {error}")
    return sorted(found, key=Version, reverse=Version(good) > Version(bad))


def _published(package: str, typed: str, python: str) -> str:
    if (version := catalog.newest_patch(package, typed)) in catalog.releases(package):
        return version
    try:
        return solver.newest_release(f"{package}=={typed}{'.*' * (typed == minor(typed))}", python)
    except Unavailable as error:
        raise BadInput(f"{package} {typed} is not a release that can be had: {error}") from None


def held_stack(
    axis: str, ends: tuple[str, str], only: Filter | None, matrix: Matrix | None
) -> Stack:
    """Each other axis comes from --only, or is the matrix's one value, or suits both ends."""
    groups = [*filter(None, [matrix.axes]), *matrix.include] if matrix else []
    chosen: dict[str, str] = {}
    for name in AXES:
        given = getattr(only, name, [])
        if given and name == axis:
            raise BadInput(f"--only {name}: that is the axis to search")
        if len(given) > 1 or any(is_source(each) or each == "source" for each in given):
            raise BadInput(f"--only {name}: a bisection holds it at one released version")
        in_matrix = {each for group in groups for each in getattr(group, name)}
        if name != axis and (given or len(in_matrix) == 1):
            value = (given or [*in_matrix])[0]
            chosen |= {} if is_source(value) or value == "matching" else {name: value}
    older, newer = sorted(ends, key=Version)
    torch, _, variant = chosen.get("torch", "").partition("+")
    torchrl = chosen.get("torchrl") or (minor(older) if axis == "tensordict" else "matching")
    torch = older if axis == "torch" else torch or _torch_for(newer)
    cuda = variant or chosen.get("cuda", "pypi")
    held = Stack(torch, cuda, torchrl, chosen.get("tensordict"), chosen.get("python", "3.11"))
    narrowed = catalog.narrow(held)
    # Along torch, `pypi` is another variant for each release, and that is cheaper than holding one.
    return replace(narrowed, cuda=cuda) if axis == "torch" else narrowed


def _torch_for(torchrl: str) -> str:
    """The oldest torch that this minor version of torchrl, or a later one, was built for."""
    built_for = (
        each
        for each in catalog.releases("torch")
        if Version(minor(catalog.series("torch", each).torchrl or "0")) >= Version(minor(torchrl))
    )
    if not catalog.series("torchrl", torchrl).patches:
        raise BadInput(
            f"the catalog does not know a torch for {torchrl}; give --only torch=VERSION"
        )
    return minor(next(built_for))


def stacks_for(axis: str, release: str, held: Stack) -> list[Stack]:
    """The stacks to try until one can be built, moving as little as possible."""
    changed: dict[str, Any] = {axis: release}
    stacks = (catalog.narrow(each) for each in _moving(axis, replace(held, **changed)))
    possible = (_with_what_exists(stack) for stack in stacks)
    return list(dict.fromkeys(stack for stack in possible if not catalog.why_impossible(stack)))


def _moving(axis: str, stack: Stack) -> Iterator[Stack]:
    yield stack
    if axis == "torch":
        yield replace(stack, torchrl="matching", tensordict=None)
        return
    if axis == "tensordict":
        stack = replace(stack, torchrl=minor(stack.tensordict or ""))
    else:
        stack = replace(stack, tensordict=None)
    yield stack
    floor = catalog.series("torchrl", stack.torchrl).torch
    if not floor:
        yield replace(stack, torch="matching", cuda="pypi")  # the resolver's choice
    elif Version(floor) > Version(stack.torch):
        yield replace(stack, torch=floor)


def _with_what_exists(stack: Stack) -> Stack:
    """Another CUDA variant or Python, where the release has no wheel for those that are held."""
    torch = catalog.series("torch", stack.torch)
    if torch.cuda and torch.pypi and stack.cuda not in torch.cuda:
        stack = replace(stack, cuda=torch.pypi)
    for known in (torch, catalog.series("torchrl", stack.torchrl)):
        if known.python and Version(minor(stack.python)) > Version(known.python[1]):
            stack = replace(stack, python=known.python[1])
        elif known.python and Version(minor(stack.python)) < Version(known.python[0]):
            stack = replace(stack, python=known.python[0])
    return stack
