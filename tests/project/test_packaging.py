"""rlmatrix installed outside its checkout."""

import os
import subprocess
import sys

import pytest
import yaml
from uv import find_uv_bin

from rlmatrix.lock import uv
from support.project import ROOT

pytestmark = pytest.mark.stack


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_has_its_harness_locks_and_simulated_gpu(project, tmp_path, source):
    def call(*command, env=None):
        done = subprocess.run(
            command, cwd=project.folder, env=env or uv.environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        call(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        call("git", "clone", "--quiet", ROOT, tmp_path / "clone")
        requirement = f"git+file://{tmp_path}/clone"
    else:
        pytest.skip("this copy is not a git checkout")
    call(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv")
    call(find_uv_bin(), "pip", "install", "--python", tmp_path / "venv", requirement)

    installed = tmp_path / "venv/bin/rlmatrix"
    call(installed, "init", "-f", "starter.yaml")
    assert "0.13.0" in call(installed, "plan", "-f", "starter.yaml")
    project.write("job.py", "import torchrl")
    assert "No failure on 1 stack" in call(
        installed, "run", "job.py", "--engine=venv", "--gpu=simulated", env=project.env
    )


@pytest.mark.extended
def test_the_action_installs_on_a_python_that_cannot_put_pip_into_an_environment(tmp_path):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    (install,) = (step["run"] for step in steps if step.get("name") == "Install rlmatrix")
    # As Ubuntu's does without python3-venv.
    python = tmp_path / "bin/python3"
    python.parent.mkdir()
    python.write_text(f"""#!/bin/sh
case "$*" in
    *--without-pip*) ;;
    *ensurepip*|"-m venv"*) echo "ensurepip is not available" >&2; exit 1;;
esac
exec {sys.executable} "$@"
""")
    python.chmod(0o755)
    (tmp_path / ".rlmatrix-base").mkdir()
    env = {**os.environ, "PATH": f"{python.parent}:{os.environ['PATH']}"}
    env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": f"{ROOT}/./"}
    subprocess.run(["bash", "-ec", install], cwd=tmp_path, env=env, check=True)

    installed = [tmp_path / "rlmatrix/bin/python", "-I"]
    subprocess.run([*installed, "-m", "rlmatrix", "init"], cwd=tmp_path, check=True)
    finds_uv = "import subprocess, uv; subprocess.run([uv.find_uv_bin(), '--version'], check=True)"
    subprocess.run([*installed, "-c", finds_uv], cwd=tmp_path, check=True)
    assert (tmp_path / "matrix.yaml").exists()
