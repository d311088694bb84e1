"""Imports a stack, to learn what it really is."""

import os
import re
from dataclasses import replace
from pathlib import Path

from rlmatrix.hosts.gpus.probing import what_failed
from rlmatrix.hosts.host import Launcher
from rlmatrix.lock import wheels
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable, Unusable
from rlmatrix.model.lock import Lock
from rlmatrix.model.request import Request
from rlmatrix.model.stack import Stack
from rlmatrix.model.text import one_line
from rlmatrix.model.versions import is_within, minor
from rlmatrix.outcome.classify import classify
from rlmatrix.outcome.obstacles import obstacle_of
from rlmatrix.system import files, logs, paths


def identify(launcher: Launcher, handle: str, built_from: Lock | None = None) -> Lock:
    """Import the stack in a trial, and return a lock of what is really installed.

    Whether TorchRL's extension loads is recorded for `extension_error`.
    """
    packages = wheels.carried_files(built_from) if built_from else {}
    request = Request(["-m", "rlmatrix_harness.selftests.identify"], packages=packages)
    evidence = launcher.run(handle, request)
    logs.write(f"importing the stack:\n{evidence.output}")
    if "stack" not in evidence.facts:
        verdict = classify(evidence)
        is_the_stacks_fault = verdict.outcome in ("error", "segfault")
        obstacle = "broken" if is_the_stacks_fault else obstacle_of(verdict)
        raise Unusable(f"the stack cannot be imported: {what_failed(verdict)}", obstacle)
    python = evidence.host.python
    facts = evidence.facts
    installed = digest(python, facts["installed"])
    if not built_from:  # the user's own interpreter, which may import code that they edit
        python_path = os.environ.get("PYTHONPATH", "").split(":")
        folders = [*facts["editable"], *(entry for entry in python_path if os.path.isabs(entry))]
        if folders:
            installed = digest(installed, files.digest_of_modules(map(Path, folders)))
    lock = Lock(Stack(facts["stack"]), pins=(), python_build=python, installed=installed)
    error = re.sub(r"/\S*/", "", one_line(facts["extension_error"] or ""))  # without its folder
    files.write_atomically(_extension_record(built_from or lock), error)
    return lock


def extension_error(launcher: Launcher, handle: str, lock: Lock) -> str | None:
    """Return why TorchRL's compiled extension did not load when the stack was first imported."""
    if not _extension_record(lock).exists():
        identify(launcher, handle, lock)
    return _extension_record(lock).read_text(encoding="utf-8") or None


def _extension_record(lock: Lock) -> Path:
    pins = tuple(pin for pin in lock.pins if pin.origin != "folder")  # an edit changes nothing here
    return paths.cache("extensions") / replace(lock, pins=pins).digest


def verify(launcher: Launcher, handle: str, lock: Lock) -> None:
    """Raise Unavailable unless a build imports, with the versions that its lock has.

    Other packages than the axes' are as their hashes have them, and need not import.
    """
    wanted = lock.stack.with_(python=minor(lock.stack.python))
    if not lock.pins:
        return
    for axis, version in identify(launcher, handle, lock).stack.items():
        if not is_within(version, wanted[axis] or ""):
            raise Unavailable(f"the build has {axis} {version}, not {wanted[axis]}", "broken")
