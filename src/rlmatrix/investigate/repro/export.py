"""Writes what an upstream issue needs. Building and running it takes only Docker."""

import shlex
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from rlmatrix.hosts import payload
from rlmatrix.investigate.repro.restore import Recorded
from rlmatrix.investigate.repro.user_files import Inventory, copy_into
from rlmatrix.investigate.repro.variables import without_credentials
from rlmatrix.lock import torch_index
from rlmatrix.lock.obtain import obtain
from rlmatrix.matrix.model import Mirrors
from rlmatrix.model.errors import BadInput
from rlmatrix.model.lock import Lock, requirements
from rlmatrix.model.request import Request
from rlmatrix.model.text import one_line
from rlmatrix.model.trial import Trial
from rlmatrix.plan.plan import Plan
from rlmatrix.report import labels, layout, markdown
from rlmatrix.report.document import Block, Bullets, Code, Heading, Paragraph
from rlmatrix.results.cells import CellResult
from rlmatrix.run.cell import Cell
from rlmatrix.run.drivers import Driver
from rlmatrix.run.locking import in_its_source
from rlmatrix.system import paths, progress

_IMAGE = "torchrl-repro"
_NEEDS_VARIABLES = "Credentials are left out. If the trial needs them, set these variables first:"
_CLASSIFIER = (
    "outcome/*.py",
    *(f"model/{name}.py" for name in ("credentials", "evidence", "text", "verdict")),
)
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
CMD ["python", "/trial/replay.py"]
"""


def export(folder: Path, recorded: Recorded) -> None:
    """Write the export, and say which of the user's files are in it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"--export {folder}: that exists already, and is left as it is")
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch, "export")  # so that a refusal leaves no half of one
        inventory = _write(staged, recorded, recorded.with_standalone_script(Path(scratch)))
        shutil.copytree(staged, folder, dirs_exist_ok=True)
    for title, names in _listing(inventory).items():
        progress.say("\n  ".join([title, *names]))


def _write(folder: Path, recorded: Recorded, plan: Plan) -> Inventory:
    before = recorded.cell.setup
    lock = obtain(plan, plan.stacks[0], plan.scenarios[0].requires)
    scenario = in_its_source(plan.source, plan.stacks[0], lock, plan.scenarios[0])
    cell, lock = Cell(lock, Driver(plan.rows[0]), scenario, recorded.mode), lock.stored
    measured = {name: getattr(cell.setup, name) for name in ("stack", "lock", "code", "settings")}
    differences = recorded.differences(replace(before, **measured))
    whole = cell.request(recorded.trial.seed or 0, ())
    inventory = copy_into(folder, plan, cell, whole)
    request, variables = without_credentials(whole, cell)
    payload.write(request, folder / "trial", contained=True)
    _copy_classifier(folder / "trial")
    (folder / "trial/variables.txt").write_text("".join(f"{name}\n" for name in variables))
    (folder / "trial/work").mkdir(exist_ok=True)
    if request.simulated:
        shutil.copytree(paths.IMAGES / "simgpu", folder / "trial/simgpu/source")
    (folder / "packages").mkdir(exist_ok=True)
    (folder / "packages/requirements.txt").write_text(requirements(lock.pins))
    (folder / "Dockerfile").write_text(_dockerfile(lock))
    commands = [f'docker build -t {_IMAGE} "$@" . || exit 3', _run_command(request, variables)]
    script = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *commands, ""]
    (folder / "run.sh").write_text("\n".join(script))
    (folder / "run.sh").chmod(0o755)
    blocks = _summary(request, recorded.cell, recorded.trial, differences)
    if variables:
        blocks += [Paragraph(_NEEDS_VARIABLES), Code(variables)]
    for title, names in _listing(inventory).items():
        blocks += [Paragraph(title), Code(names)]
    (folder / "README.md").write_text(markdown.render(blocks), encoding="utf-8")
    return inventory


def _listing(inventory: Inventory) -> dict[str, list[str]]:
    """Return the lists of the user's files that are not empty, by their titles."""
    lists = {
        "Files of the project in this export:": inventory.taken,
        "Of those, these have credentials or paths masked:": inventory.masked,
        "Left out, so the trial may differ until they are put back:": [
            f"{name} ({reason})" for name, reason in inventory.left_out.items()
        ],
    }
    return {title: [*map(one_line, names)] for title, names in lists.items() if names}


def _copy_classifier(trial: Path) -> None:
    """So that the export can only agree with rlmatrix."""
    here = Path(__file__)
    shutil.copy(here.with_name("replay.py"), trial)
    for path in (each for pattern in _CLASSIFIER for each in here.parents[2].glob(pattern)):
        copy = trial / path.relative_to(here.parents[3])
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)


def _dockerfile(lock: Lock) -> str:
    needs_index = any(pin.needs_torch_index for pin in lock.pins)
    options = ["--extra-index-url $TORCH_INDEX "] * needs_index
    options += ["--find-links /packages "] * any(pin.is_in_cache for pin in lock.pins)
    return _DOCKERFILE.format(
        python=lock.stack.python,
        # The public index, since the user's mirror is no use to others and may hold a password.
        index_argument=f"ARG TORCH_INDEX={torch_index.address(Mirrors().torch, lock.stack)}\n"
        * needs_index,
        pip_options="".join(options),
    )


def _run_command(request: Request, variables: list[str]) -> str:
    words = ["docker", "run", "--rm", "--init", "--network=none", "--hostname=localhost"]
    words += [] if request.simulated else [f"--gpus={request.placement.gpus}"]
    words += [f"--shm-size={request.shm}"]
    words += [f"--memory={request.memory}", f"--memory-swap={request.memory}"] * bool(
        request.memory
    )
    words += [f"--env={name}" for name in variables]
    return shlex.join([*words, _IMAGE])


def _summary(
    request: Request, cell: CellResult, trial: Trial, differences: list[str]
) -> list[Block]:
    setup = cell.setup
    facts = [
        f"Stack: {labels.stack_name(setup)}",
        f"Host: {labels.site(setup)}",
        f"Workload: {', '.join(filter(None, [labels.scenario(setup), labels.settings(setup)]))}",
        f"Result: {labels.result(cell)}"
        + ", with one-sided 95% bounds on the failure rate" * (not cell.cases),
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
            "A small supervisor starts this command in trial/work, prints its output and "
            "the verdict, and exits 1 for a failure:"
        ),
        Code([shlex.join([request.program, *request.arguments])]),
        *([Paragraph(layout.SIMULATED)] if setup.simulated else []),
    ]
