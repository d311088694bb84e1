"""Workloads that really fail, through the real engines."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from rlmatrix.investigate.triage.failure import read_verdict
from rlmatrix.investigate.triage.tidy import tidy
from support.project import STAND_IN, processes_with

pytestmark = [pytest.mark.stack, pytest.mark.xdist_group("zoo")]
ZOO = Path(__file__).with_name("zoo")
DRIVER = "libcuda.so.535.309.01"
NATIVE = {
    "spawned": [DRIVER, "boom", "spawn"],
    "forked": [DRIVER, "boom", "fork"],
    "forkserver": [DRIVER, "boom", "forkserver"],
    "other-library": ["libembree-0a1b2c3d.so.4.1", "boom", "fork"],
    "abort": [DRIVER, "give_up", "fork"],
    "jump": [DRIVER, "jump", "fork"],
    "in-libc": [DRIVER, "boom_in_libc", "fork"],
    "in-thread": [DRIVER, "boom_in_thread", "fork"],
    "deadlock": [DRIVER, "deadlock", "here"],
}
LIMITS = {
    "deadlock": {"timeout": 2},
    "child_killed_for_memory": {"memory": "256m"},
    "full_shm": {"shm": "8m"},
    "stall": {"timeout": 20},
    "stuck_at_exit": {"timeout": 20},
    "one_in_four": {"trials": 12},
}
EXPECTED = {
    "spawned": ("segfault", "SIGSEGV in libcuda.so.1 <- native._step"),
    "forked": ("segfault", "SIGSEGV in libcuda.so.1 <- native._step"),
    "forkserver": ("segfault", "SIGSEGV in libcuda.so.1 <- native._step"),
    "other-library": ("segfault", "SIGSEGV in libembree.so <- native._step"),
    "abort": ("error", "SIGABRT in libcuda.so.1 <- native._step"),
    "jump": ("segfault", "SIGSEGV in unmapped code from libcuda.so.1 <- native._step"),
    "in-libc": ("segfault", "SIGSEGV in libc.so.6 from libcuda.so.1 <- native._step"),
    "in-thread": ("segfault", "SIGSEGV in libcuda.so.1"),
    "child_killed_for_memory": ("host-oom", "killed for memory"),
    "full_shm": ("shm", "SIGBUS <- workloads.full_shm"),
    "truncated_file": ("error", "SIGBUS in mmap.so <- workloads.truncated_file"),
    "no_descriptors": ("fd-limit", "out of descriptors <- workloads.<listcomp>"),
    "flood": ("gpu-oom", "CUDA out of memory"),
    "not_utf8": ("error", "RuntimeError: no file caf? <- workloads.not_utf8"),
    "parent_sees_eof": ("gpu-oom", "CUDA out of memory <- workloads.fail_in_child"),
    "parent_ends_failing_worker": ("gpu-oom", "CUDA out of memory <- workloads.fail_slowly"),
    "fault_in_exit_handler": ("cuda-error", "illegal memory access <- workloads.synchronize"),
    "worker_vanishes": ("error", "worker exit status 3"),
    "killed_by_itself": ("error", "killed by SIGKILL"),
    "stall": ("hang", "hang in collecting <- workloads.stall"),
    "stuck_at_exit": ("hang", "hang in interpreter exit"),
    "alarming_words": ("pass", None),
    "orderly_shutdown": ("pass", None),
    "leaves_things_behind": ("pass", None),
    "surroundings": ("pass", None),
}


def stocked(project, place, **more):
    shutil.copytree(ZOO, project.folder, dirs_exist_ok=True)
    for library in {arguments[0] for arguments in NATIVE.values()}:
        command = ["cc", "-shared", "-fPIC", "-O1", "-s", "-nostdlib", "crash.c", "-o", library]
        subprocess.run(command, cwd=project.folder, check=True)
    scenarios = {
        name: {"script": "native.py", "files": NATIVE[name][0], "args": NATIVE[name]}
        if name in NATIVE
        else {"script": "workloads.py", "args": name}
        for name in [*EXPECTED, "one_in_four", *more]
    }
    scenarios = {
        name: {"trials": 1, **each, **LIMITS.get(name, {}), **more.get(name, {})}
        for name, each in scenarios.items()
    }
    return place.set_up(project, f"{STAND_IN}scenarios: {json.dumps(scenarios)}")


@pytest.fixture(scope="module")
def zoo(new_project, place):
    project = stocked(new_project(), place)
    first_screen = project.run("run", *place.arguments, "--gpu", "simulated").stdout
    project.table = first_screen + project.run("report", "--all").stdout
    project.results = project.by("scenario")
    return project


def evidence_of(project, word):
    def command(evidence):
        return next(each["command"] for each in evidence["processes"] if each["role"] == "main")

    (found,) = (each for each in project.evidence() if command(each).endswith(word))
    return found


def needs_own_shm(zoo):
    if not evidence_of(zoo, "surroundings")["isolated"]:
        pytest.skip("this kernel gives an unprivileged process no namespaces")


@pytest.mark.parametrize("name", EXPECTED)
def test_outcome_and_signature(zoo, name):
    if name == "full_shm":
        needs_own_shm(zoo)
    outcome, signature = EXPECTED[name]
    cell = zoo.results[name]
    assert (cell["outcomes"], cell["signatures"]) == (
        {outcome: 1},
        [signature] if signature else [],
    )


# Their output shows a failure, and not only how a process ended.
SHOWN = ("no_descriptors", "flood", "not_utf8", "parent_sees_eof", "parent_ends_failing_worker")


@pytest.mark.parametrize("name", [*SHOWN, "fault_in_exit_handler"])
def test_triage_of_the_output_agrees(zoo, name):
    output = evidence_of(zoo, f" {name}")["output"]
    verdict, _ = read_verdict(tidy(output), is_whole=True)
    assert verdict.outcome == EXPECTED[name][0]


def test_a_grandchilds_fault_is_recorded_though_the_top_process_exits_0(zoo):
    processes = {each["role"]: each for each in evidence_of(zoo, "boom spawn")["processes"]}
    assert (processes["main"]["exit_code"], processes["worker"]["exit_code"]) == (0, 0)
    victim = processes["_step"]
    assert (victim["signal"], victim["parent"]) == ("SIGSEGV", processes["worker"]["pid"])
    assert victim["fault"]["address"] == 0
    stripped, exported, *callers = victim["fault"]["frames"]
    assert (stripped["library"], stripped["symbol"]) == (DRIVER, None)
    assert 0x1000 <= stripped["offset"] < 0x2000
    assert exported["symbol"] == "boom"
    assert "_PyEval_EvalFrameDefault" in [frame["symbol"] for frame in callers]
    assert "in _step" in victim["python_stack"]


def stopped_under_way(project, place, name):
    """With the shortest timeout at which the workload has got past its start, on this machine."""
    for timeout in (2, 4, 16, 64):
        shutil.rmtree(project.folder / "results", ignore_errors=True)
        stocked(project, place, **{name: {"timeout": timeout}})
        project.start("run", *place.arguments, "--gpu=simulated", "--scenario", name).communicate()
        (evidence,) = project.evidence()
        if "under way" in evidence["output"]:
            return project.cells()[0], evidence
    raise AssertionError("it never started")


def test_a_deadlock_holding_the_gil_gives_both_stacks(project, place):
    cell, evidence = stopped_under_way(project, place, "deadlock")
    assert (cell["outcomes"], cell["signatures"]) == ({"hang": 1}, ["hang <- native._step"])
    (main,) = evidence["processes"]
    assert "deadlock" in [frame["symbol"] for frame in main["native_stacks"][0]]
    assert "in _step" in main["python_stack"]


def test_one_that_is_still_moving_at_its_deadline_is_no_hang(project, place):
    cell, _ = stopped_under_way(project, place, "slow_but_moving")
    assert cell["outcomes"] == {"not-run": 1} and "still working" in cell["reasons"][0]


def test_a_stall_is_found_before_the_deadline_with_its_step(zoo):
    assert evidence_of(zoo, " stall")["stopped"]["stalled"]
    assert zoo.results["stall"]["failures"][0]["steps"] == [7]


def test_an_intermittent_failure_follows_the_recorded_seeds(zoo):
    pools = [
        json.loads(path.read_text())["pools"][0]
        for path in zoo.folder.glob("results/local/trials/*")
    ]
    trials = [pool["trials"][0] for pool in pools if pool["setup"]["scenario"] == "one_in_four"]
    assert len({trial["seed"] for trial in trials}) == 12
    for trial in trials:
        unlucky = random.Random(trial["seed"]).random() < 0.25
        assert trial["outcome"] == ("error" if unlucky else "pass")
    assert len(zoo.results["one_in_four"]["signatures"]) <= 1


def test_a_seed_repeats_a_failure(project, place):
    seed = next(seed for seed in range(99) if random.Random(seed).random() < 0.25)
    arguments = ("--scenario", "one_in_four", "--trials", 3, "--seed", seed, "--gpu", "simulated")
    stocked(project, place).run("run", *place.arguments, *arguments)
    assert [(each["outcomes"], each["mode"]) for each in project.cells()] == [
        ({"error": 3}, f"seed {seed}")
    ]


def test_a_flood_is_capped_but_keeps_its_ends_and_its_cause(zoo):
    output = evidence_of(zoo, "flood")["output"]
    assert len(output) < 300_000
    assert output.startswith("the first line") and output.endswith("the last line\n")
    assert "CUDA out of memory" in output


def test_no_escape_reaches_the_table(zoo):
    assert "caf\\xe9" in evidence_of(zoo, "not_utf8")["output"]
    assert "\x1b" not in zoo.table


def test_what_was_left_behind_is_recorded_and_removed(zoo):
    evidence = evidence_of(zoo, "leaves_things_behind")
    assert "sleep 987654" in [
        each["command"] for each in evidence["processes"] if each["left_behind"]
    ]
    assert evidence["leaked_semaphores"] == 4
    assert evidence["peak_memory"]["shm"] >= 2**22
    assert not processes_with("987654")
    assert not Path(f"/dev/shm/torch_{evidence['processes'][0]['pid']}_1").exists()


def test_memory_is_measured_and_kills_are_counted(zoo, place):
    evidence = evidence_of(zoo, "child_killed_for_memory")
    assert evidence["peak_memory"]["host"] > 2**26
    assert evidence["oom_kills"] == (1 if place.name in ("docker", "ssh") else 0)


def test_a_trial_has_no_network_and_in_a_container_no_root(zoo, place):
    needs_own_shm(zoo)
    evidence = evidence_of(zoo, "surroundings")
    assert "'lo'" in evidence["output"]
    assert (
        place.name == "kubernetes" or "eth" not in evidence["output"]
    )  # a pod has a NetworkPolicy
    assert "blocking None None" in evidence["output"]
    assert place.name == "venv" or "user 1000" in evidence["output"]
    host = evidence["host"]
    assert (host["driver"], host["gpus"][0]["name"]) == ("simulated", "Simulated GPU")
    assert host["libcuda"].endswith("libsimgpu.so")
    assert host["packages"] == {"torch": "9.1.0", "torchrl": "9.1.0", "tensordict": "9.1.1"}


def test_without_the_tracer_only_the_library_is_lost(project, place):
    names = [
        "spawned",
        "forked",
        "forkserver",
        "deadlock",
        "child_killed_for_memory",
        "orderly_shutdown",
    ]
    arguments = [f"--scenario={name}" for name in names]
    stocked(project, place, deadlock={}).run(
        "run", *place.arguments, "--gpu", "simulated", "--no-trace", *arguments
    )
    cells = project.by("scenario")
    assert {name: [*cells[name]["outcomes"]] for name in names} == {
        n: ["hang" if n == "deadlock" else EXPECTED[n][0]] for n in names
    }
    assert cells["spawned"]["signatures"] == ["SIGSEGV <- native._step"]
    assert cells["spawned"]["mode"] == "untraced"
    assert not any(evidence["traced"] for evidence in project.evidence())


def test_debug_sets_its_variables_and_keeps_cores(project, place):
    arguments = ("--debug", "--scenario=surroundings", "--scenario=forked", "--gpu=simulated")
    stocked(project, place).run("run", *place.arguments, *arguments)
    assert "blocking 1 3" in evidence_of(project, "surroundings")["output"]
    assert project.by("scenario")["forked"]["mode"] == "debug"
    if place.name != "kubernetes" and Path("/proc/sys/kernel/core_pattern").read_text() == "core\n":
        (core,) = project.folder.glob("results/local/evidence/*.cores/core*")
        assert core.read_bytes().startswith(b"\x7fELF")
