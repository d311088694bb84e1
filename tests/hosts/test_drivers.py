"""Which cards, which libcuda and which stacks a host's driver is used with."""

import os
from pathlib import Path

import pytest

from rlmatrix.hosts.gpus import remedies
from rlmatrix.model.evidence import Evidence, GaveUp, Gpu, HostFacts
from rlmatrix.model.stack import Stack
from rlmatrix.plan import catalog
from rlmatrix.results.folders import cells_in
from rlmatrix.run.filing import trial_of
from support import made_up, nvidia_stand_in


def host(driver="535.309.01", capability="8.0", count=1, libcuda=None):
    gpus = [
        Gpu(name="A", uuid=f"GPU-{n}{os.getpid()}", memory=1, capability=capability)
        for n in range(count)
    ]
    return HostFacts(driver=driver, gpus=gpus, libcuda=f"/lib/libcuda.so.{libcuda or driver}")


@pytest.fixture
def having(fake, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda **facts: setattr(fake, "find_gpus", lambda *_, **__: host(**facts))


def test_devices_are_chosen_among_the_visible_ones(cli, fake, having, monkeypatch):
    having(count=4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    cli("run", "job.py", "--devices=1")
    assert {uuid[:5] for each in fake.requests for uuid in each.gpus} == {"GPU-3"}
    for hidden in ("2", "GPU-0"):
        assert "does not name one GPU" in cli("run", "job.py", "--devices", hidden, status=2).err


@pytest.mark.parametrize(
    ("torch", "cuda", "driver", "capability", "words"),
    [
        ("2.11.0", "cu130", "535.309.01", "8.0", "needs driver 580"),
        ("2.3.1", "cu121", "470.256.02", "8.0", "needs driver 525"),
        ("2.7.1", "cu126", "580.65.06", "12.0", "a newer CUDA variant"),
        ("2.11.0", "cu130", "580.65.06", "7.0", "an older CUDA variant"),
        ("2.8.0", "cu128", "535.309.01", "8.9", None),  # by minor version compatibility
        ("2.3.1", "cu121", "525.60.13", "9.0", None),
        ("2.11.0", "cu130", "1000.1", "13.0", None),  # through PTX
        ("2.8.0.dev20250401", "cu126", "580.65.06", "12.0", None),
        ("9.1.0", "cu126", "580.65.06", "12.0", None),
        ("2.16.0", "cu140", "535.309.01", "8.0", None),
        ("2.7.1", "cpu", "470.256.02", "12.0", None),
    ],
)
def test_only_what_is_certain_to_fail_is_ruled_out(torch, cuda, driver, capability, words):
    reason = catalog.why_unusable(Stack({"torch": torch, "cuda": cuda}), driver, capability)
    assert (words in reason) if words else reason is None


def test_a_stack_that_cannot_run_is_excused_and_not_built(cli, fake, having):
    having()
    Path("matrix.yaml").write_text("axes: {torch: [2.3.1, 2.16.0]}")  # whose locks ship
    cli("run", "job.py")
    assert [each.torch for each in fake.builds] == ["2.3.1"]
    (excused,) = (each for each in cells_in(Path("results/local")) if not each.trials)
    assert excused.setup.stack.torch == "2.16.0"
    assert "cu132 needs driver 580 or newer" in " ".join(
        cli("report", "results/local", "--all").out.split()
    )
    assert "not run: cu132 needs driver 580" in cli("doctor").out


def test_a_compatibility_libcuda_counts_apart_from_the_drivers_own(cli, fake, having):
    Path("matrix.yaml").write_text("axes: {torch: [2.3.1, 2.16.0]}")
    having()
    cli("run", "job.py", "--trials=1")
    having(libcuda="580.65.06")
    cli("run", "job.py", "--trials=1")
    cells = cells_in(Path("results/local"))
    assert [(len(e.trials), e.setup.settings["libcuda"]) for e in cells] == [(1, "580.65.06")] * 2


def filed(settings, evidence):
    setup = made_up.setup(simulated=False, driver_version="535.309.01", gpu="A", settings=settings)
    return trial_of(setup, "id", 0, evidence)


def test_a_trial_that_loads_another_libcuda_gets_no_verdict():
    trial = filed({}, Evidence(host=host(libcuda="580.65.06")))
    assert trial.outcome == "not-run" and "loaded libcuda 580.65.06" in trial.reason


@pytest.mark.parametrize(("facts", "is_advised"), [({}, True), ({"ballast_bytes": 1}, False)])
def test_a_gpu_that_is_not_filled_points_to_room_0(facts, is_advised):
    evidence = Evidence(host=host(), not_run=GaveUp(at=1, reason="it is busy"), facts=facts)
    reason = filed({"room": 8}, evidence).reason
    assert reason.startswith("it is busy") and ("room: 0" in reason) == is_advised


@pytest.mark.parametrize(
    ("problem", "env", "words"),
    [
        ("cuInit: x (error 804); nvmlInit_v2: y (error 18)", {}, "different versions"),
        ("cuInit: x (error 100); nvmlInit_v2: y (error 4)", {}, "may not open"),
        ("cuInit: x (error 100)", {"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES is ''"),
        ("cuInit: x (error 100)", {"SLURM_JOB_ID": "7"}, "--gpus=1"),
        ("libcuda.so.1: cannot open shared object file", {}, "not installed"),
    ],
)
def test_each_cause_of_no_gpu_has_its_remedy(monkeypatch, problem, env, words):
    monkeypatch.setattr(os, "environ", env)
    assert words in remedies.advise_on_no_gpu(problem)


@pytest.mark.stack
def test_a_venv_gets_the_driver_from_the_loaders_path_and_no_cuda_library(project):
    driver = nvidia_stand_in.compile_driver(project.folder / "system")
    for name in (
        "system/libcudnn.so.9",
        "cuda/libcublas.so.12",
        "compat/libcuda.so.1",
        "own/libm2.so",
    ):
        project.write(name, "")
    folders = (project.folder / name for name in ("compat", "cuda", driver, "own"))
    project.env["LD_LIBRARY_PATH"] = ":".join(map(str, folders))
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    script = (
        "import os\nfor each in os.environ['LD_LIBRARY_PATH'].split(':'): print(*os.listdir(each))"
    )
    project.write("job.py", script)
    project.run("run", "job.py", "--engine=venv", "--gpu=real", "--trials=1")
    (evidence,) = project.evidence()
    found = {name for name in evidence["output"].split() if name.startswith("lib")}
    assert found == {"libcuda.so.1", "libnvidia-ml.so.1", "libm2.so"}
    assert evidence["host"]["libcuda"] == str(driver / "libcuda.so.1")
