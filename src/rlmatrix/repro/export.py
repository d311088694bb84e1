"""Writes what an upstream issue needs. Building and running it takes only Docker."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from rlmatrix import paths
from rlmatrix.errors import BadInput
from rlmatrix.lock import uv
from rlmatrix.lock.lockfile import Lock, requirements
from rlmatrix.matrix.model import Mirrors
from rlmatrix.report import labels, layout, markdown
from rlmatrix.report.document import Block, Bullets, Code, Heading, Paragraph
from rlmatrix.results.cells import Cell
from rlmatrix.results.records import Trial
from rlmatrix.trial.request import Request

_IMAGE = "torchrl-repro"
_DOCKERFILE = """\
ARG BASE=python:{python}-slim-bookworm
FROM $BASE
ARG PIP_INDEX_URL
ARG PIP_TRUSTED_HOST
{index_argument}COPY packages /packages
RUN python -m venv /venv && /venv/bin/pip install --no-cache-dir --no-deps --require-hashes \\
    {pip_options}-r /packages/requirements.txt
COPY --chown=1000:1000 trial /trial
USER 1000:1000
ENV PATH=/venv/bin:$PATH USER=trial HOME=/tmp
WORKDIR /trial/work
CMD ["python", "/trial/harness/replay.py"]
"""


def refuse_used_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"--export {folder}: that exists already, and is left as it is")


def export(
    folder: Path, lock: Lock, request: Request, cell: Cell, trial: Trial, differences: list[str]
) -> None:
    request = replace(request, keep_cores_in=None)
    request.write_to(folder / "trial", contained=True)
    (folder / "trial/work").mkdir(exist_ok=True)
    if request.simulated:
        shutil.copytree(paths.IMAGES / "simgpu", folder / "trial/simgpu/source")
    (folder / "packages").mkdir()
    (folder / "packages/requirements.txt").write_text(requirements(lock.pins))
    for pin in (each for each in lock.pins if each.is_built_here):
        shutil.copy(next(uv.built_wheels(pin.hashes[0]).glob("*.whl")), folder / "packages")
    (folder / "Dockerfile").write_text(_dockerfile(lock))
    commands = [f'docker build -t {_IMAGE} "$@" .', _run_command(request)]
    script = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *commands, ""]
    (folder / "run.sh").write_text("\n".join(script))
    (folder / "run.sh").chmod(0o755)
    summary = markdown.render(_summary(request, cell, trial, differences))
    (folder / "README.md").write_text(summary, encoding="utf-8")


def _dockerfile(lock: Lock) -> str:
    needs_index = any(pin.needs_torch_index for pin in lock.pins)
    options = ["--extra-index-url $TORCH_INDEX "] * needs_index
    options += ["--find-links /packages "] * any(pin.is_built_here for pin in lock.pins)
    return _DOCKERFILE.format(
        python=lock.stack.python,
        # The public index, since the user's mirror is no use to others and may hold a password.
        index_argument=f"ARG TORCH_INDEX={Mirrors().torch}/{lock.stack.cuda}\n" * needs_index,
        pip_options="".join(options),
    )


def _run_command(request: Request) -> str:
    words = ["docker", "run", "--rm", "--init", "--network=none", "--hostname=localhost"]
    words += [] if request.simulated else [f"--gpus={request.placement.gpus}"]
    words += [f"--shm-size={request.shm}"]
    words += [f"--memory={request.memory}", f"--memory-swap={request.memory}"] * bool(
        request.memory
    )
    return shlex.join([*words, _IMAGE])


def _summary(request: Request, cell: Cell, trial: Trial, differences: list[str]) -> list[Block]:
    setup = cell.setup
    facts = [
        f"Stack: {labels.stack_name(setup)}",
        f"Host: {labels.site(setup)}",
        f"Workload: {', '.join(filter(None, [labels.scenario(setup), labels.settings(setup)]))}",
        f"Result: {labels.result(cell)}, with one-sided 95% bounds on the failure rate",
        f"Seed: {trial.seed}",
        *(f"The {name} here is not the one of that trial" for name in differences),
    ]
    return [
        Heading(f"{trial.outcome}: {trial.signature}" if trial.signature else trial.outcome),
        Bullets(facts),
        *([Code(trial.lines)] if trial.lines else []),
        Paragraph("To build the image and run the trial, with any arguments for docker build:"),
        Code(["./run.sh"]),
        Paragraph(
            "A small supervisor starts this command in trial/work, prints what befell each "
            "process, and exits 1 if one failed:"
        ),
        Code([shlex.join(["python", *request.arguments])]),
        *([Paragraph(layout.SIMULATED)] if setup.simulated else []),
    ]
