"""Longer ways of using `run`: budgets, baselines, publishing, patches and a small disk."""

import json
import shutil
import subprocess

import pytest

from rlmatrix.system import files
from support.index import LARGE

pytestmark = pytest.mark.stack
QUICKLY = ("--engine=venv", "--gpu=simulated")


def test_a_budget_ends_a_trial_that_would_go_on(project):
    project.write("job.py", "import time; time.sleep(600)")
    project.run("build", "--engine=venv")
    project.run("run", "job.py", *QUICKLY, "--budget=3s", status=3)
    assert [cell["reasons"] for cell in project.cells()] == [["the budget was spent"]]


def test_publishing_resumes_from_the_committed_json_in_another_place(project, new_project):
    project.write("job.py", "raise KeyError")
    project.run("run", "job.py", *QUICKLY, "--trials=2", "--publish")
    elsewhere = new_project()
    shutil.copytree(
        project.folder, elsewhere.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("local")
    )
    elsewhere.run("run", "job.py", *QUICKLY, "--trials=3", "--publish", "--resume")
    assert len(elsewhere.evidence()) == 1
    assert elsewhere.cells("results")[0]["outcomes"] == {"error": 3}
    assert "error 3/3" in (elsewhere.folder / "results/README.md").read_text()
    published = (elsewhere.folder / "results/simulated_linux.json").read_text()
    assert project.env["RLMATRIX_CACHE"] not in published and str(project.folder) not in published


BACKEND = """
import pathlib, shutil, sys, torch
sys.path.insert(0, {tests!r})
from support.index import wheel

def build_wheel(folder, *_, **__):
    source = pathlib.Path("torchrl.py").read_text() + f"\\nBUILT_FOR = {{torch.__version__!r}}"
    wheel(pathlib.Path("out"), "torchrl", "9.1.8", {{"torchrl/__init__.py": source, "torchrl/collectors.py": ""}}, ["torch", "tensordict"])
    return pathlib.Path(shutil.copy(next(pathlib.Path("out").rglob("*.whl")), folder)).name
"""


def test_torchrl_from_a_checkout_and_from_a_git_url(project, engine, request):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.run(
            command, cwd=project.folder / "rl", check=True, capture_output=True, text=True
        ).stdout

    project.write(
        "rl/pyproject.toml",
        '[build-system]\nrequires = ["torch"]\nbuild-backend = "backend"\nbackend-path = ["."]',
    )
    project.write("rl/backend.py", BACKEND.format(tests=str(request.path.parents[1])))
    project.write("rl/torchrl.py", "STATE = 'committed'")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(*arguments)
    commit = git("rev-parse", "HEAD")[:9]
    project.write("rl/torchrl.py", "STATE = 'patched'")
    project.write("job.py", "import torchrl, toy; print(torchrl.STATE, torchrl.BUILT_FOR)")
    sources = json.dumps(["./rl", f"git+file://{project.folder}/rl@{commit}"])
    project.write(
        "matrix.yaml",
        f"axes: {{torch: 9.1.0, torchrl: {sources}, packages: {{numpy: ['<2', 2.2]}}}}\nexclude: {{numpy: 1.26}}\nscenarios: {{a: {{script: job.py, requires: toy}}}}",
    )

    project.run("run", "--engine", engine, "--gpu=simulated", "--trials=1", "--only=torchrl=source")
    ran = {each["output"]: each["host"]["packages"]["torchrl"] for each in project.evidence()}
    assert ran["committed 9.1.0\n"] == f"9.1.8+g{commit}"
    assert ran["patched 9.1.0\n"].startswith(f"9.1.8+g{commit}.edited")
    assert set(project.by("torchrl")) == set(ran.values())  # and no row has the excluded numpy
    assert git("status", "--porcelain") == " M torchrl.py\n"


@pytest.mark.extended
def test_a_matrix_runs_on_a_disk_too_small_for_it_and_clean_frees_the_rest(
    project, engine, request
):
    def stored():
        return [
            line
            for line in project.run("clean", "--dry-run").stdout.splitlines()
            if "torch8." in line
        ]

    project.env["RLMATRIX_CACHE"] = str(project.folder / "cache")
    project.write("job.py", "")
    project.write("matrix.yaml", "axes: {torch: [8.0.0, 8.1.0, 8.2.0], torchrl: 9.1.0}")
    try:
        built = (
            project.run("build", "--engine", engine, "--only=torch=8.0.0")
            .stdout.split(": ")[1]
            .strip()
        )
        used = files.size_on_disk(project.folder / "cache")
        # Half a stack short of what the next build is estimated to take.
        if engine == "docker":
            used += request.getfixturevalue("docker_api").inspect_image(built)["Size"]
        limit = f"{(used + (6.6 * LARGE if engine == 'docker' else 4e8 + 2.2 * LARGE) - LARGE / 2) // 1024}k"
        log = project.run(
            "run", "job.py", "--engine", engine, "--gpu=simulated", "--trials=1", "--disk", limit
        ).stderr
        assert [cell["outcomes"] for cell in project.cells()] == [{"pass": 1}] * 3
        assert "evicted" in log and 0 < len(stored()) < 3
    finally:
        project.run("clean")
    assert not stored()
    assert len(project.cells()) == 3 and len(list(project.folder.glob("locks/*.txt"))) == 3
