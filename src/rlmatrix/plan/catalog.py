"""Answers from catalog.yaml: what a loose version means, and which stacks cannot exist or run."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlmatrix.matrix import yaml_tree
from rlmatrix.model.stack import Stack
from rlmatrix.model.versions import minor, natural_key

_OLDEST_PYTHON = "3.10"  # the harness's own floor


@dataclass(frozen=True)
class MinorVersion:
    """The releases of one minor version."""

    patches: list[str] = field(default_factory=list)
    cuda: list[str] | None = None
    pypi: str | None = None
    python: list[str] | None = None
    torchrl: str | None = None
    torch: str | None = None


_UNKNOWN = MinorVersion()


@functools.cache
def _tree() -> Any:
    return yaml_tree.parse(Path(__file__).with_name("catalog.yaml").read_bytes())


@functools.cache
def _catalog() -> dict[str, dict[str, MinorVersion]]:
    return {
        package: {name: MinorVersion(**facts) for name, facts in all_series.items()}
        for package, all_series in _tree().items()
        if package != "cuda"
    }


def series(package: str, version: str) -> MinorVersion:
    """Return the series of a version, which is empty where the catalog does not know it."""
    return _catalog().get(package, {}).get(minor(version), _UNKNOWN)


def releases(package: str) -> list[str]:
    """Return the package's releases, oldest first."""
    all_series = _catalog().get(package, {})
    return [f"{name}.{patch}" for name, facts in all_series.items() for patch in facts.patches]


def newest_patch(package: str, version: str) -> str:
    """Return the newest release of a minor version such as 2.5, and any other version as it is."""
    patches = series(package, version).patches
    return f"{version}.{patches[-1]}" if patches and version == minor(version) else version


def narrow(typed: Stack) -> Stack:
    """Return the stack with `pypi`, `matching` and minor versions made exact, where known."""
    torch = series("torch", typed.torch)
    torchrl = torch.torchrl if typed.torchrl == "matching" else None
    # PyPI has no nightlies, so for one `pypi` means the variant of its newest release.
    on_pypi = series("torch", releases("torch")[-1]).pypi if typed.is_nightly else torch.pypi
    return typed.with_(
        torch=newest_patch("torch", typed.torch),
        cuda=on_pypi if typed.cuda == "pypi" and on_pypi else typed.cuda,
        torchrl=torchrl or newest_patch("torchrl", typed.torchrl),
        tensordict=typed.tensordict and newest_patch("tensordict", typed.tensordict),
    )


def why_impossible(stack: Stack) -> str | None:
    """Return why the stack cannot exist, or None if the catalog knows of no reason."""
    torch = series("torch", stack.torch)
    torchrl = series("torchrl", stack.torchrl)
    python = natural_key(minor(stack.python))
    if torch.cuda and stack.has_cuda and stack.cuda not in torch.cuda:
        return f"torch {stack.torch} has no {stack.cuda} build, only {', '.join(torch.cuda)}"
    if python < natural_key(_OLDEST_PYTHON):
        return f"the harness needs Python {_OLDEST_PYTHON} or newer"
    for name, known in ((f"torch {stack.torch}", torch), (f"torchrl {stack.torchrl}", torchrl)):
        if known.python and not natural_key(known.python[0]) <= python <= natural_key(
            known.python[1]
        ):
            return f"{name} has wheels only for Python {' to '.join(known.python)}"
    is_exempt = stack.force or stack.torch == "nightly"
    if torchrl.torch and not is_exempt and natural_key(stack.torch) < natural_key(torchrl.torch):
        return (
            f"torchrl {stack.torchrl} needs torch {torchrl.torch} or newer "
            "(`force: true` under `include` overrides that)"
        )
    return None


def why_unusable(stack: Stack, driver: str, capability: str) -> str | None:
    """Return why the stack cannot run on this driver and a card of this compute capability.

    What is in doubt gives None, and is left to the preflight.
    """
    needs = _tree()["cuda"].get(stack.cuda, {})
    if natural_key(driver) < natural_key(needs.get("driver", "0")):
        return f"{stack.cuda} needs driver {needs['driver']} or newer, and this is {driver}"
    if stack.is_nightly or series("torch", stack.torch) is _UNKNOWN:  # nightlies may carry PTX
        return None
    lacks = f"torch's {stack.cuda} builds have no kernels for compute capability {capability}"
    if natural_key(capability) < natural_key(needs.get("oldest", "0")):
        return f"{lacks}; this GPU needs an older CUDA variant"
    if "newest" in needs and int(capability.partition(".")[0]) > int(needs["newest"]):
        return f"{lacks}; this GPU needs a newer CUDA variant"
    return None
