"""The trials of a workload that is run again and again, each time in a container of its own."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlmatrix.model.errors import Unavailable
from rlmatrix.model.request import Request
from rlmatrix.model.trial import Trial, new_trial_id, now
from rlmatrix.results import store
from rlmatrix.run.filing import masked_trial_of
from rlmatrix.run.series import Built, Filed, Series, Work
from rlmatrix.system import logs, progress, tools
from rlmatrix.system.privacy import Mask


class Repeats(Series):
    """Makes each of a cell's trials a piece of work of its own."""

    def take_work(self, level: int) -> list[Work]:
        missing = self.missing(level)
        self._have += missing
        return [Work(self._run_one, self.cell.need)] * missing

    def _request(self, trial_id: str, seed: int, gpus: Sequence[str]) -> Request:
        """Return the cell's request, with what the options say to keep or show of the trial."""
        cell = self.cell
        options = self._run.options
        request = cell.request(seed, gpus)
        cores = store.evidence_path(options.out, trial_id, ".cores")
        can_keep = not request.passed  # a core or a trial's folder would hold the values
        return replace(
            request,
            keep_cores_in=cores if cell.mode.debug and can_keep else None,
            keep_as=trial_id if options.keep_failed and can_keep else None,
            keep_artifacts_in=store.evidence_path(options.out, trial_id, ".artifacts"),
            on_output=progress.Stream(cell.mask).show if options.stream else None,
        )

    def _run_one(self, built: Built, gpus: Sequence[str]) -> Filed:
        """Run one trial, and file it with or without a verdict, unless the host is lost."""
        run = self._run
        cell = self.cell
        setup = cell.setup
        trial_id = new_trial_id()
        seed = run.seeds.next_for(setup) if cell.mode.seed is None else cell.mode.seed
        request = self._request(trial_id, seed, gpus)
        mode = f" ({setup.mode})" if setup.mode else ""
        label = f"{setup.scenario}{mode} on {setup.stack}, {setup.driver}"

        started = time.monotonic()
        evidence = None
        try:
            with run.on(self._host), progress.activity(f"running {label}") as activity:
                logs.note(f"trial {trial_id}, seed {seed}, in {built.handle}")
                request = replace(request, on_progress=activity.tell)
                evidence = self._host.launcher.run(built.handle, request)
            if request.passed and request.keep_artifacts_in:
                _mask_artifacts(request.keep_artifacts_in, Mask(cell.scenario.passed_secrets()))
            trial, evidence = masked_trial_of(cell, trial_id, seed, evidence, built.extension_error)
        except Unavailable as error:
            if error is run.lost.get(self._host):
                return Filed(error=error)
            tools.raise_if_stopping()
            reason = cell.mask.text(str(error))
            trial = Trial(
                trial_id, now(), error.outcome, seed, reason=reason, obstacle=error.obstacle
            )

        run.recorder.add(setup, trial, evidence)
        seconds = time.monotonic() - started
        progress.record_verdicts([trial.outcome], f"{trial.outcome}: {label} ({seconds:.0f} s)")
        if evidence:
            logs.note(f"its output: {store.evidence_path(run.options.out, trial_id, '.log')}")
        return Filed([trial])


def _mask_artifacts(folder: Path, mask: Mask) -> None:
    """Mask the short and the quoted values, which the supervisor does not look for.

    A binary file that holds one is deleted.
    """
    for path in folder.rglob("*"):
        if not path.is_file():
            continue
        text = path.read_bytes().decode(errors="surrogateescape")
        if not mask.finds_a_secret_in(text):
            continue
        is_binary = "\0" in text
        if is_binary:
            path.unlink()
            progress.say(f"the artifact {path.name} is left out, as it holds a passed variable")
        else:
            path.write_bytes(mask.credentials_in(text).encode(errors="surrogateescape"))
