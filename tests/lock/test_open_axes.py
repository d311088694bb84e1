"""Packages, `cpu` and `nightly`, and what stacks stand on, against an index on loopback."""

import json
import re

import pytest

from support import index as stand_ins
from support.project import STAND_IN

pytestmark = pytest.mark.stack
NUMPY = "axes: {torch: 9.1.0, torchrl: 9.1.0, packages: {numpy: ['<2', 2.2.6]}}\n"
ONCE = ("--gpu=simulated", "--trials=1")


def versions(project):
    return {each["stack"]["packages"]["numpy"]: [*each["outcomes"]] for each in project.cells()}


@pytest.fixture
def own_index(project, tmp_path):
    """One that a test may add releases to."""
    stand_ins.fill(tmp_path, large=False)
    with stand_ins.serving_folder(tmp_path) as server:
        project.env.update(
            UV_DEFAULT_INDEX=f"{server.url}/simple", RLMATRIX_MIRROR_TORCH=f"{server.url}/whl"
        )
        yield tmp_path


def test_each_version_of_a_package_is_a_stack_with_a_column(project, engine):
    project.write("matrix.yaml", NUMPY)
    project.write("job.py", "import numpy\nassert numpy.__version__ == '1.26.4'")
    table = project.run("run", "job.py", "--engine", engine, *ONCE).stdout
    assert versions(project) == {"1.26.4": ["pass"], "2.2.6": ["error"]}
    assert "Python    numpy" in table and "py3.11 numpy 2.2.6" in table
    assert "--only numpy=2.2.6" in project.run("report", "--all").stdout
    assert "Reproduced" in project.run("repro", "--only=numpy=2", "--engine", engine).stdout


def test_a_selection_that_only_the_lock_can_decide_waits_for_it(project):
    project.write("job.py", "")
    project.write("matrix.yaml", NUMPY)
    run = ("run", "job.py", "--engine=venv", *ONCE)
    assert "it has 1.26.4, 2.2.6" in project.run(*run, "--only=numpy=1.25", status=2).stderr
    project.write("matrix.yaml", NUMPY + "locks: others\nexclude: {numpy: 1.26}")
    project.run(*run)
    assert versions(project) == {"2.2.6": ["pass"]}


def test_a_lock_that_failed_once_leaves_no_row_behind(project, index):
    project.write("job.py", "")
    project.write("matrix.yaml", NUMPY)
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/nowhere"
    project.run("run", "job.py", "--engine=venv", *ONCE, status=3)
    assert versions(project) == {"<2": ["not-run"], "2.2.6": ["not-run"]}
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    project.run("run", "job.py", "--engine=venv", *ONCE)
    assert versions(project) == {"1.26.4": ["pass"], "2.2.6": ["pass"]}


def test_a_cpu_torch_runs_what_needs_no_cuda(project, engine):
    project.write("job.py", "import torch\nprint(torch.__version__)")
    project.write("matrix.yaml", STAND_IN.replace("cu126", "cpu"))
    project.run("run", "job.py", "--scenario=child-cuda", "--engine", engine, *ONCE)
    assert [each["output"] for each in project.evidence()] == ["9.1.0+cpu\n"]
    assert project.by("cuda", "scenario")["cpu", "child-cuda"]["reasons"] == [
        "needs a torch with CUDA"
    ]


@pytest.mark.parametrize("force", ["false", "true"])
def test_a_nightly_is_the_newest_and_stays_until_an_upgrade(project, engine, own_index, force):
    project.write("job.py", "import torch, triton\nprint(torch.__version__, triton.__version__)")
    project.write(
        "matrix.yaml", f"include: {{torch: nightly, cuda: cu128, torchrl: 9.1.0, force: {force}}}"
    )
    project.run("lock")
    stand_ins.add_nightly(own_index, 3)
    project.run("run", "job.py", "--only=torch=nightly", "--engine", engine, *ONCE)
    assert project.evidence()[0]["output"] == "9.3.0.dev20260102+cu128 3.6.0+git00000002\n"
    assert [*project.by("torch")] == ["9.3.0.dev20260102"]
    assert "dev20260103" in project.run("lock", "--upgrade", "--only=torch=nightly").stdout
    project.run("run", "job.py", "--engine", engine, *ONCE, "--require-complete")


def test_an_upgrade_parts_two_values_that_were_locked_alike(project, own_index):
    project.write("matrix.yaml", NUMPY.replace("'<2', 2.2.6", "2.2.6, '>=2'"))
    project.run("lock")
    stand_ins.wheel(own_index / "simple", "numpy", "2.3.0")
    project.run("lock", "--upgrade", "--only=torch=9.1")
    stacks = json.loads(project.run("plan", "--json").stdout)["stacks"]
    assert [each["packages"]["numpy"] for each in stacks] == ["2.2.6", "2.3.0"]


def test_only_an_upgrade_that_works_moves_python_and_the_base(project, index):
    project.env["RLMATRIX_CACHE"] = str(project.folder / "cache")  # whose pins move too
    old = json.dumps({"debian:bookworm-slim": "sha256:0", "python 3.11": "3.11.0-old"})
    pins = project.write("locks/foundation.json", old)
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/nowhere"
    project.run("lock", "--upgrade", status=3)
    assert pins.read_text() == old
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    project.run("lock", "--upgrade")
    assert re.fullmatch(r'{\s*"python 3.11": "3.11.\d+-\w+_cpython"\s*}\s*', pins.read_text())


def test_an_upgrade_reaches_requires(project, own_index):
    project.write("matrix.yaml", STAND_IN + "scenarios: {cpu-fanout: {requires: toy}}")
    project.run("lock")
    stand_ins.wheel(own_index / "simple", "toy", "2.0")
    project.run("lock", "--upgrade", "--only=torch=9.1")
    (extended,) = project.folder.glob("locks/*-with-*.txt")
    assert "toy==2.0" in extended.read_text()


def test_a_new_stack_has_its_neighbours_dependencies_until_an_upgrade(project, own_index):
    def locked(name):
        texts = (path.read_text() for path in project.folder.glob("locks/*.txt"))
        return {re.search(rf"^{name}==(\S+)", text, re.MULTILINE)[1] for text in texts}

    project.write("matrix.yaml", NUMPY.replace("'<2', 2.2.6", "1.25"))
    project.run("lock")
    stand_ins.wheel(own_index / "simple", "trimesh", "2.0")
    project.write("matrix.yaml", NUMPY)
    project.run("lock")
    assert (locked("trimesh"), locked("numpy")) == ({"1.0"}, {"1.25.2", "1.26.4", "2.2.6"})
    project.run("lock", "--upgrade", "--only=numpy=2")
    assert locked("trimesh") == {"1.0", "2.0"}


def test_python_and_the_base_are_pinned_beside_the_locks_and_recorded(project, docker_api):
    project.write("job.py", "")
    pins = project.folder / "locks/foundation.json"
    project.run("lock")
    assert [*json.loads(pins.read_text())] == ["python 3.11"]
    project.run("run", "job.py", "--engine=docker", *ONCE)
    (cell,) = project.cells()
    pinned = {"python 3.11": cell["python_build"], "debian:bookworm-slim": cell["base"]}
    assert json.loads(pins.read_text()) == pinned
    assert cell["python_build"].startswith(project.evidence()[0]["host"]["python"] + "-")

    pins.write_text(json.dumps({**pinned, "python 3.11": "3.11.0-gone_cpython"}))
    project.run("run", "job.py", "--engine=docker", *ONCE, "--out=other", status=3)
    assert "could not fetch Python 3.11.0-gone_cpython" in project.cells("other")[0]["reasons"][0]
