"""Makes the files of a Python or package layer on the host."""

import re
from collections.abc import Callable
from pathlib import Path

from rlmatrix.image import tars
from rlmatrix.image.layers import Layer
from rlmatrix.lock import python, uv
from rlmatrix.model.digest import digest
from rlmatrix.model.lock import requirements
from rlmatrix.model.versions import minor
from rlmatrix.system import files, paths, tools

SITE_PACKAGES = "/opt/stack/site-packages"
_ONLY_FOR_LINKING = re.compile(r"opt/python/(share/(man|doc|info)/|man/|x86_64-conda|.*\.a$)")


def python_layer(interpreter: Path, version: str) -> dict[str, tars.Content]:
    """Return the files of Python's layer, by their paths in the image."""
    prefix = interpreter.parents[1]
    library = f"lib/python{minor(version)}"
    files.make_once(
        prefix.with_name("compiled"),
        lambda _: _compile(interpreter, prefix / library, f"{python.PREFIX}/{library}"),
    )
    prefix_in_tar = python.PREFIX.lstrip("/")
    tree = tars.tree(prefix, prefix_in_tar)
    contents = {name: path for name, path in tree.items() if not _ONLY_FOR_LINKING.match(name)}
    add_stack = f"import site; site.addsitedir({SITE_PACKAGES!r})\n".encode()
    contents[f"{prefix_in_tar}/{library}/site-packages/stack.pth"] = add_stack
    return contents


def package_layer(
    layer: Layer, interpreter: Path, torch_index: Callable[[], str | None]
) -> dict[str, tars.Content]:
    """Return the files of a layer of packages, by their paths in the image.

    They are hard links into uv's cache. They are kept for the next image that has the same
    packages and Python, whatever lies below them there.
    """
    has_bytecode = layer.kind == "packages"

    def fill(folder: Path) -> None:
        target = folder / "files"
        uv.install_to(target, layer.pins, interpreter, torch_index())
        if has_bytecode:
            _compile(interpreter, target, SITE_PACKAGES)

    # Without bytecode, the files are the same for every Python.
    key = digest(requirements(layer.pins), str(interpreter) if has_bytecode else False)
    folder = files.make_once(paths.cache("layers") / key, fill)
    return tars.tree(folder / "files", SITE_PACKAGES.lstrip("/"))


def _compile(interpreter: Path, folder: Path, folder_in_image: str) -> None:
    """Compile a folder to bytecode that is checked by hash, since a layer has no times.

    Like pip, it leaves a file that does not compile. It also leaves packages' own tests, which
    are much of their code and which no trial imports.
    """
    program = (
        "import compileall, py_compile, re, sys\n"
        "compileall.compile_dir(sys.argv[1], ddir=sys.argv[2], force=True, quiet=2, workers=0,"
        " rx=re.compile(re.escape(sys.argv[1]) + '/.*/tests/'),"
        " invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)"
    )
    tools.run("compile bytecode", interpreter, "-IB", "-c", program, folder, folder_in_image)
