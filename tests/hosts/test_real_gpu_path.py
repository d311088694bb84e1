"""The path that a GPU host takes, as far as it goes without a card."""

import random

import pytest

from rlmatrix.hosts import simgpu
from rlmatrix.hosts.gpus import hardware
from rlmatrix.investigate.repro import restore
from rlmatrix.run.drivers import urls_of
from rlmatrix.run.options import Options
from support import dockerd, made_up, nvidia_stand_in
from support.nvidia_stand_in import DRIVER, GPU
from support.project import STAND_IN

ROWS = "drivers: [535.309.01, 550, simulated]\n"
without_a_gpu = pytest.mark.skipif(
    bool(hardware.nvidia_sign()), reason="this machine has a real GPU"
)


@pytest.mark.parametrize(
    ("files", "sign"),
    [
        ({}, None),
        ({"dev/nvidiactl": ""}, "/dev/nvidiactl"),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, "/usr/lib/wsl/lib/libcuda.so.1"),
        (
            {
                "sys/bus/pci/devices/a/vendor": "0x10de\n",
                "sys/bus/pci/devices/a/class": "0x030200\n",
            },
            "PCI device a",
        ),
        (
            {
                "sys/bus/pci/devices/a/vendor": "0x10de\n",
                "sys/bus/pci/devices/a/class": "0x040300\n",
            },
            None,
        ),
    ],
)
def test_signs_of_a_gpu(tmp_path, files, sign):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert hardware.nvidia_sign(tmp_path) == sign


@without_a_gpu
def test_a_card_that_no_row_needs_does_not_stop_other_hosts(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "nvidia_sign", lambda: "/dev/nvidiactl")
    matrix = "axes: {torch: 2.3.1}\ndrivers: [{driver: 570, host: 'kubernetes://c/n'}]"
    (tmp_path / "matrix.yaml").write_text(matrix)
    done = cli("run", "--engine=venv", status=3)
    assert "leaving this machine out" in done.err and "the matrix needs `kubernetes" in done.out


@pytest.mark.parametrize(("row", "host"), [("570", "ssh://far"), ("550", None)])
def test_a_card_here_does_not_repeat_a_remote_rows_trial(tmp_path, monkeypatch, row, host):
    monkeypatch.setattr(hardware, "nvidia_sign", lambda: "/dev/nvidiactl")
    path = tmp_path / "matrix.yaml"
    path.write_text("axes: {torch: 2.3.1}\ndrivers: [550, {driver: 570, host: 'ssh://far'}]")
    recorded = made_up.setup(row=row, scenario="cpu-fanout")
    plan = restore.plan_for(recorded, path)
    assert urls_of(plan, Options(gpu="real")) == [host]


@without_a_gpu
@pytest.mark.stack
def test_a_host_with_a_card_never_falls_back_to_simulation(cli, engine, monkeypatch):
    monkeypatch.setattr(hardware, "nvidia_sign", lambda: "/dev/nvidiactl")
    cli("init")
    complaint = cli("run", "--engine", engine, status=3).err
    assert "has an NVIDIA device (/dev/nvidiactl)" in complaint and "nvidia-smi" in complaint
    assert "FAIL  this machine" in cli("doctor", "--engine", engine, status=3).out


@without_a_gpu
@pytest.mark.stack
def test_an_engine_without_nvidias_toolkit_refuses_each_form_of_request(project, docker_api):
    complaint = project.run("run", "--gpu=real", "--engine=docker", status=3).stderr
    lines = dict(
        line.strip().split(": ", 1) for line in complaint.splitlines() if line.startswith("  ")
    )
    assert list(lines) == ["CDI", "nvidia runtime", "device request"]
    assert all("could not run the container" in reason for reason in lines.values())
    assert "runtime" in lines["nvidia runtime"].lower() and "cdi" in lines["CDI"].lower()
    assert "shows no NVIDIA device" in complaint and "nvidia-ctk runtime configure" in complaint


@pytest.mark.stack
@pytest.mark.parametrize(
    ("kind", "method"), [("hook", "device request"), ("runtime", "nvidia runtime")]
)
@pytest.mark.extended
def test_the_form_that_a_probe_proves_is_used(project, skip_without, kind, method):
    skip_without(dockerd.why_not())
    project.write("matrix.yaml", STAND_IN + ROWS)
    project.write(
        "job.py",
        "import os\nassert not os.path.exists('../simgpu') and 'LD_PRELOAD' not in os.environ",
    )
    with nvidia_stand_in.engine(kind) as folder:
        project.env["DOCKER_HOST"] = f"unix://{folder}/socket"
        project.run("run", "job.py", "--engine=docker", "--gpu=real", "--trials=1")
        uuid = project.evidence()[0]["host"]["gpus"][0]["uuid"]
        # The probe for all and for one, the look for other work, the preflight and the trial.
        expected = [f"{devices} compute,utility" for devices in ("all", uuid, uuid, uuid, uuid)]
        assert (folder / "requests").read_text().splitlines() == expected
        if kind == "runtime":  # the only form that an engine advertises, so `auto` finds it
            report = project.run("doctor").stdout
            assert f"attached by {method}" in report and "ok    preflight of torch 9.1.0" in report
    cells = project.by("driver")
    real = cells[DRIVER]
    assert (real["outcomes"], real["simulated"], real["gpu"], real["row"]) == (
        {"pass": 1},
        False,
        GPU,
        "550",
    )
    assert cells["535.309.01"]["reasons"] == [f"this machine has driver {DRIVER}"]
    assert "only with --gpu simulated" in cells["simulated"]["reasons"][0]


