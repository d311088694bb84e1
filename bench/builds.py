"""Building and running real stacks, beside the baseline."""

import contextlib
import json
import os
import statistics
import tarfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from docker import APIClient

from bench import baseline
from bench.measure import Row, Workspace
from rlmatrix.hosts.containers import engine
from rlmatrix.image import base
from rlmatrix.image.builder import ImageBuilder
from rlmatrix.lock import python
from rlmatrix.matrix.load import NO_MATRIX
from rlmatrix.model.lock import Lock
from rlmatrix.model.stack import Stack
from rlmatrix.system.session import Session

_PYTHONS = ("3.10", "3.11")
_BASE = "rlmatrix-bench:base"
_AXES = f"base_image: {_BASE}\naxes: {{torch: [2.3.1, 2.4.1, 2.5.1], python: [3.10, 3.11]}}\n"
_ANOTHER = "include: {torch: 2.4.1, torchrl: 0.8.1, python: 3.11}\n"
_ANOTHERS_LOCK = "torch2.4.1-*-torchrl0.8.1-py3.11.txt"
_ONE = ("--only=torchrl=0.4.0", "--only=python=3.11", "--engine=docker", "--gpu=simulated")
_WORKLOAD = "import torchrl.collectors"
_REPEATS = 8
# Run in each image: the bytes of each wheel with its bytecode, and of the base and Python.
_SIZES = """
import importlib.metadata, importlib.util, json, os, sys
size = lambda path: os.lstat(path).st_size if os.path.lexists(path) else 0
tree = lambda top: sum(size(f"{up}/{name}") for up, _, names in os.walk(top) for name in names)
base = sum(tree(top) for top in ("/usr", "/lib", "/bin", "/sbin") if not os.path.islink(top))
sizes = {"base": base, sys.version: tree("/opt/python")}
for wheel in importlib.metadata.distributions(path=["/opt/stack/site-packages"]):
    name, paths = f"{wheel.name} {wheel.version}", [str(file.locate()) for file in wheel.files]
    sizes[name + wheel.read_text("WHEEL")] = sum(map(size, paths))
    compiled = (importlib.util.cache_from_source(path) for path in paths if path.endswith(".py"))
    sizes[name + sys.version] = sum(map(size, compiled))
print(json.dumps(sizes))
"""


def measure(workspace: Workspace) -> Iterator[Row]:
    with engine.connect() as api, contextlib.ExitStack() as cleanup:
        interpreter, dockerfiles = _prepare(api, workspace, cleanup)
        # rlmatrix goes first, so that any cache on the way to the index helps the baseline.
        try:
            cold, cold_bytes = _seconds_and_bytes(api, workspace, _AXES)
            locks = sorted(workspace.folder.glob("locks/*.txt"))
            yield _disk(api, workspace, cold_bytes)
            another, added = _seconds_and_bytes(api, workspace, _AXES + _ANOTHER)
            idle = workspace.rlmatrix("build", "--engine=docker", UV_OFFLINE="1").seconds
            work = f"`build` with all {len(locks) + 1} stacks up to date"
            yield Row(work, f"{idle:.1f} s", "2 s", idle < 2)
            yield _after_an_edit(workspace)
            yield _trial_overhead(api, workspace)
        finally:
            workspace.rlmatrix("clean")

        theirs = sum(dockerfiles.seconds_to_build(_python_of(lock), lock) for lock in locks)
        yield _against(f"cold build of {len(locks)} stacks", cold, theirs, 2)
        (lock,) = workspace.folder.glob(f"locks/{_ANOTHERS_LOCK}")
        theirs = dockerfiles.seconds_to_build(_python_of(lock), lock)
        yield _against("another torchrl on a built torch", another, theirs, 8)
        theirs = baseline.seconds_on_the_host(interpreter, lock)
        yield _against("the same, against uv's whole stack on the host", another, theirs, 2)
        yield Row("the engine's disk for it", f"{added / 1e6:.0f} MB", "100 MB", added < 100e6)


def _python_of(lock: Path) -> str:
    return lock.stem.rpartition("-py")[2]


def _against(work: str, ours: float, theirs: float, target: int) -> Row:
    measured = f"{ours:.1f} s against {theirs:.1f} s: {theirs / ours:.2f}x"
    return Row(work, measured, f"{target}x", theirs >= target * ours)


