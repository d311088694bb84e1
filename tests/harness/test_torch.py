"""Real torch and TorchRL wheels, on the simulated GPU."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from fidelity.comparison import ASSUMPTIONS
from rlmatrix_harness.stress import emit, library
from rlmatrix_harness.stress.case import from_words
from rlmatrix_harness.stress.draw import draw
from support import nvidia_stand_in
from support.project import COMMAND, ROOT, Project

pytestmark = [pytest.mark.stack, pytest.mark.torch, pytest.mark.xdist_group("torch")]
OLD = "{torch: 2.3.1, torchrl: 0.4.0}"
NEW = "{torch: 2.7.1, torchrl: 0.13.3}"
RIGHT = "env=parallel, frames_per_batch=13, max_frames_per_traj=4, policy_device=cuda:0, env_device=cpu, storing_device=cpu, keep_batches"
# Every process of a trial imports torch, so only what differs between releases runs on both.
ON_BOTH = """
defaults: {trials: 1}
scenarios:
  arithmetic: {script: arithmetic.py, gpus: 2}
  bad-index: {script: probes.py, args: [bad_index]}
  prioritized: {script: prioritized_extension.py}
  native-ppo: {with: {steps: 64}}
  cpu-fanout: {}
  child-cuda: {with: {workers: 1}}
  worker-death: {}
  sound: {script: training.py, args: [sound]}
  rewriting: {script: training.py, args: [rewriting]}
  doubtful: {script: training.py, args: [doubtful]}
  stress: {trials: 2, with: {case: reset_at_each_iter}}
"""
ON_OLD = f"""
  escape: {{script: escape.py}}
  early-read: {{script: probes.py, args: [early_read]}}
  unread-copy: {{script: unread_copy.py}}
  cpu-fanout-hidden: {{with: {{collectors: 1, workers: 1}}}}
  child-cuda-fork: {{}}
  stress-race: {{use: stress, with: {{case: "policy_device=cuda:0"}}}}
include: [{OLD}]
drivers:
  - simulated
  - {{driver: simulated, name: no-ipc, ipc: refused}}
  - {{driver: simulated, name: zeros, ipc: zeros}}
profiles:
  all: {{only: [{{driver: simulated}}, {{scenario: child-cuda}}]}}
"""
ON_NEW = f"""
  native-ppo-1-worker: {{with: {{steps: 64}}}}
  native-ppo-soak: {{with: {{steps: 64, duration: 5s}}}}
  cut-trajectories: {{script: training.py, args: [cut_trajectories]}}
  truncated: {{script: training.py, args: [truncated_but_not_done]}}
  shared-ids: {{script: training.py, args: [shared_ids]}}
  own-env: {{use: stress, trials: 4, with: {{env: "training:Walk"}}}}
  unfit-env: {{use: stress, trials: 2, with: {{env: "training:in_place"}}}}
  broken-env: {{use: stress, trials: 1, with: {{env: "training:broken"}}}}
  stress-right: {{use: stress, with: {{case: "{RIGHT}"}}}}
