"""A host that others use too: the stand-in driver, and a process outside the run."""

import pytest

from support.nvidia_stand_in import DRIVER, other_work
from support.project import STAND_IN, wait_until

pytestmark = pytest.mark.stack
GIB = 2**30
# It tells the test that it has started, waits for an answer, and then asks for 4 GiB.
ALLOCATES = """
import os, pathlib, time
from rlmatrix_harness.libcuda import Driver
driver = Driver()
driver.open_context(0)
folder = pathlib.Path(os.environ["MEETING_POINT"])
(folder / "started").touch()
while not (folder / "go").exists():
    time.sleep(0.05)
try:
    driver.allocate(int(os.environ["SIZE"]))
except OSError:
    raise RuntimeError("CUDA error: out of memory") from None
"""


@pytest.fixture(autouse=True)
def one_ledger(project, on_gpus, tmp_path):
    project.env["RLMATRIX_SIM_LEDGER"] = str(tmp_path / "ledger")


def cards_used(project):
    return {trial["host"]["gpus"][0]["uuid"][11] for trial in project.evidence()}


def test_a_busy_card_is_left_alone_and_an_idle_one_takes_its_trials(project, on_gpus):
    with other_work(project.env, card=0, size=2 * GIB):
        log = on_gpus("job.py", "--devices=0,1", "--trials=3").stderr
    assert "GPU-00000000" in log and "left alone" in log
    assert cards_used(project) == {"1"} and project.cells()[0]["outcomes"] == {"pass": 3}


def test_a_little_of_other_peoples_memory_does_not_make_a_card_busy(project, on_gpus):
    with other_work(project.env, card=0, size=GIB // 2):
        on_gpus("job.py", "--devices=0", "--trials=1", "--gpu-wait=1s")
    assert project.cells()[0]["outcomes"] == {"pass": 1}


def test_the_wait_for_the_only_card_is_bounded_and_gives_no_verdict(project, on_gpus):
    with other_work(project.env, card=0, size=2 * GIB):
        on_gpus("job.py", "--devices=0", "--gpu-wait=1s", status=3)
        (cell,) = project.cells()
        assert cell["outcomes"] == {"not-run": 1} and "--gpu-wait" in cell["reasons"][0]
        on_gpus("job.py", "--devices=0", "--share-gpu", "--trials=1")
    assert project.cells()[0]["outcomes"] == {"pass": 1}


def test_a_card_that_comes_free_in_time_is_used(project):
    arguments = (*project.on_gpus, "job.py", "--devices=0", "--trials=1", "--gpu-wait=5s")
    with other_work(project.env, card=0, size=2 * GIB) as finish, project.start(*arguments) as run:
        assert any("left alone" in line for line in run.stderr)
        finish()
        run.communicate()
    assert project.cells()[0]["outcomes"] == {"pass": 1}


@pytest.mark.parametrize(
    ("others", "own", "outcome"),
    [(6 * GIB, 4 * GIB, "not-run"), (6 * GIB, GIB, "pass"), (1, 9 * GIB, "gpu-oom")],
)
def test_only_a_failure_on_a_card_that_others_filled_loses_its_verdict(
    project, tmp_path, others, own, outcome
):
    project.write("job.py", ALLOCATES)
    project.env.update(MEETING_POINT=str(tmp_path), SIZE=str(own))
    with project.start(*project.on_gpus, "job.py", "--devices=0", "--trials=1") as run:
        wait_until((tmp_path / "started").exists)
        with other_work(project.env, card=0, size=others):
            (tmp_path / "go").touch()
            run.communicate()
    assert project.cells()[0]["outcomes"] == {outcome: 1}


def test_one_bad_card_does_not_condemn_a_stack(project, on_gpus):
    fails_on_one = """
        import os, torch
        if "GPU-00000000" in os.environ.get("CUDA_VISIBLE_DEVICES", ""):
            del torch.arange
    """
    project.env["PYTHONPATH"] = str(project.write("site/sitecustomize.py", fails_on_one).parent)
    log = on_gpus("job.py", "--devices=0,1", "--trials=3").stderr
    assert "leaving GPU-00000000" in log
    assert cards_used(project) == {"1"} and project.cells()[0]["outcomes"] == {"pass": 3}


def test_the_manuals_steps_add_a_driver_and_a_second_call_repeats_nothing(project, on_gpus):
    del project.env["RLMATRIX_SIM_LEDGER"]  # with which nothing is published
    rest = "scenarios: {job: {script: job.py}}\nprofiles: {main: {only: [{driver: real}]}}\n"
    project.write(
        "matrix.yaml", f"{STAND_IN}{rest}drivers: [535, {{driver: 550, runner: gpu-550}}]"
    )
    for _ in range(2):
        on_gpus("--profile", "main", "--publish", "--resume")
    assert len(project.evidence()) == 3
    assert [(cell["driver"], cell["trials"]) for cell in project.cells("results")] == [(DRIVER, 3)]
    (page,) = project.folder.glob("results/drivers/*.md")
    assert f"drivers/{page.name}" in (project.folder / "results/README.md").read_text()
