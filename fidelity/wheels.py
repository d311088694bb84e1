"""All that is needed beside the checkout and the host's own torch and NumPy."""

import ast
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1].absolute()
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_ONLY_TO_BUILD_STACKS = ("uv", "py-rattler", "pysequoia", "python-debian")
# These ask for torch or NumPy, so their other dependencies are named with the tools.
_STACK = ("torchrl==0.13.3", "tensordict==0.13.0", "hoptorch==0.1.4", "trimesh")
_TOOLS = "pytest exceptiongroup cloudpickle importlib-metadata orjson pyvers rtree"
_PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{glibc}_x86_64" for glibc in range(17, 29))]


class CannotStart(Exception):
    """Something that is needed before any trial is missing or damaged."""


def fetch(folder: Path, pythons: Sequence[str]) -> int:
    """Download the wheels for these Pythons and this one, and return the folder's size in bytes.

    The folder gets the simulated GPU too, for a host without a compiler.
    """
    for version in dict.fromkeys([*pythons, THIS_PYTHON]):
        download = ["-m", "pip", "download", "--only-binary=:all:", f"--python-version={version}"]
        download.append(f"--dest={folder}/wheels")
        download += [f"--platform={platform}" for platform in _PLATFORMS]
        purpose = f"fetch the wheels for Python {version}"
        _run_python(purpose, [*download, "pip", *_dependencies()])
        _run_python(purpose, [*download, "--no-deps", *_STACK])
    with tempfile.TemporaryDirectory() as scratch:
        packages = Path(scratch, "site")
        install(folder, packages)
        program = "from rlmatrix.hosts import simgpu; simgpu.libraries()"
        _run_python("compile the simulated GPU", ["-c", program], environment(folder, packages))
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def install(folder: Path, packages: Path) -> None:
    """Install the folder's wheels into `packages`, unless that exists already."""
    if packages.exists():
        return
    pip_wheels = sorted(folder.glob("wheels/pip-*.whl"))
    if not pip_wheels:
        raise CannotStart(f"{folder} has no wheels. `./nox -s fidelity -- --fetch` gets them.")
    packages.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=packages.parent) as scratch:
        command = [f"{pip_wheels[-1]}/pip", "--isolated", "install", "--no-index", "--no-compile"]
        command += [f"--find-links={folder}/wheels", f"--target={scratch}/site-packages"]
        purpose = "install the fetched wheels"
        _run_python(purpose, [*command, *_dependencies()])
        _run_python(purpose, [*command, "--no-deps", *_STACK])
        Path(scratch, "site-packages").rename(packages)


def environment(folder: Path, packages: Path) -> dict[str, str]:
    """Return the variables with which Python finds the checkout and the installed wheels."""
    paths = [str(packages), str(ROOT / "src"), str(ROOT)]
    if inherited := os.environ.get("PYTHONPATH"):
        paths.append(inherited)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "RLMATRIX_CACHE": f"{folder}/cache"}


def _dependencies() -> list[str]:
    """Return the requirements of rlmatrix that a run needs, and the tools."""
    # Python 3.10 has no tomllib, and the list is a Python literal too.
    from_the_list_on = (ROOT / "pyproject.toml").read_text().partition("\ndependencies = ")[2]
    requirements = ast.literal_eval(from_the_list_on.partition("\n\n")[0])
    needed = []
    for requirement in requirements:
        name = re.split("[<>=]", requirement)[0]
        if name not in _ONLY_TO_BUILD_STACKS:
            needed.append(requirement)
    return needed + _TOOLS.split()


def _run_python(
    purpose: str, arguments: Sequence[str], variables: dict[str, str] | None = None
) -> None:
    child = subprocess.run(
        [sys.executable, *arguments], env=variables, capture_output=True, text=True
    )
    if child.returncode:
        raise CannotStart("\n".join([f"could not {purpose}:", *child.stderr.splitlines()[-5:]]))
