"""Locks a stack whose torchrl or tensordict is built from source.

The wheel is compiled against the stack's own torch. It exists only on this machine, so the lock
stays in the cache beside it.
"""

import hashlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import tomli
from packaging.requirements import Requirement

from rlmatrix.lock import foundation, python, resolve, torch_index, uv
from rlmatrix.lock.checkout import Checkout, check_out
from rlmatrix.lock.solver import Leaning
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock, parse_lock
from rlmatrix.model.stack import Stack
from rlmatrix.system import files, paths, progress, tools
from rlmatrix.system.session import building


def lock_from_source(wanted: Stack, source: MatrixFile) -> Lock:
    mirrors = source.mirrors
    checkouts = {name: check_out(each, source.folder) for name, each in wanted.sources.items()}
    revisions = {name: checkout.revision for name, checkout in checkouts.items()}

    def fill(folder: Path) -> None:
        torch = resolve.lock_torch(wanted, mirrors.torch)
        wheels = {name: _build(name, each, torch, source) for name, each in checkouts.items()}
        on_that_torch = wanted.with_(torch=torch.stack.torch)
        lock = resolve.lock_stack(on_that_torch, mirrors.torch, Leaning(), wheels)
        (folder / "lock.txt").write_text(lock.to_text())

    key = digest({**wanted.as_json(), **revisions}, wanted.force)
    with building():
        folder = files.make_once(paths.cache("sources") / f"lock-{key}", fill)
    return parse_lock((folder / "lock.txt").read_text())


def _build(name: str, checkout: Checkout, torch: Lock, source: MatrixFile) -> Path:
    purpose, mirrors = f"build {name} from source", source.mirrors
    with (
        progress.activity(f"building {name} {checkout.revision} for torch {torch.stack.torch}"),
        tempfile.TemporaryDirectory(dir=paths.cache("sources")) as folder,
    ):
        scratch, tool = Path(folder), Path(folder, "venv/bin/python")
        checkout.copy_to(scratch / "source")
        interpreter = python.interpreter(
            foundation.python_build(source, torch.stack.python), mirrors.conda
        )
        uv.run(purpose, "venv", "--no-project", "--python", interpreter, "venv", cwd=scratch)
        index = torch_index.url_for(torch.pins, mirrors.torch, torch.stack)
        uv.install(torch.pins, tool, index, scratch)
        needs = _build_requirements(scratch / "source")
        uv.run(purpose, "pip", "install", "--python", tool, "--", *needs, cwd=scratch)
        uv.run(
            purpose,
            *("build", "--wheel", "--no-build-isolation", "--python", tool),
            *("--out-dir", "dist", "source"),
            cwd=scratch,
            PATH=f"{tool.parent}:{uv.environment().get('PATH', '')}",
        )
        (built,) = (scratch / "dist").glob("*.whl")
        if not built.name.startswith(f"{name}-"):
            raise Unavailable(f"the source given for {name} builds {built.name}")
        wheel = _with_revision(built, checkout.revision, scratch)
        home = uv.built_wheels(hashlib.sha256(wheel.read_bytes()).hexdigest())
        return Path(shutil.copy(wheel, home))


def _build_requirements(source: Path) -> list[str]:
    project = source / "pyproject.toml"
    try:
        declared = tomli.loads(project.read_text()) if project.exists() else {}
        needs = map(Requirement, declared.get("build-system", {}).get("requires", []))
        return ["setuptools", "wheel", *(str(each) for each in needs if each.name != "torch")]
    except ValueError as error:
        raise Unavailable(f"the source's pyproject.toml cannot be read: {error}") from None


def _with_revision(wheel: Path, revision: str, scratch: Path) -> Path:
    name, version = wheel.name.split("-")[:2]
    stamped = f"{version.partition('+')[0]}+{revision}"
    purpose, tool = "put the commit in the wheel's version", (sys.executable, "-m", "wheel")
    tools.run(purpose, *tool, "unpack", "--dest", scratch / "unpacked", wheel)
    (unpacked,) = (scratch / "unpacked").iterdir()
    info = next(unpacked.glob("*.dist-info")).rename(unpacked / f"{name}-{stamped}.dist-info")
    metadata = (info / "METADATA").read_bytes()
    (info / "METADATA").write_bytes(
        re.sub(rb"(?m)^Version: .*", f"Version: {stamped}".encode(), metadata, count=1)
    )
    tools.run(purpose, *tool, "pack", "--dest-dir", scratch, unpacked)
    return next(scratch.glob("*.whl"))
