"""The releases between two ends, and the stack on which to try each."""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from rlmatrix.lock import solver
from rlmatrix.matrix.axes import Filter
from rlmatrix.matrix.model import Matrix
from rlmatrix.matrix.values import package_version
from rlmatrix.model.errors import BadInput, Unavailable
from rlmatrix.model.stack import CORE_AXES, CORE_PACKAGES, Stack
from rlmatrix.model.versions import is_source, minor, natural_key, specifier
from rlmatrix.plan import catalog
from rlmatrix.system import progress


def between(package: str, good: str, bad: str, python: str) -> list[str]:
    """Return the releases from the good end to the bad one, both included."""
    good = _published(package, good, python)
    bad = _published(package, bad, python)
    low, high = sorted((Version(good), Version(bad)))
    if low == high:
        raise BadInput(f"--good and --bad are the same release, {good}")
    in_catalog = catalog.releases(package)
    versions = {good, bad}
    # The catalog adds those with no wheel for this Python, which the index passes over.
    versions.update(version for version in in_catalog if low < Version(version) < high)
    try:
        while high > low:
            previous = solver.newest_release(f"{package}>={low},<{high}", python)
            versions.add(previous)
            high = Version(previous)
    except Unavailable as error:
        if good not in in_catalog or bad not in in_catalog:
            raise
        progress.say(f"taking the other releases from the catalog; {error}")
    return sorted(versions, key=Version, reverse=Version(good) > Version(bad))


def _published(package: str, typed: str, python: str) -> str:
    """Return the release that a typed version stands for, from the catalog or else the index."""
    version = catalog.newest_patch(package, typed)
    if version in catalog.releases(package):
        return version
    try:
        return solver.newest_release(package + specifier(typed), python)
    except Unavailable as error:
        raise BadInput(f"{package} {typed} is not a release that can be had: {error}") from None


def held_stack(
    axis: str, ends: tuple[str, str], only: Filter | None, matrix: Matrix | None
) -> Stack:
    """Return the stack to hold still while the axis is searched.

    Each other axis comes from --only, or is the matrix's one value, or suits both ends.
    """
    chosen = _chosen_values(axis, only, matrix)
    older, newer = sorted(ends, key=Version)
    torch, _, variant = chosen.get("torch", "").partition("+")
    if not torch and axis != "torch":
        torch = _torch_for(newer) if axis in CORE_PACKAGES else catalog.releases("torch")[-1]
    cuda = variant or chosen.get("cuda", "pypi")
    defaults = {"torchrl": minor(older) if axis == "tensordict" else "matching", "python": "3.11"}
    held = catalog.narrow(Stack({**defaults, **chosen, "torch": torch or older, "cuda": cuda}))
    # Along torch, `pypi` is another variant for each release, and that is cheaper than holding one.
    return held.with_(cuda=cuda) if axis == "torch" else held


def _chosen_values(axis: str, only: Filter | None, matrix: Matrix | None) -> dict[str, str]:
    """Return the value of each other axis that --only or the matrix settles."""
    groups = [group.by_key for group in matrix.groups] if matrix else []
    asked = only.by_key if only else {}
    if axis in asked:
        raise BadInput(f"--only {axis}: that is the axis to search")
    packages: list[str] = []
    if matrix:
        packages += matrix.packages
    if only:
        packages += only.packages

    chosen = {}
    for name in (*CORE_AXES, *packages):
        if name == axis:
            continue
        given = asked.get(name, [])
        _require_one_release(name, given)
        in_matrix = {value for group in groups for value in group.get(name, ())}
        values = given or sorted(in_matrix, key=natural_key)
        if name in packages and len(values) > 1:
            progress.say(f"holding {name} at {values[-1]}; --only {name}=VERSION chooses another")
            values = values[-1:]
        if _is_settled(name, values, axis):
            chosen[name] = values[-1]
    return chosen


def _require_one_release(name: str, given: Sequence[str]) -> None:
    has_a_source = any(is_source(value) or value == "source" for value in given)
    if len(given) > 1 or (name in CORE_AXES and has_a_source):
        raise BadInput(f"--only {name}: a bisection holds it at one released version")


def _is_settled(name: str, values: Sequence[str], searched_axis: str) -> bool:
    """Whether this axis is to be held at the last of these values."""
    if not values:
        return False
    # Nothing ties another package to a torch, so the matrix's newest serves.
    newest_serves = name == "torch" and searched_axis not in CORE_PACKAGES
    if len(values) > 1 and not newest_serves:
        return False
    is_open = values[-1] == "matching" or (name in CORE_AXES and is_source(values[-1]))
    return not is_open


def _torch_for(torchrl: str) -> str:
    """Return the oldest torch that this minor version of torchrl, or a later one, was built for."""
    if not catalog.series("torchrl", torchrl).patches:
        raise BadInput(
            f"the catalog does not know a torch for {torchrl}; give --only torch=VERSION"
        )

    def is_new_enough(torch: str) -> bool:
        built_for_it = catalog.series("torch", torch).torchrl or "0"
        return Version(minor(built_for_it)) >= Version(minor(torchrl))

    return minor(next(filter(is_new_enough, catalog.releases("torch"))))


def stacks_for(axis: str, release: str, held: Stack) -> list[Stack]:
    """Return the stacks to try until one can be built, moving as little as possible."""
    if axis not in CORE_PACKAGES:
        stack = held.with_(**{axis: package_version(f"=={release}")})
        return [] if catalog.why_impossible(stack) else [stack]
    stacks = []
    for candidate in _with_fallbacks(axis, held.with_(**{axis: release})):
        stack = _with_what_exists(catalog.narrow(candidate))
        if not catalog.why_impossible(stack) and stack not in stacks:
            stacks.append(stack)
    return stacks


def _with_fallbacks(axis: str, stack: Stack) -> Iterator[Stack]:
    """Yield the stack, and then stacks in which ever more of the other axes give way."""
    yield stack
    if axis == "torch":
        yield stack.with_(torchrl="matching", tensordict=None)
        return
    if axis == "tensordict":
        stack = stack.with_(torchrl=minor(stack.tensordict or ""))
    else:
        stack = stack.with_(tensordict=None)
    yield stack
    oldest_torch = catalog.series("torchrl", stack.torchrl).torch
    if not oldest_torch:
        yield stack.with_(torch="matching", cuda="pypi")  # the resolver's choice
    elif not stack.is_nightly and Version(oldest_torch) > Version(stack.torch):
        yield stack.with_(torch=oldest_torch)


def _with_what_exists(stack: Stack) -> Stack:
    """Change the CUDA variant or the Python, where the release has no wheel for the held one."""
    torch = catalog.series("torch", stack.torch)
    lacks_the_variant = torch.cuda and stack.has_cuda and stack.cuda not in torch.cuda
    if lacks_the_variant and torch.pypi:
        stack = stack.with_(cuda=torch.pypi)
    for series in (torch, catalog.series("torchrl", stack.torchrl)):
        if not series.python:
            continue
        oldest, newest = series.python
        python = Version(minor(stack.python))
        if python > Version(newest):
            stack = stack.with_(python=newest)
        elif python < Version(oldest):
            stack = stack.with_(python=oldest)
    return stack
