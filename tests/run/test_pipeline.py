"""Scheduling, budgets, resuming and pooling, through the real commands on a fake host."""

import json
import re
import shlex
import threading
from pathlib import Path

import pytest

from rlmatrix.hosts import opening
from rlmatrix.model.errors import EngineFailed, Unavailable
from rlmatrix.system import tools
from support.project import ROOT

TWO_STACKS = "axes: {torch: [2.3.1, 2.4.1]}\n"
TWO_SCRIPTS = "scenarios: {a: {script: a.py}, b: {script: b.py}}\n"


def write(matrix, **scripts):
    Path("matrix.yaml").write_text(matrix)
    for name, text in scripts.items():
        Path(f"{name}.py").write_text(text)


@pytest.fixture
def cells(cli):
    return lambda *folders: json.loads(cli("report", *folders, "--format=json").out)["cells"]


def printed_commands(text):
    return [shlex.split(each) for each in re.findall(r"^ +rlmatrix (.*)", text, re.MULTILINE)]


def test_each_stack_is_built_once_and_its_trials_follow(cli, fake, cells):
    write(TWO_STACKS + TWO_SCRIPTS, a="", b="raise KeyError")
    built_by_then = []
    fake.before_trial = lambda _: built_by_then.append(len(fake.builds))
    cli("run", "--trials=2")
    assert built_by_then == [1] * 4 + [2] * 4
    assert [each["outcomes"] for each in cells()] == [{"pass": 2}, {"error": 2}] * 2


def test_trials_run_side_by_side_as_the_cores_allow(cli, fake):
    fake.cores, together = 8, threading.Barrier(4, timeout=60)  # a script counts as two
    fake.before_trial = lambda _: together.wait()
    assert "8 trials a scenario" in cli("run", "job.py", "--trials=8").out


@pytest.mark.parametrize(
    ("budget", "counts"), [(4, [1, 1, 1, 1]), (8, [2] * 4), (17, [4, 4, 4, 5])]
)
def test_a_budget_gives_every_cell_a_trial_before_any_gets_a_second(
    cli, fake, cells, budget, counts
):
    write(TWO_STACKS + TWO_SCRIPTS, a="", b="")
    assert "budget is spent" in cli("run", "--trials=10000", f"--budget={budget}").err
    assert sorted(each["trials"] for each in cells()) == counts


def test_a_host_that_is_still_being_reached_when_the_budget_ends_says_so(
    cli, fake, cells, monkeypatch
):
    def until_stopped():
        assert tools.stopping.wait(60)
        raise tools.Stopped

    def outlast_the_budget(_):
        fake.seconds += 5
        until_stopped()

    fake.before_trial = outlast_the_budget
    monkeypatch.setattr(
        opening, "open_host", lambda at, *_: until_stopped() if "://" in at else fake.open(at)
    )
    write(TWO_STACKS + "drivers: [{driver: simulated}, {driver: 535.309.01, host: 'ssh://far'}]")
    cli("run", "job.py", "--budget=2", status=3)
    reasons = [each["reasons"] for each in cells() if not each["simulated"]]
    assert reasons == [["the budget was spent"]] * 2


def test_a_resumed_budget_goes_first_to_the_cells_that_the_last_one_missed(cli, fake, cells):
    write(TWO_STACKS + TWO_SCRIPTS, a="", b="")
    cli("run", "--budget=2")
    assert sorted(each["reasons"] for each in cells()) == [[], []] + [["the budget was spent"]] * 2
    cli("run", "--budget=2", "--resume")
    assert [each["outcomes"] for each in cells()] == [{"pass": 1}] * 4


def test_trials_pool_only_while_what_they_were_measured_with_stays_the_same(cli, fake, cells):
    def counts(*arguments):
        cli("run", "job.py", *arguments)
        (cell,) = cells()
        return cell["trials"], cell["stale_trials"]

    assert counts("--trials", 1) == (1, 0)
    assert counts("--trials", 1) == (2, 0)
    assert counts("--trials", 3, "--resume") == (3, 0)
    Path("job.py").write_text("pass")
    assert counts("--trials", 1, "--resume") == (1, 3)
    Path("job.py").write_text("")
    assert counts("--trials", 3, "--resume") == (3, 1)
    fake.python_build = "3.11.1-h0_cpython"
    assert counts("--trials", 1, "--resume") == (1, 4)
    fake.base = "sha256:1"
    assert counts("--trials", 1, "--resume") == (1, 5)
    write("axes: {torch: 2.3.1}\ndefaults: {shm: 64m}")
    assert counts("--trials", 1, "--resume") == (1, 6)
    assert (cells()[0]["python_build"], cells()[0]["base"]) == (fake.python_build, fake.base)


def test_an_edit_during_a_run_reaches_none_of_its_trials(cli, fake, cells):
    fake.before_build = lambda _: Path("job.py").write_text("raise KeyError")
    cli("run", "job.py")
    assert cells()[0]["outcomes"] == {"pass": 3}
    cli("run", "job.py")
    assert cells()[0]["outcomes"] == {"error": 3}


def test_a_baseline_gets_only_the_suspect_cell_more_trials(cli, fake, cells):
    write("axes: {torch: 2.3.1}\n" + TWO_SCRIPTS, a="", b="")
    cli("run", "--out=old", "--trials=2")
    Path("a.py").write_text("raise KeyError")
    cli("run")
    assert "1 newly failing (unconfirmed)" in cli("diff", "old", "results/local", status=3).out
    cli("run", "--baseline=old", "--resume")
    assert [each["trials"] for each in cells()] == [6, 3]
    assert "1 newly failing ·" in cli("diff", "old", "results/local", status=1).out


