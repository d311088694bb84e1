"""Estimates a run's time, downloads and disk. docs/performance.md checks that against a run."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rlmatrix.hosts import allocation
from rlmatrix.hosts.gpus import hardware
from rlmatrix.image.layers import layers_of, unpacked_size
from rlmatrix.matrix.model import family_of
from rlmatrix.model.estimate import Estimate
from rlmatrix.model.lock import Lock, Pin
from rlmatrix.model.stack import Stack
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.results import durations
from rlmatrix.run import cases
from rlmatrix.run.disk import USUAL_BOUND
from rlmatrix.run.scheduler import can_build_beside_trials

_DOWNLOAD_BYTES_A_SECOND = 100e6
_BUILT_BYTES_A_SECOND = 50e6  # of an image's layers; an environment takes half as long
_SECONDS_TO_CHECK_A_BUILD = 8
_SECONDS_OF_A_PREFLIGHT = 15
_SECONDS_OF_AN_UNKNOWN_TRIAL = 30
_SECONDS_TO_START_A_BATCH = 30
_RUNS_OF_A_CASE = 1.5  # some run again: to show that a bug is absent, or to get past one
_LANES_ON_A_CARD = 12  # about as many cases as 32 GB have room for


class Machine(NamedTuple):
    """What an estimate needs to know of a host."""

    cores: int
    memory: int
    cards: int  # none where the GPU is simulated
    copies_of_a_layer: int = 1  # that the engine keeps beside the cache's; none for environments
    disk_bound: int = USUAL_BOUND


class Load(NamedTuple):
    """The trials that one cell lacks."""

    stack: Stack
    scenario: Scenario
    trials: int  # with those of known bugs


def estimate_plan(plan: Plan, machine: Machine | None = None) -> Estimate:
    """Return the cost of a plan from an empty cache, by default on this machine.

    No host is asked, so a card is taken to be one, and to have the driver of one real row.
    """
    if not machine:
        has_a_card = bool(hardware.nvidia_sign())
        machine = Machine(allocation.cores(), allocation.memory(), cards=int(has_a_card))
    real_rows = [row for row in plan.rows if not row.simulated]
    simulated_rows = [row for row in plan.rows if row.simulated]
    runs_a_real_row = real_rows and (machine.cards or not simulated_rows)
    rows = real_rows[:1] if runs_a_real_row else simulated_rows
    trials = {
        scenario.name: scenario.trials + len(cases.probes_for(scenario))
        for scenario in plan.scenarios
    }
    loads = [
        Load(stack.wanted, scenario, trials[scenario.name])
        for stack, row, scenario in plan.cells()
        if row is None or row in rows
    ]
    stacks = dict.fromkeys(load.stack for load in loads)
    return estimate_loads(
        loads, _locks_for(stacks, plan), built=[], machine=machine, own_seconds={}
    )


def _locks_for(stacks: Iterable[Stack], plan: Plan) -> list[Lock]:
    """Return each stack's lock, or for one that is not locked yet, one of about its size."""
    locks = []
    stand_ins: dict[tuple[str, str], Lock] = {}
    for stack in stacks:
        if lock := plan.locks.find(stack):
            locks.append(lock)
        elif (stack.torch, stack.cuda) not in stand_ins:
            stand_ins[stack.torch, stack.cuda] = _stand_in(plan.locks.nearest(stack), stack)
    return [*locks, *stand_ins.values()]


def _stand_in(lock: Lock, stack: Stack) -> Lock:
    """Return a lock whose packages are as large, and are shared with no other CUDA variant."""
    pins = [pin for pin in lock.pins if stack.has_cuda or not pin.name.startswith("nvidia-")]
    unshared = tuple(dataclasses.replace(pin, hashes=(stack.cuda, *pin.hashes)) for pin in pins)
    return Lock(stack, unshared)


def estimate_loads(
    loads: Sequence[Load],
    to_build: Sequence[Lock],
    built: Sequence[Lock],
    machine: Machine,
    own_seconds: Mapping[str, float],
) -> Estimate:
    """Return the cost of these trials and builds. `own_seconds` are of earlier trials here."""
    to_download = _pins_of(to_build) - _pins_of(built)
    download_bytes = sum(pin.size for pin in to_download)
    in_cache = unpacked_size(tuple(to_download))
    in_layers = _layer_bytes([*to_build, *built]) - _layer_bytes(built)
    disk_bytes = in_cache + machine.copies_of_a_layer * in_layers

    building = download_bytes / _DOWNLOAD_BYTES_A_SECOND + len(to_build) * _SECONDS_TO_CHECK_A_BUILD
    built_bytes = in_layers if machine.copies_of_a_layer else in_cache / 2
    building += built_bytes / _BUILT_BYTES_A_SECOND
    running = sum(_seconds_of(load, machine, own_seconds) for load in loads)
    if machine.cards:
        running += len({load.stack for load in loads}) * _SECONDS_OF_A_PREFLIGHT
    if to_build and can_build_beside_trials(machine.cores):
        first_build = building / len(to_build)  # the others run beside trials
        seconds = first_build + max(building - first_build, running)
    else:
        seconds = building + running
    return Estimate(round(seconds), download_bytes, min(disk_bytes, machine.disk_bound))


def _pins_of(locks: Iterable[Lock]) -> set[Pin]:
    return {pin for lock in locks for pin in lock.stored.pins}


def _layer_bytes(locks: Iterable[Lock]) -> int:
    sizes = {layer.key: layer.estimated_size for lock in locks for layer in layers_of(lock.stored)}
    return sum(sizes.values())


def _seconds_of(load: Load, machine: Machine, own_seconds: Mapping[str, float]) -> float:
    """Return the time that a cell's trials add to the run."""
    scenario = load.scenario
    of_a_trial = own_seconds.get(scenario.name)
    if not of_a_trial:
        name = scenario.uses or family_of(scenario.name)
        of_a_trial = durations.published().get(name, _SECONDS_OF_AN_UNKNOWN_TRIAL)
        of_a_trial += scenario.settings.get("duration", 0)
    if scenario.runs_cases:
        lanes = cases.lanes_for(machine.cores, machine.memory)
        if machine.cards:
            lanes = min(lanes, _LANES_ON_A_CARD * machine.cards)
        return _SECONDS_TO_START_A_BATCH + load.trials * of_a_trial * _RUNS_OF_A_CASE / lanes
    side_by_side = max(1, machine.cores // scenario.workload.processes)
    if machine.cards:
        side_by_side = min(side_by_side, machine.cards)
    return load.trials * of_a_trial / side_by_side
