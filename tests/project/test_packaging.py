"""rlmatrix installed outside its checkout."""

import subprocess
import sys

import pytest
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
