"""Locks a stack whose torchrl or tensordict is built from source.

The wheel is compiled against the stack's own torch. It exists only on this machine, so the lock
stays in the cache beside it.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rlmatrix.lock import compiling, resolve, wheels
from rlmatrix.lock.checkout import Checkout, check_out
from rlmatrix.lock.solver import Preferences
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import BuildFailed
from rlmatrix.model.lock import Lock, parse_lock
from rlmatrix.model.stack import Stack
from rlmatrix.system import files, logs, paths

_PACKAGING = ("setup.cfg", "pyproject.toml", "version.txt", "MANIFEST.in")


def lock_from_source(wanted: Stack, source: MatrixFile, *, anew: bool) -> Lock:
    """Build the stack's sources and return its lock. `anew` ignores the locks in the cache."""
    mirror = source.mirrors.torch

    def cached_lock(key: object, make: Callable[[], Lock]) -> Lock:
        path = paths.cache("sources") / f"lock-{digest(key)}.txt"
        if anew or not path.exists():
            with logs.step(f"locking {wanted}"):
                files.write_atomically(path, make().to_text())
        return parse_lock(path.read_text())

    checkouts = {
        name: check_out(location, source.folder) for name, location in wanted.sources.items()
    }
    only_torch = Stack.of(wanted.torch, wanted.cuda, "source", None, wanted.python)
    torch = cached_lock(only_torch.as_json(), lambda: resolve.lock_torch(only_torch, mirror))
    built = {name: _wheel(name, checkout, torch, source) for name, checkout in checkouts.items()}
    built_pins = {name: wheels.pin_of(wheel) for name, wheel in built.items()}

    # Revisions that need the same get the same, so that two of them differ in nothing else.
    public_versions = {name: pin.version.partition("+")[0] for name, pin in built_pins.items()}
    on_torch = wanted.with_(torch=torch.stack.torch)
    needs = [wheels.needs_of(wheel) for wheel in built.values()]
    key = [on_torch.with_(**public_versions).as_json(), wanted.force, *needs]
    lock = cached_lock(key, lambda: resolve.lock_stack(on_torch, mirror, Preferences(), built))

    stack = lock.stack.with_(**{name: pin.version for name, pin in built_pins.items()})
    pins = tuple(built_pins.get(pin.name, pin) for pin in lock.pins)
    return replace(lock, stack=stack, pins=pins)


def _wheel(name: str, checkout: Checkout, torch: Lock, source: MatrixFile) -> Path:
    """Return the checkout's wheel.

    Where only modules have changed, they take their places in the last wheel of that shape.
    """
    modules = {path for path in _package_files(name, checkout) if path.endswith(".py")}
    key = _digest_of_shape(name, checkout, modules)
    template = compiling.build_wheel(f"{name} {checkout.revision}", checkout, key, torch, source)
    if not template.name.startswith(f"{name}-"):
        raise BuildFailed(f"the source given for {name} builds {template.name}")
    return wheels.pack(template, _with_modules(template, checkout, modules), checkout.revision)


def _package_files(name: str, checkout: Checkout) -> list[str]:
    """Return the files of the package, or none unless it lies at the top of the checkout."""
    if f"{name}/__init__.py" not in checkout.names:
        return []
    return [path for path in checkout.names if path.startswith(f"{name}/")]


def _digest_of_shape(name: str, checkout: Checkout, modules: set[str]) -> str:
    """Return a digest of all that decides a wheel's files, but for the text of its modules."""
    inputs = checkout.names
    if package_files := _package_files(name, checkout):
        scripts = [path for path in checkout.names if "/" not in path and path.endswith(".py")]
        native = compiling.native_files(checkout)
        shaping = {*package_files, *native, *scripts, *_PACKAGING} - modules
        inputs = [path for path in checkout.names if path in shaping]
    folders = {(os.path.dirname(path), path.endswith("/__init__.py")) for path in modules}
    return digest(name, checkout.digest_of(inputs), sorted(folders))


def _with_modules(template: Path, checkout: Checkout, modules: set[str]) -> wheels.Members:
    """Return the template's files, with the checkout's modules in place of those that it had."""
    old_members = wheels.members_of(template)
    packaged_folders = {os.path.dirname(path) for path in old_members if path.endswith(".py")}
    listing = template.with_name("modules.txt")
    if not listing.exists():  # it has just been built
        files.write_atomically(listing, "\n".join(modules))
    generated = old_members.keys() - listing.read_text().splitlines()
    members = {path: old_members[path] for path in generated}
    for path in modules - generated:
        if os.path.dirname(path) in packaged_folders:
            members[path] = wheels.Member((checkout.folder / path).read_bytes(), 0o644)
    return members