def _prepare(
    api: APIClient, workspace: Workspace, cleanup: contextlib.ExitStack
) -> tuple[Path, baseline.Dockerfiles]:
    """Make one base for both sides, and return a Python on the host and the baseline.

    The base is unique, so that the engine has none of the layers above it.
    """
    dockerfiles = baseline.Dockerfiles(api, cleanup)
    os.environ["RLMATRIX_CACHE"] = str(workspace.folder / "baseline-cache")
    with Session() as session:
        layer = base.layer_of(base.obtain(api, NO_MATRIX, session.labels, None))
        with tarfile.open(layer, "a") as archive:
            archive.addfile(tarfile.TarInfo(f"etc/{uuid.uuid4()}"))
        api.import_image_from_file(str(layer), *_BASE.split(":"))
        cleanup.callback(api.remove_image, _BASE)
        matrix = NO_MATRIX.matrix.model_copy(update={"base_image": _BASE})
        images = ImageBuilder(api, session, replace(NO_MATRIX, matrix=matrix))
        for version in _PYTHONS:
            bare = images.with_foundation(Lock(Stack({"python": version}), ()))
            images.build(bare, lambda _image: None)
            cleanup.callback(api.remove_image, images.tag(bare))
            dockerfiles.prepare(version, images.tag(bare))
    return python.interpreter(bare.python_build or "", NO_MATRIX.mirrors.conda), dockerfiles


def _engine_bytes(api: APIClient) -> int:
    return int(api.df()["LayersSize"])


def _images(workspace: Workspace) -> list[str]:
    lines = workspace.rlmatrix("build", "--engine=docker").output.splitlines()
    return [line.partition(": ")[2] for line in lines]


def _run(api: APIClient, image: str, program: str) -> bytes:
    config = api.create_host_config(network_mode="none")
    # As a trial's user: some storage drivers are much slower for anyone but root.
    command = ["python", "-c", program]
    container = api.create_container(image, command, user="1000", host_config=config)["Id"]
    try:
        api.start(container)
        if api.wait(container)["StatusCode"]:
            raise RuntimeError(api.logs(container).decode())
        return api.logs(container, stderr=False)
    finally:
        api.remove_container(container, force=True)


def _seconds_and_bytes(api: APIClient, workspace: Workspace, matrix: str) -> tuple[float, int]:
    (workspace.folder / "matrix.yaml").write_text(matrix)
    workspace.rlmatrix("lock")
    before = _engine_bytes(api)
    seconds = workspace.rlmatrix("build", "--engine=docker", "--require-complete").seconds
    return seconds, _engine_bytes(api) - before


def _disk(api: APIClient, workspace: Workspace, added: int) -> Row:
    sizes: dict[str, int] = {}
    for image in _images(workspace):
        sizes.update(json.loads(_run(api, image, _SIZES)))
    used = added + sizes["base"]
    distinct = sum(sizes.values())
    measured = f"{used / 1e9:.1f} GB for {distinct / 1e9:.1f} GB distinct: {used / distinct:.2f}x"
    return Row("the engine's disk for the cold build", measured, "1.15x", used <= 1.15 * distinct)


def _after_an_edit(workspace: Workspace) -> Row:
    (workspace.folder / "edited.py").write_text("import time; print(time.time())")
    started = time.time()
    workspace.rlmatrix("run", "edited.py", *_ONE, "--trials=1", "--out=edited")
    seconds = float(next(workspace.folder.glob("edited/evidence/*.log")).read_text()) - started
    return Row("from an edit to the first trial", f"{seconds:.1f} s", "5 s", seconds < 5)


def _trial_overhead(api: APIClient, workspace: Workspace) -> Row:
    (workspace.folder / "work.py").write_text(_WORKLOAD)
    image = next(tag for tag in _images(workspace) if "0.4.0-py3.11" in tag)
    bare = []
    for _ in range(_REPEATS + 1):
        started = time.monotonic()
        _run(api, image, _WORKLOAD)
        bare.append(time.monotonic() - started)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])  # inherited, so that trials run one at a time
    one, many = (
        workspace.rlmatrix("run", "work.py", *_ONE, f"--trials={count}").seconds
        for count in (1, _REPEATS + 1)
    )
    os.sched_setaffinity(0, cores)
    ours = (many - one) / _REPEATS
    theirs = statistics.mean(bare[1:])
    measured = f"{ours:.2f} s against {theirs:.2f} s: {ours - theirs:+.2f} s"
    return Row(
        "a trial, beyond `docker run`", measured, "1 s or 5%", ours - theirs < max(1, theirs / 20)
    )
