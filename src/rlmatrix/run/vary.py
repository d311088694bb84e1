"""Reruns failing cells with one thing changed at a time."""

from collections.abc import Iterator
from dataclasses import replace

from rlmatrix.compare.variations import Experiment
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.results import store
from rlmatrix.results.cells import Cell
from rlmatrix.results.records import Setup
from rlmatrix.run.cell import CellRun, measured_with
from rlmatrix.run.lab import Lab, Lane
from rlmatrix.run.targets import Target
from rlmatrix.trial.evidence import Host

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_SHM_FACTOR, _MOST_DESCRIPTORS = 16, 2**20
Varied = Scenario | str  # or why it cannot be


def vary(lab: Lab) -> list[Experiment]:
    planned: list[tuple[Setup, dict[str, Setup | str]]] = []

    def cell_of(setup: Setup) -> Cell:
        return Cell(setup, lab.recorder.trials(setup))

    def rerun(lane: Lane) -> None:
        targets = [Target(target.lock) for target in lane.targets]
        for target, original in zip(targets, lane.targets, strict=True):
            for cell in (each for each in original.cells if cell_of(each.setup).failed):
                host = store.host_of(lab.recorder.folder, cell_of(cell.setup).trials[-1].id)
                runs = {name: _varied(cell, name, each) for name, each in _variations(cell, host)}
                target.cells += [each for each in runs.values() if isinstance(each, CellRun)]
                setups = {n: r.setup if isinstance(r, CellRun) else r for n, r in runs.items()}
                planned.append((cell.setup, setups))
        lane.run(targets)

    lab.on_every_host(rerun)
    return [
        Experiment(
            cell_of(setup),
            {name: each if isinstance(each, str) else cell_of(each) for name, each in runs.items()},
        )
        for setup, runs in planned
    ]


def _varied(cell: CellRun, name: str, scenario: Varied) -> CellRun | str:
    if isinstance(scenario, str):
        return scenario
    if scenario == cell.scenario:
        return "it is so already"
    settings = {**cell.setup.settings, **measured_with(cell.site, scenario)["settings"]}
    mode = f"{cell.setup.mode} vary {name}".strip()
    setup = replace(cell.setup, mode=mode, settings=settings)
    return CellRun(cell.site, scenario, setup, scenario.trials)


def _variations(cell: CellRun, host: Host | None) -> Iterator[tuple[str, Varied]]:
    scenario, simulated = cell.scenario, cell.setup.simulated

    def with_env(**variables: str) -> Scenario:
        return replace(scenario, env={**scenario.env, **variables})

    def with_settings(**settings: object) -> Scenario:
        if settings.items() <= scenario.settings(simulated).items():
            return scenario
        merged = {**scenario.entry.settings, **settings}
        return replace(scenario, entry=scenario.entry.model_copy(update={"settings": merged}))

    can_hide = "hide_gpu" in scenario.settings(simulated)
    hidden = with_settings(hide_gpu=True) if can_hide else with_env(CUDA_VISIBLE_DEVICES="")
    yield "gpu-hidden", hidden
    yield "one-thread", with_env(**dict.fromkeys(_THREADS, "1"))
    blocking = with_env(CUDA_LAUNCH_BLOCKING="1")
    yield "blocking-launches", "needs a GPU" if simulated else blocking
    for method in ("spawn", "fork", "forkserver"):
        forced = with_env(RLMATRIX_START_METHOD=method)
        yield method, with_settings(start_method=method) if scenario.builtin else forced
    yield "larger-shm", replace(scenario, shm=scenario.shm * _SHM_FACTOR)
    yield "more-descriptors", _more_descriptors(scenario, host)


def _more_descriptors(scenario: Scenario, host: Host | None) -> Varied:
    if not host or not host.descriptors:
        return "the limit is not known without the cell's evidence"
    soft, hard = host.descriptors
    if soft >= (most := min(hard, _MOST_DESCRIPTORS)):
        return f"the limit is at its highest, {soft}"
    return replace(scenario, descriptors=most)
