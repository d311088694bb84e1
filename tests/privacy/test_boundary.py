"""No credential and no private path reaches a stored file, or a report in any format."""

import hashlib
import http.server
import json
import shutil
import uuid
from pathlib import Path

import pytest

from support import index as stand_ins
from support import supervised
from support.project import STAND_IN

QUOTES_ITS_SETTINGS = "raise ValueError(f'refused {[*request.env.values()]} {request.arguments}')"


def write_matrix(**scenarios):
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nscenarios: {json.dumps(scenarios)}")


def everything_that_leaves(cli):
    stored = [path.read_text() for path in Path("results").rglob("*") if path.is_file()]
    forms = ("table", "markdown", "json", "junit", "html")
    reports = [cli("report", "--all", f"--format={form}").out for form in forms]
    return "\n".join([*stored, *reports, cli("comment", "--dry-run").out])


def test_credentials_among_the_settings_are_masked_and_the_rest_stays(cli, fake):
    Path("job.py").write_text(QUOTES_ITS_SETTINGS)
    env = {"WANDB_API_KEY": "FAKEKEY", "DB": "postgres://u:FAKEPW@db.invalid/x", "MUJOCO_GL": "egl"}
    write_matrix(
        script={"script": "job.py", "args": ["--token", "FAKEARG", "--lr=0.125"], "env": env},
        command={"command": "python job.py --hf-token=FAKECMD"},
        listed={"script": "job.py", "env": {"HF_TOKEN": ["FAKEONE", "FAKETWO"]}},
    )
    printed = cli("run", "--publish", "--trials=1")
    text = everything_that_leaves(cli) + printed.out + printed.err
    assert "FAKE" not in text
    assert "--lr=0.125" in text and "egl" in text and "db.invalid" in text
    assert "listed[HF_TOKEN=***1]" in text and "listed[HF_TOKEN=***2]" in text
    assert any(request.env.items() >= env.items() for request in fake.requests)


def test_an_exceptions_password_and_paths_are_masked(cli, fake):
    url = "https://u:FAKEPW@h.invalid/x"
    Path("job.py").write_text(f"raise ValueError('no {Path.cwd()}/a, {Path.home()}/b or {url}')")
    cli("run", "job.py", "--publish", "--trials=1")
    text = everything_that_leaves(cli)
    assert "no ./a, ~/b or https://***@h.invalid/x" in text
    for private in ("FAKEPW", str(Path.cwd()), f"{Path.home()}/"):
        assert private not in text


def test_repro_gives_the_trial_its_credentials_again(cli, fake):
    Path("job.py").write_text("raise KeyError")
    cli("run", "job.py", "--trials=1", "--", "--token", "FAKEARG")
    assert "Reproduced" in cli("repro").out
    assert fake.requests[-1].arguments == ["./job.py", "--token", "FAKEARG"]


def test_what_an_earlier_release_published_is_masked_by_the_next_publishing(cli, fake):
    write_matrix(a={"script": "job.py", "env": {"WANDB_API_KEY": "FAKEKEY"}})
    cli("run", "--publish")
    published = Path("results/simulated_linux.json")
    published.write_text(published.read_text().replace("***", "FAKEKEY"))
    shutil.rmtree("results/local")
    assert "FAKEKEY" not in everything_that_leaves(cli).replace(published.read_text(), "")
    cli("run", "--publish", "--resume")
    assert "FAKEKEY" not in everything_that_leaves(cli)


def test_a_passed_value_reaches_the_trial_and_no_file(cli, fake, monkeypatch, cache):
    monkeypatch.setenv("PLAIN_NAME", "only-the-host-has-this")
    Path("job.py").write_text("raise ValueError(f'refused {request.passed}')")
    write_matrix(a={"script": "job.py", "pass_env": ["PLAIN_*", "NOT_SET"]})
    assert "not set here: NOT_SET" in cli("run", "--publish", "--trials=1").err
    assert fake.requests[-1].passed == {"PLAIN_NAME": "only-the-host-has-this"}
    logs = "".join(path.read_text() for path in Path(cache, "logs").iterdir())
    assert "only-the-host" not in everything_that_leaves(cli) + logs


def test_a_value_typed_into_pass_env_is_refused_and_not_repeated(cli, fake):
    write_matrix(a={"script": "job.py", "pass_env": ["A=FAKEVALUE"]})
    message = cli("plan", status=2).err
    assert "only the variable's name" in message and "FAKEVALUE" not in message


def test_the_refusal_of_a_requirement_does_not_repeat_its_password(cli, fake):
    Path("req.txt").write_text("--extra-index-url https://u:FAKEPW@127.0.0.1/simple")
    write_matrix(a={"script": "job.py", "requires": ["-r req.txt"]})
    message = cli("plan", status=2).err
    assert "req.txt:1" in message and "FAKEPW" not in message


