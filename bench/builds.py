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

from docker import APIClient

from bench import baseline
from bench.measure import Row, Workspace
from rlmatrix.hosts import engine
from rlmatrix.image import base
from rlmatrix.image.builder import ImageBuilder
from rlmatrix.matrix.load import NO_MATRIX
from rlmatrix.model.lock import Lock
from rlmatrix.model.stack import Stack
from rlmatrix.system.session import Session

_PYTHONS = ("3.10", "3.11")
_BASE = "rlmatrix-bench:base"
_AXES = f"base_image: {_BASE}\naxes: {{torch: [2.3.1, 2.4.1], python: [3.10, 3.11]}}\n"
_ANOTHER = "include: {torch: 2.4.1, torchrl: 0.8.1, python: 3.11}\n"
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
    name, paths = f"{wheel.name} {wheel.version}", [str(each.locate()) for each in wheel.files]
    sizes[name + wheel.read_text("WHEEL")] = sum(map(size, paths))
    compiled = (importlib.util.cache_from_source(path) for path in paths if path.endswith(".py"))
    sizes[name + sys.version] = sum(map(size, compiled))
print(json.dumps(sizes))
"""


def measure(workspace: Workspace) -> Iterator[Row]:
    with engine.connect() as api, contextlib.ExitStack() as cleanup:
        _prepare(api, workspace, cleanup)
        cleanup.callback(workspace.rlmatrix, "clean")
        yield from _cold_build(api, workspace)
        yield _another_torchrl(api, workspace)
        seconds = workspace.rlmatrix("build", "--engine=docker", UV_OFFLINE="1").seconds
        yield Row("`build` with all 5 stacks up to date", f"{seconds:.1f} s", "2 s", seconds < 2)
        yield _after_an_edit(workspace)
        yield _trial_overhead(api, workspace)


def _prepare(api: APIClient, workspace: Workspace, cleanup: contextlib.ExitStack) -> None:
    """One base for both sides, made unique so that the engine has none of the layers above it."""
    os.environ["RLMATRIX_CACHE"] = str(workspace.folder / "baseline-cache")
    with Session() as session:
        layer = base.layer_of(base.obtain(api, NO_MATRIX, session.labels, None))
        with tarfile.open(layer, "a") as archive:
            archive.addfile(tarfile.TarInfo(f"etc/{uuid.uuid4()}"))
        api.import_image_from_file(str(layer), *_BASE.split(":"))
        cleanup.callback(api.remove_image, _BASE)
        matrix = NO_MATRIX.matrix.model_copy(update={"base_image": _BASE})
        images = ImageBuilder(api, session, replace(NO_MATRIX, matrix=matrix))
        for python in _PYTHONS:
            bare = images.ground(Lock(Stack({"python": python}), ()))
            images.build(bare, lambda _image: None)
            cleanup.callback(api.remove_image, images.tag(bare))
            baseline.prepare(api, images.tag(bare), f"rlmatrix-bench:{python}")
            cleanup.callback(api.remove_image, f"rlmatrix-bench:{python}")


def _engine_bytes(api: APIClient) -> int:
    return int(api.df()["LayersSize"])


def _baseline_seconds(api: APIClient, workspace: Workspace, locks: str) -> float:
    return sum(
        baseline.seconds_to_build(api, f"rlmatrix-bench:{python}", lock)
        for python in _PYTHONS
        for lock in sorted(workspace.folder.glob(f"locks/{locks}-py{python}.txt"))
    )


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


def _cold_build(api: APIClient, workspace: Workspace) -> Iterator[Row]:
    ours, added = _seconds_and_bytes(api, workspace, _AXES)
    theirs = _baseline_seconds(api, workspace, "*")
    measured = f"{ours:.0f} s against {theirs:.0f} s: {theirs / ours:.2f}x"
    yield Row("cold build of 4 stacks", measured, "1.5x", theirs >= 1.5 * ours)

    sizes: dict[str, int] = {}
    for image in _images(workspace):
        sizes.update(json.loads(_run(api, image, _SIZES)))
    used, distinct = added + sizes["base"], sum(sizes.values())
    measured = f"{used / 1e9:.1f} GB for {distinct / 1e9:.1f} GB distinct: {used / distinct:.2f}x"
    yield Row("the engine's disk for them", measured, "1.15x", used <= 1.15 * distinct)


def _another_torchrl(api: APIClient, workspace: Workspace) -> Row:
    ours, added = _seconds_and_bytes(api, workspace, _AXES + _ANOTHER)
    theirs = _baseline_seconds(api, workspace, "*torchrl0.8.1")
    measured = f"{ours:.1f} s against {theirs:.0f} s: {theirs / ours:.1f}x, {added / 1e6:.0f} MB"
    return Row("another torchrl", measured, "8x, 100 MB", theirs >= 8 * ours and added < 100e6)


def _after_an_edit(workspace: Workspace) -> Row:
    (workspace.folder / "edited.py").write_text("import time; print(time.time())")
    started = time.time()
    workspace.rlmatrix("run", "edited.py", *_ONE, "--trials=1", "--out=edited")
    seconds = float(next(workspace.folder.glob("edited/evidence/*.log")).read_text()) - started
    return Row("from an edit to the first trial", f"{seconds:.1f} s", "5 s", seconds < 5)


def _trial_overhead(api: APIClient, workspace: Workspace) -> Row:
    (workspace.folder / "work.py").write_text(_WORKLOAD)
    image = next(each for each in _images(workspace) if "0.4.0-py3.11" in each)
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
    ours, theirs = (many - one) / _REPEATS, statistics.mean(bare[1:])
    measured = f"{ours:.2f} s against {theirs:.2f} s: {ours - theirs:+.2f} s"
    return Row(
        "a trial, beyond `docker run`", measured, "1 s or 5%", ours - theirs < max(1, theirs / 20)
    )
