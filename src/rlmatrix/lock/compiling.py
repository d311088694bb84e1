"""Builds a project's wheel on the host, for a stack's Python and against its torch."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import tomli
from packaging.requirements import Requirement

from rlmatrix.lock import foundation, python, torch_index, uv
from rlmatrix.lock.checkout import Checkout
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import BuildFailed
from rlmatrix.model.lock import Lock
from rlmatrix.model.text import one_line, without_url_paths
from rlmatrix.system import files, logs, paths, tools

_NATIVE = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|cu|cuh|inc|inl|ipp|tpp|def|pyx|pxd|pxi|cmake)$|CMakeLists\.txt$"
)
# uv says only that the build failed. The compiler's first complaint, Python's, or setuptools'.
_CAUSES = [
    re.compile(each, re.MULTILINE)
    for each in (r"^\S+:\d+: (fatal )?error: .*", r"^[\w.]+Error: .*", r"^error: (?!Failed to).*")
]


def native_files(checkout: Checkout) -> list[str]:
    """With whatever else but Python lies beside them, below the top."""
    native = {name for name in checkout.names if _NATIVE.search(name)}
    folders = {*map(os.path.dirname, native)} - {""}
    beside = {e for e in checkout.names if os.path.dirname(e) in folders and not e.endswith(".py")}
    return sorted(native | beside)


def wheel_of(
    name: str, checkout: Checkout, key: str, torch: Lock, source: MatrixFile, sees_git: bool = False
) -> Path:
    """Built once for each `key`. A project may take its version from git, if it `sees_git`."""

    def fill(folder: Path) -> None:
        with (
            logs.step(f"building {name} for torch {torch.stack.torch}"),
            tempfile.TemporaryDirectory(dir=paths.cache("sources")) as scratch,
        ):
            checkout.copy_to(copy := Path(scratch, "source"))
            if sees_git and (checkout.folder / ".git").is_dir():
                (copy / ".git").write_text(f"gitdir: {checkout.folder.absolute() / '.git'}\n")
            _build(f"build {name}", copy, torch, source, _compiled(checkout, torch))
            shutil.move(next(Path(scratch).glob("dist/*.whl")), folder)

    home = paths.cache("sources") / f"built-{digest(key, _stands_on(torch))}"
    return next(files.make_once(home, fill).glob("*.whl"))


def _stands_on(torch: Lock) -> object:
    return [torch.stack.python, *(pin.requirement for pin in torch.pins if pin.name == "torch")]


def _compiled(checkout: Checkout, torch: Lock) -> Path:
    """Where reusing.py keeps the extensions of these native sources."""
    key = digest(checkout.digest_of(native_files(checkout)), _stands_on(torch))
    return paths.cache("sources", f"compiled-{key}")


def _build(purpose: str, copy: Path, torch: Lock, source: MatrixFile, compiled: Path) -> None:
    scratch, mirrors, needs = copy.parent, source.mirrors, _build_requirements(copy)
    tool = python.interpreter(foundation.python_build(source, torch.stack.python), mirrors.conda)
    options, variables = list[str](), {"GIT_OPTIONAL_LOCKS": "0"}
    setup = (copy / "setup.py").read_bytes() if (copy / "setup.py").is_file() else b""
    if any(each.name == "torch" for each in needs) or re.search(rb"(import|from) torch\b", setup):
        uv.run(purpose, "venv", "--no-project", "--python", tool, "venv", cwd=scratch)
        tool, pins = scratch / "venv/bin/python", torch.stored.pins
        uv.install(pins, tool, torch_index.url_for(pins, mirrors.torch, torch.stack), scratch)
        others = ["setuptools", "wheel", *(str(each) for each in needs if each.name != "torch")]
        uv.run(purpose, "pip", "install", "--python", tool, "--", *others, cwd=scratch)
        packages = next(scratch.glob("venv/lib/*/site-packages"))
        shutil.copy(Path(__file__).with_name("reusing.py"), packages / "sitecustomize.py")
        variables["RLMATRIX_COMPILED"] = str(compiled)
        options = ["--no-build-isolation"]
        variables["PATH"] = f"{tool.parent}:{uv.environment().get('PATH', '')}"
    command = ("build", "--wheel", "--python", str(tool), "--out-dir", "dist", *options, "source")
    try:
        uv.run(purpose, *command, cwd=scratch, **variables)
    except tools.Failed as error:
        said = next((found[0] for each in _CAUSES if (found := each.search(error.said))), None)
        message = (
            f"could not {purpose}: {one_line(without_url_paths(said))}" if said else str(error)
        )
        message = re.sub(rf"{re.escape(str(copy))}/?", "./", message)
        raise BuildFailed(message, "trouble" if uv.blames_the_network(error) else None) from None


def _build_requirements(source: Path) -> list[Requirement]:
    with contextlib.suppress(FileNotFoundError):
        try:
            declared = tomli.loads((source / "pyproject.toml").read_text())
            return [*map(Requirement, declared.get("build-system", {}).get("requires", []))]
        except ValueError as error:
            raise BuildFailed(f"the source's pyproject.toml cannot be read: {error}") from None
    return []