def test_a_change_to_what_is_masked_still_makes_trials_stale(cli, fake):
    Path("job.py").write_text("assert 'FAKEONE' in request.arguments")
    cli("run", "job.py", "--", "--token", "FAKEONE")
    cli("run", "job.py", "--resume", "--fail-on=failure", "--", "--token", "FAKETWO", status=1)


def test_a_credential_of_the_script_is_masked_where_a_trial_quotes_it(cli, fake):
    Path("job.py").write_text("api_key = 'FAKE-123'\nraise ValueError(f'refused {api_key}')")
    cli("run", "job.py", "--publish")
    assert "FAKE" not in everything_that_leaves(cli)


def test_a_short_word_that_a_pattern_passes_stays_readable(cli, fake, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "torchrl")
    Path("job.py").write_text("raise ValueError('torchrl failed')")
    write_matrix(a={"script": "job.py", "pass_env": ["WANDB_*"]})
    assert "torchrl failed" in cli("run").out


def test_triage_masks_what_it_quotes_of_a_log(cli):
    log = (
        'Traceback (most recent call last):\n  File "/home/someone/train.py", line 1, in <module>\n'
        "ValueError: /home/someone/a is not at https://u:FAKEPW@h.invalid/x\n"
    )
    Path("log.txt").write_text(log)
    text = cli("triage", "log.txt").out
    assert "ValueError" in text and "FAKEPW" not in text and "someone" not in text


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403)

    def log_message(self, *_arguments):
        pass


@pytest.mark.stack
def test_a_token_in_the_path_of_an_index_is_masked(project):
    project.write("job.py", "")
    project.write("matrix.yaml", STAND_IN + "scenarios: {a: {script: job.py, requires: private}}")
    with stand_ins.serving(Refusing) as server:
        project.env["UV_DEFAULT_INDEX"] = f"{server.url}/FAKETOKEN/simple"
        done = project.run("run", "--engine=venv", "--gpu=simulated", "--publish", status=3)
    stored = [path.read_text() for path in project.folder.glob("results/**/*") if path.is_file()]
    assert "not run" in (project.folder / "results/README.md").read_text()
    assert "FAKETOKEN" not in "".join([*stored, done.stdout, done.stderr])


USES_A_PASSED_VALUE = """
import hashlib, json, os
value = os.environ["PLAIN_NAME"]
print(hashlib.sha256(value.encode()).hexdigest(), value, "RLMATRIX_PASSED" in os.environ)
open("out.txt", "w").write(json.dumps(value)[1:-1])
raise ValueError(value)
"""


@pytest.mark.stack
def test_every_host_hands_a_passed_value_over_and_keeps_it_nowhere(project, place):
    value = f"$(odd) 'é' {uuid.uuid4().hex}"
    project.env["PLAIN_NAME"] = value
    project.write("job.py", USES_A_PASSED_VALUE)
    entry = "{script: job.py, pass_env: PLAIN_NAME, artifacts: out.txt, trials: 1}"
    place.set_up(project, f"{STAND_IN}scenarios: {{a: {entry}}}")
    done = project.run("run", *place.arguments, "--gpu=simulated", "--publish", "--keep-failed")
    (evidence,) = project.evidence()
    assert f"{hashlib.sha256(value.encode()).hexdigest()} *** False" in evidence["output"]
    assert [path.read_text() for path in project.folder.rglob("out.txt")] == ["***"]
    assert value[-32:] not in done.stdout + done.stderr
    cache = Path(project.env["RLMATRIX_CACHE"])
    for folder in (project.folder, *(cache / name for name in ("logs", "kept", "settings"))):
        for path in filter(Path.is_file, folder.rglob("*")):
            assert value[-32:].encode() not in path.read_bytes(), path


def test_the_supervisor_prints_no_passed_value_as_progress_or_in_a_note(
    tmp_path, capfd, monkeypatch
):
    value = uuid.uuid4().hex
    monkeypatch.setenv("RLMATRIX_PASSED", json.dumps({"NAME": value}))
    script = tmp_path / "job.py"
    script.write_text("""
import os, time
from rlmatrix_harness import events
events.phase("with " + os.environ["NAME"])
open(os.environ["NAME"] + ".txt", "w").write("too large")
time.sleep(4)
""")
    options = {"on_progress": print, "artifacts": ("*.txt",), "room_for_artifacts": 1}
    with supervised.started(script, **options) as process:
        notes = process.evidence().notes
    assert "progress with ***" in capfd.readouterr().out
    assert "***.txt" in " ".join(notes)
