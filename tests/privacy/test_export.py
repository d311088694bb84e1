"""An export is made to be posted, so it takes nothing private."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import index as stand_ins
from support.project import STAND_IN
from support.repository import Source


def write(**texts_by_name):
    for name, text in texts_by_name.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def export(cli, status=0, **entry):
    scenario = json.dumps({"script": "job.py", "trials": 1, **entry})
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nscenarios: {{a: {scenario}}}")
    cli("run")
    return cli("repro", "--export=issue", status=status).err


def exported_work():
    folder = Path("issue/trial/work")
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def all_text(folder="issue"):
    paths = filter(Path.is_file, Path(folder).rglob("*"))
    return "".join(path.read_text(errors="replace") for path in paths)


@pytest.mark.parametrize("is_a_repository", [True, False])
def test_it_takes_no_ignored_file_and_lists_what_it_took(cli, fake, is_a_repository):
    if is_a_repository:
        git("init")
    write(**{".gitignore": ".env\n*.pem\nvendor/\n", "job.py": "import pkg"})
    write(**{"pkg/__init__.py": "", "pkg/.env": "K=FAKE1", "conf/id.pem": "FAKE2"})
    write(**{"conf/a.yaml": "a: 1", "conf/vendor/notes": "FAKE3", "conf/:(x) é.pem": "FAKE4"})
    git("init", "conf/vendor")
    message = export(cli, files=["conf/"])
    assert exported_work() == ["conf/a.yaml", "job.py", "pkg/__init__.py"]
    assert "FAKE" not in all_text()
    for text in (message, Path("issue/README.md").read_text()):
        assert "trial/work/conf/a.yaml" in text
        assert "trial/work/pkg/.env (git ignores it)" in text


def test_a_file_that_git_tracks_is_not_ignored(cli, fake):
    git("init")
    write(**{".gitignore": "*.py"})
    assert "job.py cannot be exported, since git ignores it" in export(cli, status=2)
    assert not Path("issue").exists()
    git("add", "--force", "job.py")
    export(cli)
    assert exported_work() == ["job.py"]


def test_it_follows_links_only_within_the_project(cli, fake, tmp_path_factory):
    git("init")
    outside = tmp_path_factory.mktemp("outside")
    (outside / "key").write_text("FAKE1")
    write(**{"conf/a.yaml": "a: 1", ".gitignore": "/hidden", "hidden": "FAKE2"})
    links = {"file": outside / "key", "folder": outside, "b.yaml": "a.yaml", "c": "../hidden"}
    for name, target in links.items():
        Path("conf", name).symlink_to(target)
    message = export(cli, files=["conf"])
    assert exported_work() == ["conf/a.yaml", "conf/b.yaml", "job.py"]
    assert "FAKE" not in all_text()
    assert "conf/folder/key (it is a link out of the project)" in message


def test_credentials_in_the_users_files_are_masked(cli, fake):
    write(**{"job.py": "api_key = 'FAKE1'\r\nlr = 0.1", "conf.yaml": "password: FAKE2\nlr: 0.1"})
    Path("state.pt").write_bytes(b"\0FAKE-OF-THE-ENV\0")
    Path("weights.pt").write_bytes(bytes(range(256)))
    files = ["conf.yaml", "state.pt", "weights.pt"]
    message = export(cli, files=files, env={"HF_TOKEN": "FAKE-OF-THE-ENV"})
    assert "FAKE" not in all_text()
    assert Path("issue/trial/work/job.py").read_bytes() == b"api_key = '***'\r\nlr = 0.1"
    assert Path("issue/trial/work/weights.pt").read_bytes() == bytes(range(256))
    assert "state.pt (it holds a credential" in message


def test_it_names_the_variables_that_it_needs_and_runs_with_them(cli, fake, monkeypatch):
    monkeypatch.setenv("PLAIN_NAME", "FAKE0")
    names = ["PLAIN_NAME", "HF_TOKEN", "RLMATRIX_SECRET_1"]
    shown = "os.environ['PLAIN_NAME'], os.environ['HF_TOKEN'], os.environ['LR'], *sys.argv[1:]"
    write(**{"job.py": f"import os, sys; print({shown})"})
    export(cli, args=["--token=FAKE1"], env={"HF_TOKEN": "FAKE2", "LR": "3"}, pass_env="PLAIN_NAME")
    assert "\n".join(names) in Path("issue/README.md").read_text()
    assert " ".join(f"--env={name}" for name in names) in Path("issue/run.sh").read_text()
    assert "FAKE" not in all_text()

    def replay(**variables):
        command, env = [sys.executable, "issue/trial/replay.py"], os.environ | variables
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True)

    without = replay()
    assert "HF_TOKEN, RLMATRIX_SECRET_1" in without.stderr
    assert "*** 3 --token=***" in without.stdout
    assert "a b 3 --token=c" in replay(**dict(zip(names, "abc", strict=True))).stdout


@pytest.mark.stack
def test_the_users_packages_are_held_to_the_same_rules(project, tmp_path):
    (tmp_path / "key").write_text("FAKE1")
    own = Source(project.folder, "mine")
    own.write({"mine/__init__.py": "TOKEN = 'FAKE2'", ".gitignore": "dist/"})
    (project.folder / "mine/linked.py").symlink_to(tmp_path / "key")
    stand_ins.wheel(project.folder / "dist", "private", "1.0")
    wheel = next(project.folder.glob("dist/**/*.whl")).relative_to(project.folder)
    project.write("job.py", "raise KeyError")
    entry = f"{{script: job.py, requires: [., ./{wheel}], trials: 1}}"
    project.write("matrix.yaml", f"{STAND_IN}scenarios: {{a: {entry}}}")
    project.run("run", "--engine=venv", "--gpu=simulated")
    message = project.run("repro", "--export", tmp_path / "issue").stderr
    assert "FAKE" not in all_text(tmp_path / "issue")
    assert (tmp_path / "issue/trial/site-packages/mine/__init__.py").read_text() == "TOKEN = '***'"
    assert "mine/linked.py (it is a link out" in message
    assert f"packages/{wheel.name} (git ignores it)" in message
