"""What the results say of a user's own program."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.model.evidence import CollectorUse, Evidence, Moment, Process, Warned
from rlmatrix.model.trial import Pool, now
from rlmatrix.outcome.classify import classify
from rlmatrix.report import screen, terminal
from rlmatrix.results.own_work import matching_bugs
from support.made_up import cells, pool, simulated, trial

MIB = 2**20


def use(options=None, calls=(), **more):
    made = {"file": "train.py", "line": 7, "function": "main", "batches": 4, "batches_checked": 4}
    return CollectorUse(**made | more, options=options or {}, calls=[*calls])


def text(*pools):
    return " ".join(terminal.render(screen.blocks(cells(*pools))).split())


@pytest.fixture
def record(known_bugs):
    case = KnownCase("collector=sync, policy_device=cuda:0, calls=next+reset", "wrong_reset", "5/5")
    about = {"since": "0.5.0", "fixed_in": "0.11.0", "unless": ("env_device=cpu",)}
    known_bugs.append(
        Bug("resets", "A title", "wrong-data", (case,), "A cause", "Do this", **about)
    )


AFFECTED = {"collector": "async", "device": "cuda:1", "split_trajs": True}


@pytest.mark.parametrize(
    ("release", "options", "calls", "is_matched"),
    [
        ("0.10.1", AFFECTED, ["reset"], True),
        ("0.4.0", AFFECTED, ["reset"], False),
        ("0.11.0", AFFECTED, ["reset"], False),
        ("0.10.1", AFFECTED, ["update"], False),
        ("0.10.1", {**AFFECTED, "device": "cpu"}, ["reset"], False),
        ("0.10.1", {**AFFECTED, "env_device": "cpu"}, ["reset"], False),
    ],
)
def test_a_known_bug_is_named_with_its_way_round(record, release, options, calls, is_matched):
    made = pool(simulated(torchrl=release), 1, collectors=(use(options, calls),))
    assert bool(matching_bugs(*cells(made))) == is_matched
    assert ("train.py:7" in text(made) and "Way round: Do this" in text(made)) == is_matched


@pytest.mark.parametrize(
    ("options", "bug", "is_matched"),
    [
        ({}, "reset-reuses-ids", False),
        ({"collector": "sync"}, "reset-reuses-ids", True),
        ({"device": "cuda:0"}, "cpu-contexts", False),
        ({"device": "cpu"}, "cpu-contexts", True),
    ],
)
def test_a_setting_that_only_resembles_a_bugs_is_no_match(options, bug, is_matched):
    made = pool(simulated(torchrl="0.10.0"), 1, collectors=(use(options, ["seed"]),))
    assert (bug in [each.id for each in matching_bugs(*cells(made))]) == is_matched


def test_a_program_without_a_collector_gets_no_tick_for_its_data():
    assert "not checked" in text(pool(simulated(), 3))
    assert "not checked" not in text(pool(simulated(), 3, collectors=(use(),)))


def test_one_checked_collector_does_not_answer_for_one_that_is_not():
    uses = (use(), use({"postproc": True}, line=9, batches_checked=0))
    assert "not checked" in text(pool(simulated(), 3, collectors=uses))
    (note,) = classify(passed(collectors=[*uses])).notes
    assert note.startswith("the collector at train.py:9 is not checked, since its `postproc`")


def test_a_program_that_ended_well_on_wrong_data_answers_for_the_other_columns():
    wrong = trial("wrong-data", signature="flags disagree <- train.main", collectors=(use(),))
    assert "✓ ✓ ✓ ✗ 1/1" in text(Pool(simulated(), [wrong], now()))


def runs(release, *each):
    """A trial for each seed, checksum of the actions, host memory and speed."""
    trials = [
        trial(
            seed=seed,
            collectors=(
                use(digests={"action": action, "noise": f"{number}"}, frames_a_second=speed),
            ),
            peak_memory={"host": memory * MIB},
            warnings=(f"FutureWarning: of {release}",),
        )
        for number, (seed, action, memory, speed) in enumerate(each)
    ]
    return Pool(simulated(torchrl=release), trials, now())


def test_an_upgrade_changes_only_what_differs_beyond_the_spread():
    old = runs("0.10.1", (1, "a", 400, 100), (1, "a", 404, 140))
    new = runs("0.15.0", (1, "b", 500, 150), (1, "b", 502, 160), (1, "b", 501, 155))
    said = text(old, new).partition("What an upgrade changes")[2]
    assert "differs in action -" in said and "noise" not in said
    assert "peak host memory: 402 to 501 MiB" in said and "frames a second" not in said
    assert "new warning: FutureWarning: of 0.15.0" in said and "Clean" in said


def test_data_is_not_compared_without_two_runs_of_one_seed():
    old = runs("0.10.1", (1, "a", 400, 100), (2, "c", 400, 101))
    said = text(old, runs("0.15.0", (1, "b", 400, 200), (2, "d", 400, 201)))
    assert "data: not compared" in said and "is the CPU's speed" in said


def test_each_stack_gets_the_same_seeds_and_one_is_repeated_where_data_differs(cli, fake):
    Path("matrix.yaml").write_text("axes: {torch: [2.3.1, 2.4.1]}")
    run = fake.run

    def with_a_collector(handle, request):
        digests = {"action": f"{handle} {request.seed}"}
        return replace(run(handle, request), collectors=[use(digests=digests)])

    fake.run = with_a_collector
    assert "differs in action" in cli("run", "job.py").out
    seeds = [request.seed for request in fake.requests]
    assert seeds[:3] == seeds[3:6] and len({*seeds}) == 3 and seeds[6:] == [seeds[0]] * 2


def test_the_check_can_be_turned_off_and_leaves_suites_and_built_ins_alone(cli, fake):
    entries = "{on: {script: job.py}, off: {script: job.py, check: false}, worker-death: {}}"
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nscenarios: {entries}")
    cli("run", "--trials=1")
    cli("run", "--trials=1", "--no-check", "--scenario=on")
    assert ["RLMATRIX_CHECK" in request.env for request in fake.requests] == [True, *[False] * 3]
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1}\nscenarios: {stress: {check: false}}")
    assert "`check` is for" in cli("plan", status=2).err


def test_a_users_env_takes_the_place_of_ours_and_is_looked_at_first(cli, fake):
    entry = '{mine: {use: stress, with: {env: "myrl.envs:make"}}}'
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nscenarios: {entry}")
    cli("run", "--trials=9")
    assert fake.collectors.runs[0].subject == "fitness"
    assert all(case.has_users_env for case in fake.collectors.runs)
    fake.collectors.bugs.append(("env_ignores_its_seed", "users_env, subject=fitness"))
    cli("run", "--trials=9", "--out=unfit")
    (cell,) = json.loads(cli("report", "unfit", "--format=json").out)["cells"]
    assert cell["outcomes"] == {"wrong-data": 1, "not-run": 8} and "not fit" in cell["reasons"][0]
    Path("matrix.yaml").write_text(Path("matrix.yaml").read_text().replace(":make", ".make"))
    assert "MODULE:FUNCTION" in cli("plan", status=2).err


def passed(*others, **more):
    main = Process(pid=1, role="main", ended=Moment(at=1), exit_code=0)
    return Evidence(processes=[main, *others], **more)


def test_a_breach_is_wrong_data_with_the_line_that_made_the_collector():
    verdict = classify(passed(collectors=[use(breaches={"flags_disagree": "frame 7 of batch 0"})]))
    assert (verdict.outcome, verdict.signature) == ("wrong-data", "flags disagree <- train.main")
    assert verdict.lines == ("the collector was made at train.py:7", "frame 7 of batch 0")


def test_a_context_is_a_leak_where_none_is_needed_and_a_note_for_a_cpu_collector():
    stack = 'File "/site-packages/torchrl/a.py", line 1, in rollout\n  torch.cuda.synchronize()'
    holder = Process(pid=2, took_context=True, context_stack=stack)
    leak = classify(passed(holder, facts={"needs_no_context": True}))
    assert (leak.outcome, leak.signature) == ("leak", "stray context <- torchrl.rollout")
    assert "took 1 CUDA context" in classify(passed(holder, collectors=[use()])).notes[0]
    assert not classify(passed(holder, collectors=[use({"device": "cuda:0"})])).notes


def test_a_warning_that_only_a_worker_gave_is_a_note():
    warnings = [
        Warned(pid=pid, text=f"FutureWarning: {what}")
        for pid, what in ((1, "a"), (2, "a"), (2, "b"))
    ]
    assert classify(passed(warnings=warnings)).notes == ("a worker warned, FutureWarning: b",)


@pytest.mark.parametrize(
    ("megabytes", "grows"),
    [
        ([300 + 20 * step for step in range(40)], True),
        ([300, 600, 900, 920, *[940] * 36], False),
        ([300 + 200 * (step % 5) for step in range(40)], False),
    ],
)
def test_gpu_memory_that_grows_steadily_is_a_note(megabytes, grows):
    samples = [[second, 0, 0, size * MIB] for second, size in enumerate(megabytes)]
    assert bool(classify(passed(memory_over_time=samples)).notes) == grows


@pytest.mark.parametrize(("first_batch_at", "grows"), [(5, True), (90, False)])
def test_host_memory_that_a_slow_start_takes_is_no_growth(first_batch_at, grows):
    samples = [[second, 10 * second * MIB, 0, 0] for second in range(100)]
    evidence = passed(memory_over_time=samples, first_batch_at=first_batch_at)
    assert bool(classify(evidence).notes) == grows
