"""`stress` through the commands, on the fake host and a TorchRL that is a list of bugs."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from rlmatrix.hosts.gpus import probing
from rlmatrix.investigate.bisect import releases
from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.model.errors import BadInput
from rlmatrix.model.stack import Stack
from rlmatrix.plan import bugs
from rlmatrix.results import folders
from rlmatrix.run import cards
from rlmatrix.system import harness, paths
from rlmatrix_harness.stress.case import from_words
from rlmatrix_harness.stress.knowledge import Knowledge
from rlmatrix_harness.stress.probe import Probe
from rlmatrix_harness.stress.search import Search
from support.model_collector import ModelRunner

IDS = ("wrong_traj_ids", "reset_at_each_iter")
LEAK = ("growth_with_batches", "calls=soak")
HANG = ("hang", "collector=sync, workers=3")
CRASH = ("SIGSEGV", "collector=async, postproc")
OF_IDS = "wrong traj ids <- reset_at_each_iter"


@pytest.fixture
def stress(cli, fake):
    def run(*bugs, more=(), out="results/local", status=0, **options):
        fake.collectors = ModelRunner([*bugs], **options)
        fake.said = cli("run", "--scenario=stress", f"--out={out}", *more, status=status)
        (cell,) = json.loads(cli("report", out, "--format=json").out)["cells"]
        return cell

    return run


def jobs(fake):
    return [json.loads(each.arguments[-1]) for each in fake.requests]


def test_it_is_in_the_default_set_with_a_hundred_cases_and_the_soak_is_not(cli, fake):
    cli("run")
    cells = json.loads(cli("report", "--format=json").out)["cells"]
    trials = {each["scenario"]: each["trials"] for each in cells}
    assert (trials["stress"], trials["worker-death"]) == (
        100,
        3,
    ) and "native-ppo-soak" not in trials
    assert "no finding in 100 cases" in cli("report", "--all").out


def test_findings_have_an_outcome_a_smallest_case_and_a_script(cli, fake, stress):
    cell = stress(IDS, LEAK, HANG, CRASH)
    found = {each["signature"]: (each["outcome"], each["case"]) for each in cell["failures"]}
    assert found == {
        OF_IDS: ("wrong-data", {"reset_at_each_iter": True}),
        "growth with batches <- calls=soak": ("leak", {"calls": "soak"}),
        "hang <- collector=sync, workers=3": (
            "hang",
            {"collector": "sync", "workers": 3},
        ),
        "SIGSEGV <- collector=async, postproc": (
            "segfault",
            {"collector": "async", "postproc": True},
        ),
    }
    assert all("SystemExit" in each["script"] and not each["bounds"] for each in cell["failures"])
    assert (cell["cases"], cell["bounds"], len(fake.collectors.scripts)) == (100, None, 4)
    assert fake.said.out.startswith("4 findings") and "stress: 100 cases" in fake.said.out
    assert "✗ 1 new" in fake.said.out  # in the column of segfaults
    assert "%" not in cli("report", "--all").out
    assert cli("report", "--format=html").out.count("Standalone script") == 4
    assert OF_IDS.replace("<", "&lt;") in cli("report", "--format=junit").out


def test_a_findings_script_is_of_the_newest_torchrl_whatever_its_torch(cli, fake):
    Path("matrix.yaml").write_text(
        "include:\n- {torch: 2.7.1, torchrl: 0.13.3}\n- {torch: 2.8.0, torchrl: 0.10.0}"
    )
    fake.collectors = ModelRunner([IDS])
    cli("run", "--scenario=stress", "--trials=20")
    page = cli("report", "--format=markdown").out
    assert "(2 cells, simulated)" in page and "Its script, for torchrl 0.13.3:" in page


def test_resuming_runs_the_missing_cases_and_confirms_nothing_again(fake, stress):
    stress(IDS, more=["--trials=30"])
    cell = stress(IDS, more=["--trials=45", "--resume"])
    assert [job["numbers"] for job in jobs(fake)] == [[*range(30)], [*range(30, 45)]]
    assert (cell["cases"], fake.collectors.scripts) == (45, []) and cell["failures"][0]["script"]


def test_a_budget_keeps_the_cases_that_ended_and_resuming_fills_the_gaps(fake, stress):
    fake.most_cases = 7
    cell = stress(more=["--budget=2s"])
    assert cell["cases"] == 14 and "the budget is spent" in fake.said.err
    fake.most_cases = None
    assert stress(more=["--resume"])["trials"] == 100
    assert jobs(fake)[2]["numbers"][:5] == [7, 8, 9, 17, 18]


def test_lanes_follow_the_cores_that_a_build_leaves(fake, stress):
    fake.cores = 16
    stress(more=["--trials=400"])
    assert [(job["lanes"], len(job["numbers"])) for job in jobs(fake)] == [(36, 288), (36, 112)]


def test_several_cards_each_get_cases_and_file_a_bug_once(fake, stress):
    def is_late_and_wide(case):  # shrinking ends at either option, whichever the case has
        return "postproc" in case.options or "split_trajs" in case.options

    fake.driver, fake.cards, fake.cores = "550.90.07", 4, 4
    cell = stress(IDS, ("ValueError in f", is_late_and_wide), more=["--trials=200"])
    batches = [
        request for request in fake.requests if "rlmatrix_harness.stress" in request.arguments
    ]
    assert len({card for request in batches for card in request.gpus}) == 4 and cell["cases"] == 200
    assert len(cell["failures"]) == 2
    assert all(len(json.loads(request.arguments[-1])["known"]) == 2 for request in batches[1:])


def test_a_seed_is_a_cases_number(fake, stress):
    assert stress(more=["--seed=12", "--trials=3"])["cases"] == 1
    assert jobs(fake)[0]["numbers"] == [12] * 3


def test_what_fresh_processes_do_not_show_is_neither_a_finding_nor_a_pass(stress):
    cell = stress(IDS, more=["--trials=20"], in_fresh_processes=[])
    assert cell["failures"] == [] and cell["outcomes"]["not-run"] > 0
    assert cell["reasons"] == [f"seen only in forked processes: {OF_IDS}"]


@pytest.mark.parametrize(
    ("symptom", "outcome"), [("wrong_reset", "not-run"), ("SIGSEGV", "segfault")]
)
def test_what_is_seen_once_is_said_and_a_crash_counts(stress, symptom, outcome):
    chances = iter([True])
    cell = stress((symptom, lambda _: next(chances, False)), more=["--trials=5"])
    assert cell["outcomes"] == {"pass": 4, outcome: 1}
    assert "seen once" in " ".join(cell["reasons"] + cell["notes"])


def test_a_server_that_dies_passes_nothing(fake, stress):
    fake.most_cases = 0
    assert stress(status=3)["trials"] == 0


def test_what_it_found_before_it_died_fails_the_gate(fake, stress):
    fake.most_cases = 20
    assert stress(IDS, more=["--fail-on=failure"], status=1)["failures"]


def test_a_new_finding_is_a_regression_beside_a_known_one(cli, stress):
    stress(IDS, out="old")
    stress(IDS, out="same")
    stress(IDS, LEAK, out="new")
    cli("diff", "old", "same")
    cli("diff", "new", "old")
    assert "growth with batches" in cli("diff", "old", "new", status=1).out


def test_a_finding_in_cases_that_the_baseline_never_ran_cannot_be_judged(cli, stress):
    stress(HANG, more=["--trials=1"], out="old")
    assert stress(HANG, out="new")["failures"]
    assert "give the baseline more trials" in cli("diff", "old", "new", status=3).out


def test_repro_takes_a_finding(cli, fake, stress):
    stress(IDS, LEAK)
    lines = cli("report", "--all").out.splitlines()
    printed = next(line for line in lines if "repro" in line and OF_IDS in line)
    assert "Reproduced: 1 of 1" in cli(*shlex.split(printed)[1:]).out
    assert (jobs(fake)[-1]["case"], jobs(fake)[-1]["fresh"]) == ("reset_at_each_iter", True)
    assert (
        "growth_with_batches"
        in cli("repro", "--signature=growth", "--script", "--results=results/local").out
    )
    cli("repro", "--signature=traj", "--export=upstream")
    assert "wrong_traj_ids" in Path("upstream/trial/work/finding.py").read_text()
    assert OF_IDS in cli("repro", "--signature=<-", status=2).err
    fake.collectors = ModelRunner([LEAK])
    assert "Not reproduced" in cli("repro", "--signature=traj").out


@pytest.mark.parametrize("signature", ["traj ids", OF_IDS])
def test_bisect_follows_one_finding_by_its_smallest_case(cli, fake, monkeypatch, signature):
    versions = {"0.4.0": "2.3.1", "0.5.0": "2.4.1", "0.6.0": "2.5.1", "0.7.2": "2.6.0"}  # locked
    monkeypatch.setattr(releases, "between", lambda *_: [*versions])
    monkeypatch.setattr(
        releases,
        "stacks_for",
        lambda _, each, held: [held.with_(torchrl=each, torch=versions[each], cuda="pypi")],
    )
    other = ("wrong_reset", IDS[1])  # on every release, and in the same case

    def choose(stack):
        fake.collectors = ModelRunner([other, *[IDS] * (stack.torchrl >= "0.6")])

    fake.before_cases = choose
    ends = ("--good=0.4.0", "--bad=0.7.2", "--scenario=stress", "--json")
    assert OF_IDS in cli("bisect", *ends, "--signature=traj ids", status=2).err  # one of several
    monkeypatch.setattr(folders, "USUAL", [folders.LOCAL])  # without the published findings
    found = json.loads(cli("bisect", *ends, f"--signature={signature}").out)
    assert (found["result"], found["releases"], found["signature"]) == (
        "introduced",
        ["0.6.0"],
        OF_IDS,
    )
    assert jobs(fake)[-1]["case"] == "reset_at_each_iter"
    table = cli("bisect", *ends[:-1], f"--signature={OF_IDS}").out
    rows = re.findall(r"(?m)^2\S+ +\S+ +(\S+) .* (fails|passes) (\d+)/\3$", table)
    assert {("0.5.0", "passes"), ("0.6.0", "fails")} <= {row[:2] for row in rows}
    assert "--signature" in cli("bisect", *ends, status=2).err


def test_a_mistyped_case_is_named_with_its_line(cli, fake):
    Path("matrix.yaml").write_text(
        "axes: {torch: 2.3.1}\nscenarios:\n  stress: {with: {case: rest}}"
    )
    assert "rest is not a setting of a case" in cli("plan", status=2).err


def test_a_profiles_budget_ends_a_soak_whose_trials_get_their_duration(cli, fake):
    profile = "{scenarios: [native-ppo-soak], trials: 1000, budget: 5s}"
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nprofiles: {{soak: {profile}}}")
    cli("run", "--profile=soak")
    assert [each.timeout for each in fake.requests] == [600 + 120] * 5
    cli("run", "--profile=soak", "--budget=2s")
    assert len(fake.requests) == 7


def bug_of(symptom, words, fails="5/5", name="ids-reused"):
    return Bug(
        name, "A title", "wrong-data", (KnownCase(words, symptom, fails),), "A cause", "None"
    )


def answers(cli):
    described = json.loads(cli("report", "--format=json").out)["bugs"]
    return {
        bug["id"]: [key for key in bug if key.endswith("_on") and bug[key]] for bug in described
    }


def test_known_bugs_run_first_and_are_never_shrunk_or_confirmed_again(
    cli, fake, stress, known_bugs
):
    known_bugs += [bug_of(*IDS), bug_of("wrong_reset", "split_trajs", name="absent")]
    cell = stress(IDS)
    assert {str(case) for case in fake.collectors.runs[:3]} == {"reset_at_each_iter", "split_trajs"}
    assert len(fake.collectors.runs) == 1 + 2 + 100 and fake.collectors.scripts == []
    assert [(f["bug"], bool(f["script"])) for f in cell["failures"]] == [("ids-reused", True)]
    assert cell["cases"] == 100 and not Path("results/local/new-bugs").exists()
    assert answers(cli) == {"ids-reused": ["seen_on"], "absent": ["not_on"]}


@pytest.mark.parametrize(
    ("holds", "blind", "tried", "given"),
    [
        (("0.1.0", "99.0.0"), (), [], "stock"),
        (("0.1.0", "0.2.0"), (), ["stock", "stock"], "stock"),
        (("98.0.0", "99.0.0"), ("stock",), ["stock", "lean", "lean"], "lean"),
        (None, ("stock", "lean"), ["stock", "lean"], "full"),
    ],
)
def test_a_known_bugs_script_is_tried_on_a_release_that_its_record_does_not_vouch_for(
    fake, stress, known_bugs, holds, blind, tried, given
):
    known = KnownCase(IDS[1], IDS[0], "5/5", "stock", style_holds=holds)
    known_bugs.append(replace(bug_of(*IDS), cases=(known,)))
    (failure,) = stress(IDS, blind_styles=blind, more=["--trials=1"])["failures"]
    assert fake.collectors.tried_styles == tried and f'"{given}"' in failure["script"]


@pytest.mark.parametrize(
    ("seen_as", "since", "is_confirmed_again"),
    [
        ("GPU memory grows <- split_trajs", "0.1.0", False),
        ("GPU memory grows <- split_trajs", "99.0.0", True),  # no bug of this release
        ("wrong reset <- split_trajs", "0.1.0", True),
        ("GPU memory grows <- torchrl.rollout", "0.1.0", True),  # no case
    ],
)
def test_a_records_other_findings_are_not_shrunk_or_confirmed_again(
    fake, stress, known_bugs, seen_as, since, is_confirmed_again
):
    known_bugs.append(replace(bug_of(*IDS), since=since, also_seen_as=(seen_as,)))
    (failure,) = stress(("gpu_memory_grows", "split_trajs"))["failures"]
    assert failure["signature"] == "GPU memory grows <- split_trajs" and failure["script"]
    assert bool(fake.collectors.scripts) == is_confirmed_again
    known_case, drawn, variant_with_and_without_its_setting = 2, 100, 2
    runs_without_shrinking = known_case + drawn + variant_with_and_without_its_setting
    assert (len(fake.collectors.runs) > runs_without_shrinking) == is_confirmed_again


def test_no_record_vouches_for_a_script_on_a_patched_torchrl():
    known = KnownCase(IDS[1], IDS[0], "5/5", "stock", style_holds=("0.1.0", "99.0.0"))
    assert known.style_holds_on(Stack({"torchrl": "0.13.3"}))
    assert not known.style_holds_on(Stack({"torchrl": "0.13.3+g0123abc"}))


def test_the_script_that_is_shown_is_that_of_the_latest_run(stress, known_bugs):
    known = KnownCase(IDS[1], IDS[0], "5/5", "stock")
    known_bugs.append(replace(bug_of(*IDS), cases=(known,)))
    stress(IDS, blind_styles=("stock",), more=["--trials=1", "--publish"], out="earlier")
    stress(IDS, more=["--trials=1", "--publish"], out="later")
    (cell,) = folders.cells_in(Path("results"))
    assert '"stock"' in cell.failures[0].finding.script


def test_a_known_race_that_stays_away_at_first_is_not_shrunk_when_it_comes(
    fake, stress, known_bugs
):
    def comes_late(case):
        return "split_trajs" in case.options and len(fake.collectors.runs) > 2

    known_bugs.append(replace(bug_of("wrong_reset", "split_trajs"), since="0.1.0"))
    (failure,) = stress(("wrong_reset", comes_late))["failures"]
    assert failure["bug"] == "ids-reused" and fake.collectors.scripts == []


def test_a_records_other_finding_stands_only_for_what_its_own_case_shows(stress, known_bugs):
    seen_as = ("wrong reset <- split_trajs",)
    known_bugs.append(replace(bug_of(*IDS), since="0.1.0", also_seen_as=seen_as))
    (failure,) = stress(("wrong_reset", "collector=async, split_trajs"))["failures"]
    assert (failure["bug"], failure["case"]) == (None, {"collector": "async", "split_trajs": True})


def test_a_race_is_not_absent_after_one_lucky_pass(cli, stress, known_bugs):
    known_bugs.append(bug_of(*IDS, fails="2/5"))
    chances = iter([False] * 6 + [True])
    stress((IDS[0], lambda _: next(chances, False)), more=["--trials=1"])
    assert answers(cli) == {"ids-reused": ["seen_on"]}


@pytest.mark.parametrize(("fails", "answer"), [("3/5", "not_on"), ("2/5", "cannot_tell_on")])
def test_a_rare_race_is_never_called_absent(cli, stress, known_bugs, fails, answer):
    known_bugs.append(bug_of(*IDS, fails=fails))
    stress(more=["--trials=1"])
    assert answers(cli) == {"ids-reused": [answer]}


@pytest.mark.parametrize(("fresh", "answer"), [(True, "seen_on"), (False, "not_on")])
def test_a_record_can_ask_for_fresh_processes(cli, stress, known_bugs, fresh, answer):
    symptom, words = IDS
    case = KnownCase(words, symptom, "5/5", fresh=fresh)
    known_bugs.append(Bug("ids-reused", "A title", "wrong-data", (case,), "A cause", "None"))
    stress(in_fresh_processes=[IDS], more=["--trials=1"])
    assert answers(cli) == {"ids-reused": [answer]}


def test_a_bug_behind_another_failure_cannot_be_told(cli, stress, known_bugs):
    known_bugs.append(bug_of(*IDS))
    stress(("KeyError in rollout", IDS[1]), more=["--trials=1"])
    assert answers(cli) == {"ids-reused": ["cannot_tell_on"]}


@pytest.mark.parametrize(("since", "answer"), [("0.1.0", "seen_on"), ("9.0.0", "cannot_tell_on")])
def test_a_broader_bug_does_not_put_another_in_a_release_before_its_time(
    cli, stress, known_bugs, since, answer
):
    symptom, words = IDS
    narrower = bug_of(symptom, f"{words}, split_trajs", name="narrower")
    known_bugs += [replace(bug_of(*IDS), since="0.1.0"), replace(narrower, since=since)]
    stress(IDS, more=["--trials=1"])
    assert answers(cli) == {"ids-reused": ["seen_on"], "narrower": [answer]}


def test_a_new_record_is_looked_for_by_a_run_that_resumes(cli, fake, stress, known_bugs):
    stress(more=["--trials=5"])
    known_bugs.append(bug_of(*IDS))
    assert answers(cli) == {"ids-reused": ["cannot_tell_on"]}
    stress(more=["--trials=5", "--resume"])
    assert (jobs(fake)[-1]["numbers"], answers(cli)) == ([], {"ids-reused": ["not_on"]})


def test_switching_the_known_bugs_on_keeps_the_cases_that_have_run(cli, fake, stress, known_bugs):
    known_bugs.append(bug_of(*IDS))
    matrix = Path("matrix.yaml").read_text()
    Path("matrix.yaml").write_text(matrix + "\nscenarios: {stress: {with: {known_bugs: none}}}")
    stress(more=["--trials=5"])
    assert answers(cli) == {"ids-reused": ["cannot_tell_on"]}
    Path("matrix.yaml").write_text(matrix)
    cell = stress(more=["--trials=5", "--resume"])
    assert (jobs(fake)[-1]["numbers"], cell["cases"], cell["stale_trials"]) == ([], 5, 0)
    assert answers(cli) == {"ids-reused": ["not_on"]}


def test_a_new_bug_gets_a_record_that_needs_only_its_words(stress):
    stress(IDS)
    (draft,) = Path("results/local/new-bugs").iterdir()
    with pytest.raises(BadInput, match="title"):
        bugs.read(draft)
    draft.write_text(re.sub(r"(?m)^(title|cause|way_round):$", r"\1: Words", draft.read_text()))
    assert bugs.read(draft).signatures == [OF_IDS] and bugs.read(draft).cases[0].fails == "5/5"
    assert bugs.read(draft).cases[0].style_holds == (bugs.read(draft).since,) * 2


def test_only_the_cases_whose_programs_change_go_stale(fake, stress, monkeypatch):
    stress(more=["--trials=20"])
    before = harness.program_of
    monkeypatch.setattr(
        harness, "program_of", lambda case, **_: "new" if case == 7 else before(case)
    )
    cell = stress(more=["--trials=20", "--resume"])
    assert (jobs(fake)[-1]["numbers"], cell["trials"], cell["stale_trials"]) == ([7], 20, 1)
    assert re.fullmatch(r"checks \d+, simulator \d+", cell["code"])


@pytest.mark.parametrize(
    ("symptom", "answer"), [("SIGSEGV", "cannot_tell_on"), ("wrong_reset", "not_on")]
)
def test_another_failure_in_a_known_bugs_case_is_a_finding(
    cli, stress, known_bugs, symptom, answer
):
    known_bugs.append(bug_of(*IDS))
    cell = stress((symptom, lambda case: str(case) == IDS[1]), more=["--trials=1"])
    assert cell["signatures"] == [f"{symptom.replace('_', ' ')} <- {IDS[1]}"]
    assert answers(cli) == {"ids-reused": [answer]}


@pytest.mark.parametrize(
    ("raised", "since", "answer"),
    [
        ("RuntimeError in moved: after 3 s: msg=reset", "0.1.0", "seen_on"),
        ("RuntimeError in moved: after 3 s: msg=reset", "9.0.0", "cannot_tell_on"),
        ("RuntimeError in moved: something else", "0.1.0", "cannot_tell_on"),
        ("ValueError in moved: after 3 s: msg=reset", "0.1.0", "cannot_tell_on"),
    ],
)
def test_a_bug_that_a_release_raises_elsewhere_is_not_taken_for_another(
    cli, stress, known_bugs, raised, since, answer
):
    moved = KnownCase(
        "postproc", "RuntimeError in old", "5/5", message="RuntimeError: after N s: msg=reset"
    )
    known_bugs.append(Bug("moved", "A title", "error", (moved,), "A cause", "None", since=since))
    known_bugs.append(bug_of(raised.partition(":")[0], "transform", name="other"))
    stress((raised, "postproc"), (raised, "transform"), more=["--trials=1"])
    assert answers(cli)["moved"] == [answer]


@pytest.mark.parametrize(
    ("symptom", "lowers"), [("gpu_memory_grows", False), ("SIGSEGV stack overflow in a", True)]
)
def test_a_known_case_lowers_its_stack_only_to_overflow_it(tmp_path, symptom, lowers):
    runner = ModelRunner([])
    probe = Probe("calls=age_restart", symptom, None, "lean", style_holds=True, runs=2, fresh=False)
    Search(Knowledge(tmp_path), runner).look_for(from_words(probe.case), probe)
    assert runner.lowered_a_stack is lowers


def test_a_bug_that_cannot_be_told_is_not_counted_as_absent(cli, fake, stress, known_bugs):
    known_bugs += [bug_of(*IDS), bug_of("wrong_reset", "split_trajs", name="hidden")]
    known_bugs.append(bug_of("wrong_reset", "transform", name="absent"))
    stress(IDS, ("SIGSEGV", "split_trajs"), more=["--trials=1"])
    assert "1 of 2" in fake.said.out


def test_passes_that_are_too_few_for_a_corrected_rate_tell_nothing(cli, stress, known_bugs):
    known_bugs.append(bug_of(*IDS))
    stress(more=["--trials=1"])
    known_bugs[0] = bug_of(*IDS, fails="3/5")
    assert answers(cli) == {"ids-reused": ["cannot_tell_on"]}
    stress(more=["--trials=1", "--resume"])
    assert answers(cli) == {"ids-reused": ["not_on"]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("wrong_traj_ids", "wrong_traj_id", "wrong_traj_id is no check"),
        ("collector=sync, split_trajs", "split_trajs, collector=sync", "write the case as"),
        ("outcome: ", "outcome: [", r"a\.yaml:\d+: "),
    ],
)
def test_a_mistyped_record_is_refused(tmp_path, old, new, message):
    (tmp_path / "a.yaml").write_text(
        (paths.BUGS / "split-shares-ids.yaml").read_text().replace(old, new)
    )
    with pytest.raises(BadInput, match=message):
        bugs.read(tmp_path / "a.yaml")


@pytest.fixture
def busy_cards(fake, monkeypatch):
    """The indices of the fake host's cards that other work is using."""
    busy = set()

    def held(_launcher, _handle, gpus):
        return {uuid: 2**33 for uuid in gpus if int(uuid[-1]) in busy}

    fake.driver = "550.90.07"
    monkeypatch.setattr(probing, "busy_gpus", held)
    monkeypatch.setattr(cards, "_SECONDS_BETWEEN_LOOKS", 0)  # as if looking took longer than that
    return busy


