"""Usage: python -m rlmatrix_harness.stress.serve FOLDER. Imports TorchRL, and forks the lanes."""

import gc
import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmatrix_harness.stress import emit, library, release, warm
from rlmatrix_harness.stress.case import Case
from rlmatrix_harness.stress.failures import Evidence
from rlmatrix_harness.stress.knowledge import Knowledge
from rlmatrix_harness.stress.probe import Variant
from rlmatrix_harness.stress.room import CARD_WAS_FULL, Card, Room
from rlmatrix_harness.stress.search import Search
from rlmatrix_harness.stress.tasks import Job, carry_out, look_for, tasks_of

_USUAL_IMPORT = 8  # CPU seconds, with room to spare
_SLOWNESS_OF_A_REAL_DRIVER = 3  # which takes seconds to start


@dataclass
class _Runner:
    """The `scripts.Runner` that runs the installed TorchRL."""

    request: dict[str, Any]
    room: Room
    is_fresh: bool
    slowness: float
    renamed: dict[str, str]  # the full names of what a program imports under another

    def supported_part(self, case: Case) -> tuple[Case, list[str]]:
        return release.supported_part(case)

    def run_watched(
        self,
        case: Case,
        *,
        is_patient: bool,
        is_fresh: bool = False,
        lowers_stack: bool = True,
        rounds: int | None = None,
    ) -> Evidence:
        program = emit.watched(case, self.renamed, rounds, lowers_stack=lowers_stack)
        return self._run(case, program, is_fresh=is_fresh or self.is_fresh, is_patient=is_patient)

    def write_script(self, case: Case, symptom: str, style: str, rounds: int | None = None) -> str:
        return emit.script(case, symptom, style, self.renamed, rounds)

    def run_script(self, case: Case, script: str, *, is_fresh: bool) -> Evidence:
        is_fresh = is_fresh or self.is_fresh
        return self._run(case, script, is_fresh=is_fresh, is_long=case.rounds > 0)

    def _run(
        self,
        case: Case,
        program: str,
        *,
        is_fresh: bool,
        is_patient: bool = False,
        is_long: bool = False,
    ) -> Evidence:
        with self.room.taken_for(case):
            evidence = warm.run(
                program,
                self.request,
                self.slowness,
                is_fresh=is_fresh,
                is_patient=is_patient,
                is_long=is_long,
            )
            has_trouble = evidence["errors"] or evidence["stopped"]
            if has_trouble and self.room.is_taken_by_others(case):
                evidence["not_run"] = {"at": 0, "reason": CARD_WAS_FULL}
        return evidence


def _run_lane(folder: Path, job: Job) -> None:
    """Take tasks until none is left: first the known bugs, and then the cases."""
    _manager = release.start_shared_memory_manager()
    renamed = {**release.RENAMED, "make_users_env": job["users_env"].replace(":", ".")}
    room = Room(
        folder / "room", [Card(uuid, memory) for uuid, memory in job["cards"]], job["places"]
    )
    runner = _Runner(
        job["request"], room, is_fresh=job["fresh"], slowness=job["slowness"], renamed=renamed
    )
    variants = [Variant(**variant) for variant in job["variants"]]
    search = Search(Knowledge(folder), runner, job["rounds"], variants)
    tasks = tasks_of(job)

    def finish_unless_taken(index: int) -> None:
        if _take(folder / f"{index}.taken"):
            result = carry_out(tasks[index], job, search)
            (folder / f"{index}.part").write_text(json.dumps(result))
            (folder / f"{index}.part").rename(folder / f"{index}.result")

    for index, probe in enumerate(job["probes"]):
        if _take(folder / f"probe-{index}.taken"):
            is_settled = look_for(probe, search)
            (folder / f"{index}.probed").touch()
            if is_settled:  # at once, so that an interrupt does not lose it
                finish_unless_taken(index)
    while len(list(folder.glob("*.probed"))) < len(job["probes"]):
        time.sleep(0.2)
    for index in range(len(tasks)):
        finish_unless_taken(index)


def _take(mark: Path) -> bool:
    """Claim a task, and return whether this lane was the first to."""
    try:
        mark.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def main(folder: Path) -> None:
    """Run the job in the folder, and exit once all lanes have ended or one has failed."""
    job = json.loads((folder / "job").read_text())
    os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK")
    least_slowness = 1 if job["request"]["simulated"] else _SLOWNESS_OF_A_REAL_DRIVER
    # The imports' cost tells how slow the cores are.
    job["slowness"] = max(least_slowness, time.process_time() / _USUAL_IMPORT)
    library.definitions()  # once, for all lanes
    gc.freeze()  # or each fork's first collection copies every page
    for _ in range(job["lanes"]):
        warm.in_child(_run_lane, folder, job)
    for _ in range(job["lanes"]):
        _pid, status = os.wait()
        if status:  # the others might wait for the lane that failed
            break
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
