"""The releases between two ends, and the stack on which to try each."""

from collections.abc import Iterator

from packaging.version import Version

from rlmatrix.lock import solver
from rlmatrix.matrix.axes import Filter
from rlmatrix.matrix.model import Matrix
from rlmatrix.matrix.values import package_version
from rlmatrix.model.errors import BadInput, Unavailable
from rlmatrix.model.stack import CORE_AXES, CORE_PACKAGES, Stack
from rlmatrix.model.versions import is_source, minor, natural, specifier
from rlmatrix.plan import catalog
from rlmatrix.system import progress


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
        return solver.newest_release(package + specifier(typed), python)
    except Unavailable as error:
        raise BadInput(f"{package} {typed} is not a release that can be had: {error}") from None


def held_stack(
    axis: str, ends: tuple[str, str], only: Filter | None, matrix: Matrix | None
) -> Stack:
    """Each other axis comes from --only, or is the matrix's one value, or suits both ends."""
    groups, asked = (
        [each.by_key for each in matrix.groups] if matrix else [],
        only.by_key if only else {},
    )
    if axis in asked:
        raise BadInput(f"--only {axis}: that is the axis to search")
    packages = [*(matrix.packages if matrix else ()), *(only.packages if only else ())]
    chosen: dict[str, str] = {}
    for name in (each for each in (*CORE_AXES, *packages) if each != axis):
        given = asked.get(name, [])
        is_unreleased = name in CORE_AXES and any(is_source(e) or e == "source" for e in given)
        if len(given) > 1 or is_unreleased:
            raise BadInput(f"--only {name}: a bisection holds it at one released version")
        values = given or sorted({e for group in groups for e in group.get(name, ())}, key=natural)
        if name in packages and len(values) > 1:
            progress.say(f"holding {name} at {values[-1]}; --only {name}=VERSION chooses another")
            values = values[-1:]
        # Nothing ties another package to a torch, so the matrix's newest serves.
        if len(values) == 1 or (values and name == "torch" and axis not in CORE_PACKAGES):
            is_open = values[-1] == "matching" or (name in CORE_AXES and is_source(values[-1]))
            chosen |= {} if is_open else {name: values[-1]}
    older, newer = sorted(ends, key=Version)
    torch, _, variant = chosen.get("torch", "").partition("+")
    if not torch and axis != "torch":
        torch = _torch_for(newer) if axis in CORE_PACKAGES else catalog.releases("torch")[-1]
    cuda = variant or chosen.get("cuda", "pypi")
    usual = {"torchrl": minor(older) if axis == "tensordict" else "matching", "python": "3.11"}
    held = catalog.narrow(Stack({**usual, **chosen, "torch": torch or older, "cuda": cuda}))
    # Along torch, `pypi` is another variant for each release, and that is cheaper than holding one.
    return held.with_(cuda=cuda) if axis == "torch" else held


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
    if axis not in CORE_PACKAGES:
        stack = held.with_(**{axis: package_version(f"=={release}")})
        return [] if catalog.why_impossible(stack) else [stack]
    stacks = (catalog.narrow(each) for each in _moving(axis, held.with_(**{axis: release})))
    possible = (_with_what_exists(stack) for stack in stacks)
    return list(dict.fromkeys(stack for stack in possible if not catalog.why_impossible(stack)))


def _moving(axis: str, stack: Stack) -> Iterator[Stack]:
    yield stack
    if axis == "torch":
        yield stack.with_(torchrl="matching", tensordict=None)
        return
    if axis == "tensordict":
        stack = stack.with_(torchrl=minor(stack.tensordict or ""))
    else:
        stack = stack.with_(tensordict=None)
    yield stack
    floor = catalog.series("torchrl", stack.torchrl).torch
    if not floor:
        yield stack.with_(torch="matching", cuda="pypi")  # the resolver's choice
    elif not stack.is_nightly and Version(floor) > Version(stack.torch):
        yield stack.with_(torch=floor)


def _with_what_exists(stack: Stack) -> Stack:
    """Another CUDA variant or Python, where the release has no wheel for those that are held."""
    torch = catalog.series("torch", stack.torch)
    if torch.cuda and torch.pypi and stack.has_cuda and stack.cuda not in torch.cuda:
        stack = stack.with_(cuda=torch.pypi)
    for known in (torch, catalog.series("torchrl", stack.torchrl)):
        if known.python and Version(minor(stack.python)) > Version(known.python[1]):
            stack = stack.with_(python=known.python[1])
        elif known.python and Version(minor(stack.python)) < Version(known.python[0]):
            stack = stack.with_(python=known.python[0])
    return stack