def test_earlier_verdicts_do_not_make_a_run_complete(cli, fake):
    cli("run", "job.py")

    def refuse(_):
        raise Unavailable("no container")

    fake.before_trial = refuse
    assert "no trial reached a verdict" in cli("run", "job.py", status=3).err
    cli("run", "job.py", "--resume", "--require-complete")


def test_a_lost_host_costs_only_its_own_cells(cli, fake, cells):
    rows = "drivers: [simulated, {driver: simulated, name: far, ipc: zeros, host: 'ssh://far'}]"
    write("axes: {torch: 2.3.1}\n" + rows)

    def lose_the_far_one(request):
        if request.env["RLMATRIX_SIM_IPC"] == "zeros":
            raise EngineFailed("gone")

    fake.before_trial = lose_the_far_one
    cli("run", "job.py", "--gpu=simulated")
    assert [(each["trials"], each["reasons"]) for each in cells()] == [
        (3, []),
        (0, ["ssh://far: gone"]),
    ]


def test_a_real_driver_gets_one_preflight_for_each_stack(cli, fake, cells):
    write(TWO_STACKS + TWO_SCRIPTS, a="", b="")
    fake.driver = "550.90.07"
    cli("run", "--trials=1")
    programs = [request.arguments[-1] for request in fake.requests if request.arguments[-1]]
    assert ["preflight" in program for program in programs] == [True, False, False] * 2
    assert {(each["driver"], each["trials"]) for each in cells()} == {("550.90.07", 1)}


def test_a_new_driver_is_run_by_the_shipped_profile_and_published_alone(cli, fake, cells):
    shipped = (ROOT / "matrix.yaml").read_text().partition("drivers:\n")[2]
    write(f"axes: {{torch: 2.3.1}}\ndrivers:\n  - {{driver: 570}}\n{shipped}")
    fake.driver = "570.86.15"
    cli("run", "--profile=main", "--publish")
    assert {(each["driver"], each["trials"]) for each in cells("results")} == {("570.86.15", 3)}


def test_each_value_of_a_list_reaches_a_cell_of_its_own(cli, fake, cells):
    scenarios = """scenarios:
      mine: {script: job.py, env: {THREADS: [1, 8], WORD: a/b}}
      child-cuda: {with: {start_method: [spawn, forkserver]}}"""
    write("axes: {torch: 2.3.1}\n" + scenarios, job="assert request.env['THREADS'] == '1'")
    cli("run", "--trials=1")
    assert {each["scenario"]: [*each["outcomes"]] for each in cells()} == {
        "child-cuda[start_method=forkserver]": ["pass"],
        "child-cuda[start_method=spawn]": ["pass"],
        "mine[THREADS=1]": ["pass"],
        "mine[THREADS=8]": ["error"],
    }
    methods = [json.loads(each.arguments[-1])["start_method"] for each in fake.requests[2:]]
    assert methods == ["spawn", "forkserver"]
    repro, run = printed_commands(cli("report", "--all").out)
    assert "error in mine[THREADS=8]" in cli(*run, "--trials=1").out and len(fake.requests) == 5
    write("axes: {torch: 2.3.1}\n" + scenarios.replace("[1, 8]", "[1, 2]"))
    assert "Reproduced" in cli(*repro).out


@pytest.mark.parametrize(
    ("arguments", "ran"),
    [
        (["--only=scenario=child-cuda"], ["child-cuda", "job"]),
        (["--only=scenario=job"], ["job"]),
        (["--profile=p"], ["job"]),
    ],
)
def test_no_filter_drops_the_script(cli, fake, cells, arguments, ran):
    write("axes: {torch: 2.3.1}\nprofiles: {p: {only: {scenario: child-cuda}}}")
    cli("run", "job.py", *arguments)
    assert [each["scenario"] for each in cells()] == ran


def test_one_value_of_a_scripts_list_can_be_named(cli, fake):
    write(
        "axes: {torch: 2.3.1}\ndefaults: {env: {A: [1, 2]}}", job="assert request.env['A'] == '1'"
    )
    cli("run", "job.py", "--trials=1")
    _, run = printed_commands(cli("report", "--all").out)
    cli(*run, "--trials=1")
    assert [each.env["A"] for each in fake.requests] == ["1", "2", "2"]
    ends = ("bisect", "job.py", "--good=0.4.0", "--bad=0.4.0")
    assert "job[A=1], job[A=2]" in cli(*ends, status=2).err
    assert "the same release" in cli(*ends, "--only=scenario=job[A=2]", status=2).err


@pytest.mark.parametrize("out", ["results/local", "my results"])
def test_every_printed_command_works(cli, fake, out):
    write("axes: {torch: 2.3.1}", job="assert 'OMP_NUM_THREADS' in request.env\nraise KeyError")
    first_screen = cli("run", "job.py", "--vary", "--trials=1", "--out", out).out
    report = shlex.split(re.search(r"commands: rlmatrix (.*)", first_screen)[1])
    tables = [first_screen, cli(*report).out]
    Path("log").write_text(
        'Traceback (most recent call last):\n  File "job.py", line 2, in <module>\nKeyError'
    )
    advice = cli("triage", "log", "--results", out).out
    commands = [each for table in tables for each in printed_commands(table)]
    commands.append(shlex.split(re.search(r"See it happen: rlmatrix (.*)", advice)[1]))
    assert any("--vary" in each for each in commands) and any("--seed" in each for each in commands)
    for command in commands:
        assert ("--results" in command) == (command[0] == "repro" and out != "results/local")
        assert "error" in cli(*command, "--out=again", "--trials=1").out