@pytest.mark.stack
def test_a_driver_without_a_row_runs_and_its_row_is_printed(project, on_gpus):
    project.write("matrix.yaml", STAND_IN + "drivers: [550.9]")
    assert f"- {{driver: {DRIVER}}}" in on_gpus("job.py", "--detect=50%").stderr
    cells = project.by("driver")
    assert (cells[DRIVER]["trials"], cells["550.9"]["trials"]) == (5, 0)


@pytest.mark.stack
def test_trials_get_the_devices_and_the_number_asked_for(project, on_gpus):
    scenarios = "scenarios: {two: {script: job.py, gpus: 2}, four: {script: job.py, gpus: 4}}"
    project.write("matrix.yaml", STAND_IN + scenarios)
    on_gpus("--devices=1,5,GPU-00000006")
    cards = [{gpu["uuid"][11] for gpu in each["host"]["gpus"]} for each in project.evidence()]
    assert [len(each) for each in cards] == [2, 2, 2] and set().union(*cards) == {"1", "5", "6"}
    assert project.by("scenario")["four"]["reasons"] == ["needs 4 GPUs, and has 3"]
    assert "does not name one GPU" in on_gpus("--devices=8", status=2).stderr


@pytest.mark.stack
def test_a_failed_preflight_makes_the_cells_environment(project, on_gpus):
    broken = "import torch\ndef arange(*_, **__): raise RuntimeError('CUDA error: no kernel image is available')\ntorch.arange = arange"
    project.env["PYTHONPATH"] = str(project.write("site/sitecustomize.py", broken).parent)
    on_gpus("job.py", status=3)
    (cell,) = project.cells()
    assert (cell["outcomes"], cell["trials"]) == ({"environment": 1}, 0)
    assert "preflight" in cell["reasons"][0] and "no kernel image" in cell["reasons"][0]


@pytest.mark.stack
def test_earlier_passes_do_not_hide_a_preflight_that_fails_now(project, on_gpus):
    on_gpus("job.py", "--trials=1")
    project.env["PYTHONPATH"] = str(
        project.write("site/sitecustomize.py", "import torch; del torch.arange").parent
    )
    assert "preflight failed" in on_gpus("job.py", status=3).stdout


@pytest.mark.stack
def test_a_workload_that_picks_another_card_gets_no_verdict(project, on_gpus, tmp_path):
    script = "import os\nfrom rlmatrix_harness.libcuda import Driver\nos.environ['CUDA_VISIBLE_DEVICES'] = '0'\nDriver().open_context(0)"
    project.write("job.py", script)
    project.env["RLMATRIX_SIM_LEDGER"] = str(tmp_path / "ledger")
    assert "not the trial's" in " ".join(
        on_gpus("job.py", "--devices=3", "--trials=1", status=3).stdout.split()
    )
    assert "No failure" in on_gpus("job.py", "--devices=0", "--trials=1").stdout


@pytest.mark.stack
def test_the_simulated_library_never_passes_for_a_real_gpu(project, on_gpus, tmp_path):
    project.env["RLMATRIX_SIM_LEDGER"] = str(tmp_path / "ledger")
    project.env["LD_LIBRARY_PATH"] = str(simgpu.libraries()["libcuda.so.1"].parent)
    assert "simulated GPU's library" in on_gpus("job.py", status=3).stderr


@pytest.mark.stack
def test_trials_with_replaced_kernels_are_neither_pooled_nor_published(project, on_gpus, tmp_path):
    project.env["RLMATRIX_SIM_LEDGER"] = str(tmp_path / "ledger")
    assert "not publishing 1 cell" in on_gpus("job.py", "--trials=2", "--publish").stderr
    del project.env["RLMATRIX_SIM_LEDGER"]
    on_gpus("job.py", "--trials=1", "--resume", "--publish")
    local = {name: cell["trials"] for name, cell in project.by("gpu").items()}
    assert local == {f"{GPU} (kernels replaced)": 2, GPU: 1}
    assert [(each["gpu"], each["trials"]) for each in project.cells("results")] == [(GPU, 1)]


@pytest.mark.stack
def test_the_seed_reaches_a_script_under_compute_sanitizer(project, on_gpus):
    # As the real one does, it stays the script's parent.
    sanitizer = project.write("bin/compute-sanitizer", '#!/bin/sh\nshift 4\n"$@"\nexit $?\n')
    sanitizer.chmod(0o755)
    project.env["PATH"] = f"{sanitizer.parent}:{project.env['PATH']}"
    child = "import random; print(random.random())"
    project.write(
        "job.py",
        f"{child}\nimport subprocess, sys\nsubprocess.run([sys.executable, '-c', {child!r}])",
    )
    on_gpus("job.py", "--debug", "--seed=7", "--trials=1")
    (evidence,) = project.evidence()
    own, childs = map(float, evidence["output"].split())
    assert evidence["sanitized"] and own == random.Random(7).random() != childs