include: [{NEW}]
drivers: [simulated]
"""


def project_for(tmp_path_factory, rest):
    project = Project(tmp_path_factory.mktemp("torch"))
    shutil.copytree(ROOT / "tests/harness/workloads", project.folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "fidelity/probes.py", project.folder)
    project.write("matrix.yaml", ON_BOTH + rest)
    return project


@pytest.fixture(scope="module")
def old(tmp_path_factory, docker_api):
    """In a container."""
    project = project_for(tmp_path_factory, ON_OLD)
    project.run("run", "--profile=all", "--engine=docker", "--gpu=simulated")
    project.engine = "docker"
    project.table = project.run("report", "--all").stdout
    project.results = project.by("driver", "scenario")
    return project


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    """Without Docker."""
    project = project_for(tmp_path_factory, ON_NEW)
    project.run("run", "--engine=venv", "--gpu=simulated")
    project.engine = "venv"
    project.results = project.by("driver", "scenario")
    return project


@pytest.fixture(params=["old", pytest.param("new", marks=pytest.mark.extended)])
def either(request):
    return request.getfixturevalue(request.param)


def test_ctrl_c_keeps_the_cases_that_had_ended(either):
    project = Project(either.folder / "interrupted")
    rows = OLD if either.engine == "docker" else NEW
    # On the GPU, since torchrl 0.4.0 takes a stray context otherwise.
    scenario = "stress: {trials: 200, with: {case: 'subject=env, env=serial, own_device=cuda:0'}}"
    project.write("matrix.yaml", f"include: [{rows}]\nscenarios: {{{scenario}}}")
    command = [*COMMAND, "run", f"--engine={either.engine}", "--gpu=simulated"]
    screen, terminal = pty.openpty()  # where the count is shown as it goes
    env = {**project.env, "TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(command, cwd=project.folder, env=env, stderr=terminal) as run:
        os.close(terminal)
        done = None
        with open(screen, errors="replace") as lines, contextlib.suppress(OSError):  # its end
            for line in lines:
                if not done and (done := re.search(r"([1-9]\d*) cases done", line)):
                    run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    assert int(done[1]) <= project.cells()[0]["trials"] < 200


def test_stress_finds_reused_ids_and_its_script_fails_by_itself(either):
    cell = either.results["simulated", "stress"]
    # torchrl 0.4.0 takes a stray context too.
    (finding,) = (each for each in cell["failures"] if each["outcome"] == "wrong-data")
    assert (finding["count"], finding["case"]) == (2, {"reset_at_each_iter": True})
    assert finding["signature"] == "wrong traj ids <- reset_at_each_iter"
    either.write("finding.py", finding["script"])
    where = (f"--engine={cell['engine']}", "--gpu=simulated", "--only=driver=simulated")
    either.run("run", "finding.py", *where, "--out=alone")
    (output,) = either.folder.glob("alone/evidence/*.log")
    assert finding["lines"][0] in output.read_text()
    assert either.cells("alone")[0]["outcomes"] == {"error": 1}


@pytest.mark.extended
def test_stress_finds_nothing_in_a_right_collector_with_many_options(new):
    assert new.results["simulated", "stress-right"]["outcomes"] == {"pass": 1}


def test_stress_finds_the_action_that_torchrl_does_not_wait_for(old):
    assert old.results["simulated", "stress-race"]["signatures"] == [
        "wrong stream <- policy_device=cuda:0",
        "broken transition (modelled race) <- policy_device=cuda:0",
    ]


@pytest.mark.extended
def test_a_stock_scripts_checks_pass_what_is_right(new):
    right = {
        "stray_context": "policy_device=cpu",
        "wrong_traj_ids": "split_trajs",
        "wrong_done_flags": "set_truncated",
        "incomplete_trajectory": "trajs_per_batch=2",
        "wrong_text": "observation=text",
        "wrong_policy_version": "track_policy_version",
        "wrong_policy_output": "policy=outputs",
    }
    stand_ins = library.definitions(is_stock=True).items() - library.definitions().items()
    assert {*right} == {name for name, _ in stand_ins if name in library.checks()}
    renamed = {"Collector": "torchrl.collectors.Collector"}
    scripts = [emit.script(from_words(right[name]), name, "stock", renamed) for name in right]
    new.write("right.py", "\n".join(scripts))  # in one process, to import TorchRL once
    where = ("--engine=venv", "--gpu=simulated", "--only=driver=simulated", "--out=right")
    new.run("run", "right.py", "--trials=1", "--no-check", *where)
    assert new.cells("right")[0]["outcomes"] == {"pass": 1}


@pytest.mark.extended
def test_the_soak_trains(new):
    assert new.results["simulated", "native-ppo-soak"]["outcomes"] == {"pass": 1}


@pytest.mark.extended
def test_stress_shrinks_a_real_case(new):
    where = ("--engine=venv", "--gpu=simulated", "--only=driver=simulated", "--out=searched")
    number = 178
    assert "reset_at_each_iter" in draw(number).options and len(draw(number).options) > 3
    new.write("search.yaml", f"include: [{NEW}]\ndrivers: [simulated]")
    new.run(
        "run", "--file=search.yaml", "--scenario=stress", f"--seed={number}", "--trials=1", *where
    )
    (cell,) = new.cells("searched")
    assert "wrong traj ids <- reset_at_each_iter" in cell["signatures"]


def test_a_sound_training_is_checked_and_gets_no_note(either):
    cell = either.results["simulated", "sound"]
    assert cell["outcomes"] == {"pass": 1} and len(cell["collectors"]) == 9
    assert [
        note for note in cell["notes"] if "the collector at" in note and "known" not in note
    ] == []
    assert not any("error_of_the_check" in each["facts"] for each in either.evidence())


def test_a_collector_that_may_rewrite_its_frames_is_named_and_not_judged(either):
    cell = either.results["simulated", "rewriting"]
    assert cell["outcomes"] == {"pass": 1}
    assert [use["batches_checked"] for use in cell["collectors"]] == [0, 0]


@pytest.mark.extended
def test_an_episode_that_set_truncated_cuts_may_go_on_in_the_same_batch(new):
    assert new.results["simulated", "cut-trajectories"]["outcomes"] == {"pass": 1}


def test_what_is_only_suspicious_is_a_note(either):
    cell = either.results["simulated", "doubtful"]
    notes = " ".join(cell["notes"])
    assert cell["outcomes"] == {"pass": 1} and "in place" in notes and "identical data" in notes


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "signature", "bug"),
    [
        ("truncated", "flags disagree <- training.train", "truncated-not-done"),
        ("shared-ids", "id of two episodes <- training.train", "split-shares-ids"),
    ],
)
def test_wrong_data_in_a_users_training_is_found_and_its_bug_is_named(new, name, signature, bug):
    cell = new.results["simulated", name]
    assert cell["signatures"] == [signature] and bug in cell["matching_bugs"]


@pytest.mark.extended
def test_a_users_env_is_judged_before_the_collectors_over_it(new):
    fit, unfit = (new.results["simulated", name] for name in ("own-env", "unfit-env"))
    assert fit["trials"] == 4 and not any("env" in name[:4] for name in fit["signatures"])
    assert unfit["signatures"] == ["env reuses memory <- users_env, subject=fitness"]


@pytest.mark.extended
def test_an_env_that_cannot_be_made_is_an_error_and_no_broken_check(new):
    assert new.results["simulated", "broken-env"]["signatures"] == [
        "KeyError <- users_env, subject=fitness"
    ]


def test_cpu_fanout_fills_the_gpu_on_torchrl_0_4(old):
    cell = old.results["simulated", "cpu-fanout"]
    assert (cell["outcomes"], cell["cuda_contexts"]) == ({"gpu-oom": 1}, cell["settings"]["room"])
    assert cell["signatures"] == ["CUDA out of memory <- torch.synchronize"]
    assert any("tensordict._sync_all" in call for call in cell["context_calls"])
    errors = "".join(error["text"] for each in old.evidence() for error in each["errors"])
    assert 'tensordict/base.py", line 6824, in _sync_all' in errors
    assert cell["failures"][0]["bug"] == "env-contexts"
    assert "OOM 1/1" in old.table and "5 ctx" in old.table and "room 5" in old.table


@pytest.mark.extended
def test_cpu_fanout_takes_no_context_on_torchrl_0_13(new):
    cell = new.results["simulated", "cpu-fanout"]
    assert (cell["outcomes"], cell["cuda_contexts"]) == ({"pass": 1}, 0)


def test_hiding_the_gpu_avoids_it(old):
    cell = old.results["simulated", "cpu-fanout-hidden"]
    assert (cell["outcomes"], cell["cuda_contexts"]) == ({"pass": 1}, 0)


def test_child_cuda_passes_with_spawn_and_working_ipc(either):
    assert either.results["simulated", "child-cuda"]["outcomes"] == {"pass": 1}


def test_child_cuda_fails_without_them(old):
    for key, signature in {
        ("no-ipc", "child-cuda"): "CUDA IPC failed <- torch._new_shared_cuda",
        ("zeros", "child-cuda"): "wrong values received <- child_cuda._check",
        ("simulated", "child-cuda-fork"): "CUDA after fork <- torch._lazy_init",
    }.items():
        cell = old.results[key]
        assert (cell["outcomes"], cell["signatures"]) == ({"child-cuda": 1}, [signature])
    assert old.results["simulated", "child-cuda-fork"]["expect"] == "child-cuda"


def test_ppo_trains_and_records_its_step(either):
    cell = either.results["simulated", "native-ppo"]
    assert (cell["outcomes"], cell["cuda_contexts"]) == ({"pass": 1}, 1)
    steps = [each["step"] for each in either.evidence() if each["facts"].get("updates")]
    assert 64 in steps and all(each % 64 == 0 for each in steps)  # the soak has rounds


@pytest.mark.extended
def test_a_ppo_worker_takes_a_context_too(new):
    cell = new.results["simulated", "native-ppo-1-worker"]
    assert (cell["outcomes"], cell["cuda_contexts"]) == ({"pass": 1}, 2)


def test_a_dead_worker_hangs_torchrl_0_4(old):
    assert old.results["simulated", "worker-death"]["signatures"] == [
        "hang in collecting <- torchrl.iterator"
    ]


@pytest.mark.extended
def test_a_dead_worker_makes_torchrl_0_13_raise(new):
    assert new.results["simulated", "worker-death"]["outcomes"] == {"pass": 1}


def test_the_simulated_arithmetic_agrees_with_the_cpu(either):
    assert either.results["simulated", "arithmetic"]["outcomes"] == {"pass": 1}
    (output,) = (each["output"] for each in either.evidence() if "agrees" in each["output"])
    assert (output.count("agrees:"), output.count("refused:")) == (16, 2)


def test_a_kernel_that_gets_past_the_simulation_gives_no_verdict(old):
    cell = old.results["simulated", "escape"]
    assert (cell["outcomes"], cell["trials"]) == ({"not-run": 1}, 0)
    assert cell["reasons"][0].startswith("needs a GPU")


def test_it_does_and_refuses_what_a_gpu_does(old):
    shutil.copy(ROOT / "fidelity/gpu_cases.py", old.write("cases/gpu_cases.py", ""))
    old.write(
        "cases.yaml", f"include: [{OLD}]\nscenarios: {{cases: {{pytest: cases/gpu_cases.py}}}}"
    )
    old.run(
        "run",
        "--file=cases.yaml",
        "--engine=docker",
        "--gpu=simulated",
        "--trials=1",
        "--out=cased",
    )
    (cell,) = old.cells("cased")
    assert len(cell["tests"]) > 80
    others = {name[-12:]: each for name, each in cell["tests"].items() if each != {"pass": 1}}
    assert others == {"[fused_adam]": {"not-run": 1}}  # the CPU has it from torch 2.4


def test_a_bad_index_fails_an_assert_on_the_device(either):
    cell = either.results["simulated", "bad-index"]
    assert cell["outcomes"] == {"cuda-error": 1}
    assert cell["signatures"] == ["device-side assert <- probes.bad_index"]


def test_only_a_failure_after_an_early_read_says_that_the_race_was_modelled(old):
    raced, other = (old.results["simulated", name] for name in ("early-read", "unread-copy"))
    assert "stale (modelled race) <-" in raced["signatures"][0]
    assert "the race was modelled" in raced["notes"][0]
    assert other["outcomes"] == {"error": 1} and "race" not in str(
        other["signatures"] + other["notes"]
    )


@pytest.mark.extended
def test_fidelity_runs_in_parts_on_a_stand_in_without_a_network(new, tmp_path):
    python = Path(new.run("build", "--engine=venv").stdout.split(": ")[1].strip())
    command = [ROOT / "nox", "-s", "fidelity", "--", f"--folder={tmp_path}/carried"]
    fetched = subprocess.run([*command, "--fetch", "--python=3.11"], capture_output=True, text=True)
    assert fetched.returncode == 0, fetched.stderr
    driver = nvidia_stand_in.compile_driver(tmp_path / "driver")
    env = {"PATH": f"{python.parent}:{os.defpath}", "CC": "none", "LD_LIBRARY_PATH": str(driver)}
    env |= {"LD_PRELOAD": f"{driver}/libcuda.so.1", "RLMATRIX_SIM_LEDGER": f"{tmp_path}/ledger"}
    # `room` takes minutes; the next test has the ballast that it asks about.
    names = [*(each for each in ASSUMPTIONS if each != "room"), "bad-index"]
    command += [f"--reports={tmp_path}/reports", *(f"--scenario={each}" for each in names)]

    def part(*more):
        offline = ["unshare", "--user", "--map-current-user", "--net", *command, *more]
        return subprocess.run(offline, env=env, capture_output=True, text=True)

    short = part("--minutes=0.1")
    assert short.returncode == 3 and "same command again" in short.stderr
    assert not (tmp_path / "reports").exists()
    # As on a fresh machine, which gets the wheels and the one file.
    moved = shutil.move(tmp_path / "carried/trials.zip", tmp_path / "state.zip")
    rest = part(f"--state={moved}")
    assert rest.returncode == 0, rest.stdout + rest.stderr
    text = (
        tmp_path / "reports/NVIDIA-Stand-in-kernels-replaced-550.90.07-torch-2.7.1-partial.md"
    ).read_text()
    assert "0 disagree" in text and "1 agree" in text and text.count("? Yes") == len(names) - 1


@pytest.mark.extended
def test_ballast_is_sized_for_a_large_card_and_withheld_from_a_busy_one(new, tmp_path):
    interpreter = new.run("build", "--engine=venv").stdout.split(": ")[1].strip()
    driver = nvidia_stand_in.compile_driver(tmp_path / "driver")
    card = {"MEMORY_MIB": "81920", "CONTEXT_MIB": "520", "LEDGER": str(tmp_path / "ledger")}
    env = {f"RLMATRIX_SIM_{name}": value for name, value in card.items()}
    host = Project(
        tmp_path, LD_LIBRARY_PATH=str(driver), LD_PRELOAD=str(driver / "libcuda.so.1"), **env
    )
    host.write(
        "matrix.yaml",
        f"include: [{NEW}]\nscenarios: {{cpu-fanout: {{trials: 1, with: {{collectors: 1, workers: 1}}}}}}",
    )
    command = ("run", "--engine=current", "--python", interpreter, "--gpu=real")
    host.run(*command)
    facts = host.evidence()[0]["facts"]
    assert facts == {
        "needs_no_context": True,
        "context_bytes": 520 * 2**20,
        "ballast_bytes": int((81920 - 9.5 * 520) * 2**20),
    }

    with nvidia_stand_in.other_work(host.env, card=0, size=2**31):
        host.run(*command, "--out=busy", "--share-gpu", status=3)
    assert "other work holds" in json.dumps(host.cells("busy")[0]["reasons"])


def test_an_extension_that_loads_gets_no_note(old):
    cell = old.results["simulated", "prioritized"]
    assert (cell["outcomes"], cell["notes"]) == ({"pass": 1}, [])


@pytest.mark.extended
def test_an_extension_that_does_not_load_is_said(new):
    cell = new.results["simulated", "prioritized"]
    assert "SumSegmentTreeFp32" in cell["signatures"][0] and "undefined symbol" in cell["notes"][0]
    assert "does not load" in new.run("doctor", "--engine=venv").stdout
