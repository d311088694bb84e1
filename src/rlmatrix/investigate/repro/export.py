"""Writes what an upstream issue needs. Building and running it takes only Docker."""

import shlex
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from rlmatrix.hosts import payload
from rlmatrix.investigate.repro.restore import RecordedTrial
from rlmatrix.investigate.repro.user_files import Inventory, copy_into
from rlmatrix.investigate.repro.variables import without_credentials
from rlmatrix.lock import torch_index
from rlmatrix.lock.obtain import obtain
from rlmatrix.matrix.model import Mirrors
from rlmatrix.model.errors import BadInput
from rlmatrix.model.lock import Lock, requirements
from rlmatrix.model.request import Request
from rlmatrix.model.setup import Mode
from rlmatrix.model.text import one_line
from rlmatrix.model.trial import Trial
from rlmatrix.plan.plan import Plan
from rlmatrix.report import labels, layout, markdown
from rlmatrix.report.document import Block, Bullets, Code, Heading, Paragraph
from rlmatrix.results.cells import CellResult
from rlmatrix.run.cell import Cell
from rlmatrix.run.drivers import Driver
from rlmatrix.run.locking import with_source_files
from rlmatrix.system import paths, progress

_IMAGE = "torchrl-repro"
_NEEDS_VARIABLES = "Credentials are left out. If the trial needs them, set these variables first:"
_CLASSIFIER = (
    "outcome/*.py",
    "model/credentials.py",
    "model/evidence.py",
    "model/text.py",
    "model/verdict.py",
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


def export(folder: Path, recorded: RecordedTrial) -> None:
    """Write the export, and say which of the user's files are in it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"--export {folder}: that exists already, and is left as it is")
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch, "export")  # so that a refusal leaves no half of one
        plan = recorded.with_standalone_script(Path(scratch))
        inventory = _write(staged, recorded, plan)
        shutil.copytree(staged, folder, dirs_exist_ok=True)
    for title, names in _listing(inventory).items():
        progress.say("\n  ".join([title, *names]))


def _write(folder: Path, recorded: RecordedTrial, plan: Plan) -> Inventory:
    """Write every file of the export, and return what became of the user's."""
    cell = _cell_to_export(plan, recorded.mode)
    # The export has no host, so only these can differ from the recorded trial.
    setup = replace(
        recorded.cell.setup,
        stack=cell.setup.stack,
        lock=cell.setup.lock,
        code=cell.setup.code,
        settings=cell.setup.settings,
    )
    differences = recorded.say_differences(setup)
    private_request = cell.request(recorded.trial.seed or 0, ())
    inventory = copy_into(folder, plan, cell, private_request)
    request, variables = without_credentials(private_request, cell)

    _write_trial(folder / "trial", request, variables)
    lock = cell.lock.stored
    (folder / "packages").mkdir(exist_ok=True)
    (folder / "packages/requirements.txt").write_text(requirements(lock.pins))
    (folder / "Dockerfile").write_text(_dockerfile(lock))
    (folder / "run.sh").write_text(_run_script(request, variables))
    (folder / "run.sh").chmod(0o755)

    readme = _summary(request, recorded.cell, recorded.trial, differences)
    if variables:
        readme += [Paragraph(_NEEDS_VARIABLES), Code(variables)]
    for title, names in _listing(inventory).items():
        readme += [Paragraph(title), Code(names)]
    (folder / "README.md").write_text(markdown.render(readme), encoding="utf-8")
    return inventory


def _cell_to_export(plan: Plan, mode: Mode) -> Cell:
    """Lock the plan's one stack, and return its cell."""
    stack = plan.stacks[0]
    lock = obtain(plan, stack, plan.scenarios[0].requires)
    scenario = with_source_files(plan.source, stack, lock, plan.scenarios[0])
    return Cell(lock, Driver(plan.rows[0]), scenario, mode)


def _write_trial(trial_folder: Path, request: Request, variables: list[str]) -> None:
    """Write the request, the harness and all else that replay.py needs."""
    payload.write(request, trial_folder, contained=True)
    _copy_classifier(trial_folder)
    (trial_folder / "variables.txt").write_text("".join(f"{name}\n" for name in variables))
    (trial_folder / "work").mkdir(exist_ok=True)
    if request.simulated:
        shutil.copytree(paths.IMAGES / "simgpu", trial_folder / "simgpu/source")


def _listing(inventory: Inventory) -> dict[str, list[str]]:
    """Return the lists of the user's files that are not empty, by their titles."""
    lists = {
        "Files of the project in this export:": inventory.taken,
        "Of those, these have credentials or paths masked:": inventory.masked,
        "Left out, so the trial may differ until they are put back:": [
            f"{name} ({reason})" for name, reason in inventory.left_out.items()
        ],
    }
    return {title: [one_line(name) for name in names] for title, names in lists.items() if names}


def _copy_classifier(trial_folder: Path) -> None:
    """Copy replay.py and rlmatrix's classifier, so that the export can only agree with rlmatrix."""
    here = Path(__file__)
    package = here.parents[2]
    shutil.copy(here.with_name("replay.py"), trial_folder)
    for pattern in _CLASSIFIER:
        for path in package.glob(pattern):
            copy = trial_folder / path.relative_to(package.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def _dockerfile(lock: Lock) -> str:
    index_argument = ""
    pip_options = ""
    if any(pin.needs_torch_index for pin in lock.pins):
        # The public index, since the user's mirror is no use to others and may hold a password.
        index_argument = f"ARG TORCH_INDEX={torch_index.address(Mirrors().torch, lock.stack)}\n"
        pip_options += "--extra-index-url $TORCH_INDEX "
    if any(pin.is_in_cache for pin in lock.pins):
        pip_options += "--find-links /packages "
    return _DOCKERFILE.format(
        python=lock.stack.python, index_argument=index_argument, pip_options=pip_options
    )


def _run_script(request: Request, variables: list[str]) -> str:
    lines = [
        "#!/bin/sh",
        "set -e",
        'cd "$(dirname "$0")"',
        f'docker build -t {_IMAGE} "$@" . || exit 3',
        _run_command(request, variables),
    ]
    return "\n".join(lines) + "\n"


def _run_command(request: Request, variables: list[str]) -> str:
    words = ["docker", "run", "--rm", "--init", "--network=none", "--hostname=localhost"]
    if not request.simulated:
        words.append(f"--gpus={request.placement.gpus}")
    words.append(f"--shm-size={request.shm}")
    if request.memory:
        words += [f"--memory={request.memory}", f"--memory-swap={request.memory}"]
    words += [f"--env={name}" for name in variables]
    return shlex.join([*words, _IMAGE])


def _summary(
    request: Request, cell: CellResult, trial: Trial, differences: list[str]
) -> list[Block]:
    """Return the start of the README: what happened, and how to see it again."""
    setup = cell.setup
    workload = ", ".join(filter(None, [labels.scenario(setup), labels.settings(setup)]))
    result = labels.result(cell)
    if not cell.cases:
        result += ", with one-sided 95% bounds on the failure rate"
    facts = [
        f"Stack: {labels.stack_name(setup)}",
        f"Host: {labels.driver_and_engine(setup)}",
        f"Workload: {workload}",
        f"Result: {result}",
        f"Seed: {trial.seed}",
    ]
    facts += [f"The {name} here is not the one of that trial" for name in differences]

    title = f"{trial.outcome}: {trial.signature}" if trial.signature else trial.outcome
    blocks: list[Block] = [Heading(title), Bullets(facts)]
    if trial.lines:
        blocks.append(Code(trial.lines))
    blocks += [
        Paragraph("To build the image and run the trial, with any arguments for docker build:"),
        Code(["./run.sh"]),
        Paragraph(
            "A small supervisor starts this command in trial/work, prints its output and "
            "the verdict, and exits 1 for a failure:"
        ),
        Code([shlex.join([request.program, *request.arguments])]),
    ]
    if setup.simulated:
        blocks.append(Paragraph(layout.SIMULATED))
    return blocks
