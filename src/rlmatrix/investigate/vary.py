"""Reruns failing cells with one thing changed at a time."""

from collections.abc import Iterator
from dataclasses import replace

from rlmatrix.model.evidence import Evidence
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.report import variations
from rlmatrix.report.document import Block
from rlmatrix.results import store
from rlmatrix.results.cells import CellResult
from rlmatrix.results.variations import Experiment
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.trials import run_trials

TRIALS = 10  # by default; with three a side, no change could be told from chance
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_SHM_FACTOR = 16
_MOST_DESCRIPTORS = 2**20
# Where a variation cannot be tried, a string that says why stands in for its scenario or its cell.
_ScenarioOrReason = Scenario | str
_CellOrReason = Cell | str


def vary(run: Run, cells: list[Cell]) -> Iterator[Block]:
    """Run the variations of each failing cell, and return the report on their effects."""
    planned: dict[Cell, dict[str, _CellOrReason]] = {}
    for cell in cells:
        # Shrinking has told which settings a finding of `stress` needs.
        if run.recorder.result(cell.setup).failed and not cell.scenario.runs_cases:
            planned[cell] = _plan_variations(run, cell)

    goals = {}
    for by_name in planned.values():
        for varied in by_name.values():
            if isinstance(varied, Cell):
                goals[varied] = varied.scenario.trials
    run_trials(run, goals, top_up=run.options.resume)

    experiments = [_experiment(run, cell, by_name) for cell, by_name in planned.items()]
    return variations.blocks(experiments)


def _plan_variations(run: Run, cell: Cell) -> dict[str, _CellOrReason]:
    last_trial = run.recorder.result(cell.setup).trials[-1]
    evidence = store.evidence_of(run.options.out, last_trial.id)
    return {
        name: _varied_cell(cell, name, scenario)
        for name, scenario in _varied_scenarios(cell, evidence)
    }


def _experiment(run: Run, original: Cell, by_name: dict[str, _CellOrReason]) -> Experiment:
    original_result = run.recorder.result(original.setup)
    results: dict[str, CellResult | str] = {}
    for name, varied in by_name.items():
        results[name] = varied if isinstance(varied, str) else run.recorder.result(varied.setup)
    return Experiment(original_result, results)


def _varied_cell(original: Cell, name: str, scenario: _ScenarioOrReason) -> _CellOrReason:
    if isinstance(scenario, str):
        return scenario
    cell = replace(original, scenario=scenario, mode=replace(original.mode, variation=name))
    if cell.setup.settings == original.setup.settings:
        return "it is so already"
    return cell


def _varied_scenarios(
    cell: Cell, evidence: Evidence | None
) -> Iterator[tuple[str, _ScenarioOrReason]]:
    """Yield the name of each variation, and the cell's scenario with that change."""
    scenario = cell.scenario

    def with_env(**variables: str) -> Scenario:
        return replace(scenario, env={**scenario.env, **variables})

    def with_setting(name: str, value: object, or_env: dict[str, str]) -> Scenario:
        """Change a setting of the workload, or the environment if it has no such setting."""
        if name not in scenario.workload.settings:
            return with_env(**or_env)
        return replace(scenario, workload=scenario.workload.with_settings({name: value}))

    yield "gpu-hidden", with_setting("hide_gpu", value=True, or_env={"CUDA_VISIBLE_DEVICES": ""})
    yield "one-thread", with_env(**dict.fromkeys(_THREADS, "1"))
    if cell.setup.simulated:
        yield "blocking-launches", "needs a GPU"
    else:
        yield "blocking-launches", with_env(CUDA_LAUNCH_BLOCKING="1")
    for method in ("spawn", "fork", "forkserver"):
        yield method, with_setting("start_method", method, or_env={"RLMATRIX_START_METHOD": method})
    yield "larger-shm", replace(scenario, shm=scenario.shm * _SHM_FACTOR)
    yield "more-descriptors", _with_more_descriptors(scenario, evidence)


def _with_more_descriptors(scenario: Scenario, evidence: Evidence | None) -> _ScenarioOrReason:
    if not evidence or not evidence.host.descriptors:
        return "the limit is not known without the cell's evidence"
    soft, hard = evidence.host.descriptors
    highest = min(hard, _MOST_DESCRIPTORS)
    if soft >= highest:
        return f"the limit is at its highest, {soft}"
    return replace(scenario, descriptors=highest)
