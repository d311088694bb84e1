"""Builds a project's wheel on the host, for a stack's Python and against its torch."""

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
    re.compile(r"^\S+:\d+: (fatal )?error: .*", re.MULTILINE),
    re.compile(r"^[\w.]+Error: .*", re.MULTILINE),
    re.compile(r"^error: (?!Failed to).*", re.MULTILINE),
]


def native_files(checkout: Checkout) -> list[str]:
    """Return the native sources, and whatever else but Python lies beside them in a subfolder."""
    native = {name for name in checkout.names if _NATIVE.search(name)}
    subfolders = {os.path.dirname(name) for name in native} - {""}
    beside = {
        name
        for name in checkout.names
        if os.path.dirname(name) in subfolders and not name.endswith(".py")
    }
    return sorted(native | beside)


def build_wheel(
    name: str,
    checkout: Checkout,
    key: str,
    torch: Lock,
    source: MatrixFile,
    *,
    sees_git: bool = False,
) -> Path:
    """Return the project's wheel, which is built once for each `key`, Python and torch.

    With `sees_git`, the project may take its version from git.
    """

    def fill(folder: Path) -> None:
        with (
            logs.step(f"building {name} for torch {torch.stack.torch}"),
            tempfile.TemporaryDirectory(dir=paths.cache("sources")) as scratch,
        ):
            copy = Path(scratch, "source")
            checkout.copy_to(copy)
            if sees_git and (checkout.folder / ".git").is_dir():
                (copy / ".git").write_text(f"gitdir: {checkout.folder.absolute() / '.git'}\n")
            _build(f"build {name}", copy, torch, source, _extensions_folder(checkout, torch))
            wheel = next(Path(scratch).glob("dist/*.whl"))
            shutil.move(wheel, folder)

    folder = paths.cache("sources") / f"built-{digest(key, _python_and_torch(torch))}"
    files.make_once(folder, fill)
    return next(folder.glob("*.whl"))


def _python_and_torch(torch: Lock) -> list[str]:
    """Return the parts of a lock that a compiled wheel depends on."""
    return [torch.stack.python, *(pin.requirement for pin in torch.pins if pin.name == "torch")]


def _extensions_folder(checkout: Checkout, torch: Lock) -> Path:
    """Return where reusing.py keeps the extensions of these native sources."""
    key = digest(checkout.digest_of(native_files(checkout)), _python_and_torch(torch))
    return paths.cache("sources", f"compiled-{key}")


def _build(purpose: str, copy: Path, torch: Lock, source: MatrixFile, extensions: Path) -> None:
    """Build the project in `copy`, and leave its wheel in the folder `dist` beside it."""
    scratch = copy.parent
    needs = _build_requirements(copy)
    python_build = foundation.python_build(source, torch.stack.python)
    interpreter = python.interpreter(python_build, source.mirrors.conda)
    options = []
    variables = {"GIT_OPTIONAL_LOCKS": "0"}
    if _needs_torch_to_build(copy, needs):
        interpreter = _make_environment(purpose, scratch, interpreter, torch, needs, source)
        options.append("--no-build-isolation")
        variables["RLMATRIX_COMPILED"] = str(extensions)
        variables["PATH"] = f"{interpreter.parent}:{uv.environment().get('PATH', '')}"
    command = ["build", "--wheel", "--python", str(interpreter), "--out-dir", "dist", *options]
    try:
        uv.run(purpose, *command, "source", cwd=scratch, **variables)
    except tools.Failed as error:
        message = re.sub(rf"{re.escape(str(copy))}/?", "./", _explain_failure(purpose, error))
        raise BuildFailed(message, "trouble" if uv.blames_the_network(error) else None) from None


def _needs_torch_to_build(project: Path, needs: list[Requirement]) -> bool:
    setup = project / "setup.py"
    script = setup.read_bytes() if setup.is_file() else b""
    declares_torch = any(need.name == "torch" for need in needs)
    imports_torch = bool(re.search(rb"(import|from) torch\b", script))
    return declares_torch or imports_torch


def _make_environment(
    purpose: str,
    scratch: Path,
    base_interpreter: Path,
    torch: Lock,
    needs: list[Requirement],
    source: MatrixFile,
) -> Path:
    """Make an environment with the locked torch and the other `needs`, and return its Python."""
    uv.run(purpose, "venv", "--no-project", "--python", base_interpreter, "venv", cwd=scratch)
    interpreter = scratch / "venv/bin/python"
    pins = torch.stored.pins
    index = torch_index.url_for(pins, source.mirrors.torch, torch.stack)
    uv.install(pins, interpreter, index, scratch)
    others = ["setuptools", "wheel", *(str(need) for need in needs if need.name != "torch")]
    uv.run(purpose, "pip", "install", "--python", interpreter, "--", *others, cwd=scratch)
    site_packages = next(scratch.glob("venv/lib/*/site-packages"))
    shutil.copy(Path(__file__).with_name("reusing.py"), site_packages / "sitecustomize.py")
    return interpreter


def _explain_failure(purpose: str, error: tools.Failed) -> str:
    for pattern in _CAUSES:
        if cause := pattern.search(error.output):
            return f"could not {purpose}: {one_line(without_url_paths(cause[0]))}"
    return str(error)


def _build_requirements(project: Path) -> list[Requirement]:
    try:
        pyproject = tomli.loads((project / "pyproject.toml").read_text())
        requires = pyproject.get("build-system", {}).get("requires", [])
        return [Requirement(text) for text in requires]
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise BuildFailed(f"the source's pyproject.toml cannot be read: {error}") from None