@pytest.mark.parametrize(("busy", "lent"), [({0, 1, 2, 4, 5, 6, 7}, 1), ({0, 2, 4, 6}, 2)])
def test_a_batch_gets_the_idle_cards_of_a_mostly_busy_host(fake, stress, busy_cards, busy, lent):
    fake.cards = 8
    busy_cards.update(busy)
    assert stress(more=["--trials=3"])["cases"] == 3
    used = {int(uuid[-1]) for uuid in fake.requests[-1].gpus}
    assert len(used) == lent and used.isdisjoint(busy)


def test_resuming_runs_the_cases_that_a_busy_second_card_cut_short(fake, stress, busy_cards):
    def with_a_note(evidence):
        for result in evidence.facts.get("cases", ()):
            lacks_it = result["number"] == 1 and len(evidence.host.gpus) == 1
            result["skipped"] = ["policy_device=cuda:1"] if lacks_it else []
        return evidence

    fake.cards, run = 2, fake.run
    fake.run = lambda *arguments: with_a_note(run(*arguments))
    busy_cards.add(1)
    stress(more=["--trials=3"])
    busy_cards.clear()
    cell = stress(more=["--trials=3", "--resume"])
    assert json.loads(fake.requests[-1].arguments[-1])["numbers"] == [1]
    assert cell["cases"] == 3
