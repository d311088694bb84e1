"""Reruns failing cells with one thing changed at a time."""

from collections.abc import Iterator
from dataclasses import replace

from rlmatrix.model.evidence import Evidence
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.report import variations
from rlmatrix.report.document import Block
from rlmatrix.results import store
from rlmatrix.results.variations import Experiment
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.trials import run_trials

TRIALS = 10  # by default; with three a side, no change could be told from chance
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_SHM_FACTOR, _MOST_DESCRIPTORS = 16, 2**20
Varied = Scenario | str  # or why it cannot be


def vary(run: Run, cells: list[Cell]) -> Iterator[Block]:
    result, planned = run.recorder.result, {}
    # Shrinking has told which settings a finding of `stress` needs.
    for cell in (e for e in cells if result(e.setup).failed and not e.scenario.is_stress):
        evidence = store.evidence_of(run.options.out, result(cell.setup).trials[-1].id)
        planned[cell] = {
            name: _cell(cell, name, each) for name, each in _variations(cell, evidence)
        }
    varied = (each for runs in planned.values() for each in runs.values() if isinstance(each, Cell))
    run_trials(run, {each: each.scenario.trials for each in varied}, top_up=run.options.resume)
    experiments = [
        Experiment(
            result(cell.setup),
            {name: e if isinstance(e, str) else result(e.setup) for name, e in runs.items()},
        )
        for cell, runs in planned.items()
    ]
    return variations.blocks(experiments)


def _cell(original: Cell, name: str, scenario: Varied) -> Cell | str:
    if isinstance(scenario, str):
        return scenario
    cell = replace(original, scenario=scenario, mode=replace(original.mode, variation=name))
    return "it is so already" if cell.setup.settings == original.setup.settings else cell


def _variations(cell: Cell, evidence: Evidence | None) -> Iterator[tuple[str, Varied]]:
    scenario = cell.scenario

    def with_env(**variables: str) -> Scenario:
        return replace(scenario, env={**scenario.env, **variables})

    def with_setting(name: str, value: object, **otherwise: str) -> Scenario:
        """Or with these variables, for a workload that has no such setting."""
        if name not in scenario.workload.settings:
            return with_env(**otherwise)
        return replace(scenario, workload=scenario.workload.with_settings({name: value}))

    yield "gpu-hidden", with_setting("hide_gpu", True, CUDA_VISIBLE_DEVICES="")
    yield "one-thread", with_env(**dict.fromkeys(_THREADS, "1"))
    blocking = with_env(CUDA_LAUNCH_BLOCKING="1")
    yield "blocking-launches", "needs a GPU" if cell.setup.simulated else blocking
    for method in ("spawn", "fork", "forkserver"):
        yield method, with_setting("start_method", method, RLMATRIX_START_METHOD=method)
    yield "larger-shm", replace(scenario, shm=scenario.shm * _SHM_FACTOR)
    yield "more-descriptors", _more_descriptors(scenario, evidence)


def _more_descriptors(scenario: Scenario, evidence: Evidence | None) -> Varied:
    if not evidence or not evidence.host.descriptors:
        return "the limit is not known without the cell's evidence"
    soft, hard = evidence.host.descriptors
    if soft >= (most := min(hard, _MOST_DESCRIPTORS)):
        return f"the limit is at its highest, {soft}"
    return replace(scenario, descriptors=most)
