import json
import random
from dataclasses import replace

import pytest

from rlmatrix.investigate.bisect import releases
from rlmatrix.investigate.bisect.following import Followed
from rlmatrix.investigate.bisect.search import Tally, search
from rlmatrix.matrix.model import Matrix
from rlmatrix.plan.selection import parse_only
from support import made_up

CONFIDENCE = 0.99


def searched(count, fails, broken=(), max_trials=2000):
    """`fails` says whether one trial of a release does. Returns the answer and the trials spent."""
    tallies = [Tally()] * count

    def run_trial(index):
        key = "inconclusive" if index in broken else "failures" if fails(index) else "passes"
        tallies[index] = replace(tallies[index], **{key: getattr(tallies[index], key) + 1})

    answer = search(lambda: tallies, run_trial, CONFIDENCE, max_trials)
    return answer, sum(each.trials + each.inconclusive for each in tallies)


@pytest.mark.parametrize("count", range(2, 14))
def test_a_certain_failure_is_found_wherever_it_starts(count):
    for culprit in range(1, count):
        answer, _ = searched(count, culprit.__le__)
        assert (answer.kind, answer.last_good, answer.first_bad) == ("found", culprit - 1, culprit)


@pytest.mark.parametrize("count", [8, pytest.param(20, marks=pytest.mark.extended)])
def test_a_failure_one_time_in_five_is_found_in_fewer_trials_than_trying_all(count):
    chance, runs, right, spent, every_release = random.Random(count), 200, 0, 0, 0
    to_clear = 21  # passes in a row that have a chance under 1% at that rate
    for _ in range(runs):
        culprit = chance.randrange(1, count)
        answer, trials = searched(
            count, lambda at, first=culprit: at >= first and chance.random() < 0.2
        )
        right += (answer.kind, answer.first_bad) == ("found", culprit)
        spent += trials
        every_release += to_clear * culprit + 5 * (count - culprit)  # a bad one, until it fails
    print(
        f"{count} releases: {right} right, {spent / runs:.0f} against {every_release / runs:.0f} trials"
    )
    assert right >= 0.95 * runs and spent < every_release


def test_both_ends_are_checked():
    assert searched(5, lambda _: True)[0].kind == "good end fails"
    assert searched(5, lambda _: False)[0].kind == "bad end passes"
    assert searched(5, lambda at: at > 1, broken={4})[0].kind == "end cannot run"
    assert searched(5, lambda at: at > 1, broken={0})[0].kind == "end cannot run"


def test_a_release_that_tells_nothing_widens_the_answer():
    answer, _ = searched(8, lambda at: at >= 4, broken={3, 4})
    assert (answer.kind, answer.last_good, answer.first_bad) == ("found", 2, 5)


def test_too_few_trials_settle_nothing():
    answer, spent = searched(20, lambda at: at >= 7, max_trials=5)
    assert (answer.kind, spent) == ("unsure", 5)


def followed_through(count, signature_at, wanted=""):
    """`signature_at` gives one trial's signature on a release, or None for a pass."""
    trials = [[] for _ in range(count)]

    def tallies():
        followed = Followed.among(trials, wanted)
        return [*map(followed.tally, trials)]

    def run_trial(index):
        signature = signature_at(index)
        trials[index].append(made_up.trial("error" if signature else "pass", signature=signature))

    return search(tallies, run_trial, CONFIDENCE, 2000), Followed.among(trials, wanted)


@pytest.mark.parametrize(
    ("before", "wanted", "is_followed"),
    [("E: x <- a.old", "", True), ("E: x <- a.old", "a.new", False), ("E: y <- a.new", "", False)],
)
def test_a_change_of_signature_gives_no_wrong_release(before, wanted, is_followed):
    chance, right = random.Random(0), 0
    for _ in range(20):
        culprit, change = sorted(chance.sample(range(1, 8), 2))

        def signature_at(index, culprit=culprit, change=change):
            fails = index >= culprit and chance.random() < 0.4
            return ("E: x <- a.new" if index >= change else before) if fails else None

        answer, followed = followed_through(8, signature_at, wanted)
        assert answer.kind == "found" and answer.last_good < culprit <= answer.first_bad
        right += (answer.first_bad, followed.renamed) == (culprit, [before])
    assert right == 20 * is_followed


def test_a_failure_that_both_ends_have_is_another():
    chance = random.Random(0)

    def signature_at(index):
        return chance.choice(
            [None, None, None, "E: y <- a.g", "E: x <- a.f" if index >= 3 else None]
        )

    answer, followed = followed_through(8, signature_at, "E: x")
    assert (answer.last_good, answer.first_bad, followed.renamed) == (2, 3, [])


def test_a_release_that_ends_well_with_a_stray_context_lacks_the_failure():
    leaks = [made_up.trial("leak", signature="stray context <- torchrl.rollout")]
    full = [made_up.trial("gpu-oom", signature="CUDA out of memory <- torch.synchronize")]
    followed = Followed.among([leaks, full], "")
    assert [followed.tally(leaks), followed.tally(full)] == [Tally(passes=1), Tally(failures=1)]


def test_torch_is_held_until_a_release_needs_a_newer_one():
    held = releases.held_stack("torchrl", ("0.4.0", "0.7.2"), parse_only(["torch=2.4.1"]), None)
    torch = {
        each: releases.stacks_for("torchrl", each, held)[0].torch
        for each in ("0.4.0", "0.5.0", "0.7.2")
    }
    assert torch == {"0.4.0": "2.4.1", "0.5.0": "2.4.1", "0.7.2": "2.6.0"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--good 0.7.2 --bad 0.7.0", "give one workload"),
        ("--good 0.7.2 --bad v0.7.2 --scenario worker-death", "the same release"),
        ("--good 0.7.2 --bad 0.7.0 --scenario worker-deaht", "did you mean 'worker-death'"),
        (
            "--good 0.7.2 --bad 0.7.0 --scenario worker-death --only torchrl=0.7",
            "the axis to search",
        ),
        (
            "--good 0.7.2 --bad 0.7.0 --scenario worker-death --only torch=2.6,2.7",
            "one released version",
        ),
        ("--good 1 --bad 2 --axis python --scenario worker-death", "cannot be named as a package"),
        ("--good 1.26 --bad <2 --axis numpy --scenario worker-death", "each take a release"),
        (
            "--good 0.7.2 --bad 0.7.0 --scenario worker-death --only torhc=2.6",
            "did you mean 'torch'",
        ),
    ],
)
def test_bad_input(cli, arguments, words):
    assert words in cli("bisect", *arguments.split(), status=2).err


def bisect(project, script, *arguments, status=0):
    project.write(
        "job.py", f"import torch, torchrl\npatch = int(torchrl.__version__[-1])\n{script}"
    )
    common = ("job.py", "--engine=venv", "--gpu=simulated", "--json")
    done = project.run("bisect", *common, *arguments, status=status)
    return json.loads(done.stdout), done.stderr


@pytest.mark.stack
def test_one_signature_is_followed_through_published_releases_and_trials_are_reused(project):
    script = "if patch == 3: raise KeyError('another')\nif patch >= 5: raise ValueError('ours')"
    ends = ("--good=9.1.0", "--bad=9.1.7")
    assert bisect(project, script, *ends, "--max-trials=4", status=3)[0]["result"] == "unsure"
    found, _ = bisect(project, script, *ends)
    assert (found["result"], found["good"], found["bad"]) == ("introduced", "9.1.4", "9.1.5")
    assert found["signature"].startswith("ValueError: ours") and found["confidence"] >= CONFIDENCE
    assert (found["moved"], len(found["tried"])) == ({}, 8)
    assert "--repo https://github.com/pytorch/rl --good v9.1.4 --bad v9.1.5" in found["next"]

    again, progress = bisect(project, script, *ends)
    assert again == found and "running" not in progress


@pytest.mark.stack
def test_a_failure_is_followed_into_a_renamed_function(project):
    script = "def old(): raise KeyError\ndef new(): raise KeyError\n(new if patch > 4 else old if patch > 1 else int)()"
    found, _ = bisect(project, script, "--good=9.1.0", "--bad=9.1.7")
    assert (found["releases"], found["renamed"]) == (["9.1.2"], ["KeyError <- job.old"])


@pytest.mark.stack
def test_a_fix_is_found_and_what_had_to_move_is_said(project):
    script = "assert torchrl.__version__ == '9.2.0'"
    found, _ = bisect(project, script, "--good=9.2.0", "--bad=9.1.6")
    assert (found["result"], found["releases"], found["bad"]) == ("fixed", ["9.2.0"], "9.1.7")
    assert found["moved"] == {"torch": ["9.2.0", "9.1.0"], "tensordict": ["9.2.0", "9.1.1"]}


@pytest.mark.stack
def test_old_trials_of_a_fallback_stack_do_not_stand_for_one_that_can_be_built(project):
    # Held at 9.1.0, tensordict moves only for a torchrl that cannot be built with it.
    ends = ("", "--good=9.1.0", "--bad=9.1.1", "--max-trials=2")
    bisect(project, *ends, status=3)
    bisect(project, *ends, "--only=tensordict=9.1.0", status=3)
    tried = project.by("torchrl", "tensordict")
    assert ("9.1.1", "9.1.0") in tried


@pytest.mark.stack
def test_a_stack_that_cannot_be_built_is_not_bad(project):
    arguments = ("--axis=torch", "--good=9.1.0", "--bad=9.0.0")
    found, complaint = bisect(project, "", *arguments, status=3)
    assert found["result"] == "end cannot run" and "has cuda cu118" in complaint


def test_what_is_held_along_another_package():
    only = parse_only(["cuda=cpu", "gym=0.26"], ["gym"])
    matrix = Matrix.model_validate(
        {"axes": {"torch": ["2.7.1", "2.3.1"], "packages": {"scipy": ["1.9", "1.10"]}}}
    )
    held = releases.held_stack("numpy", ("1.26.4", "2.0"), only, matrix)
    assert [str(releases.stacks_for("numpy", each, held)[0]) for each in ("1.26.4", "2.0")] == [
        "torch 2.7.1+cpu torchrl 0.9.2 py3.11 gym 0.26 numpy 1.26.4 scipy 1.10",
        "torch 2.7.1+cpu torchrl 0.9.2 py3.11 gym 0.26 numpy ==2.0 scipy 1.10",
    ]


@pytest.mark.stack
def test_any_package_can_be_the_axis(project):
    script = "import numpy\nassert numpy.__version__ < '2'"
    found, _ = bisect(project, script, "--axis=numpy", "--good=1.26", "--bad=2.2.6")
    assert (found["result"], found["releases"], found["moved"]) == ("introduced", ["2.0.0"], {})
    assert [each["version"] for each in found["tried"]] == ["1.26.4", "2.0.0", "2.1.0", "2.2.6"]
    assert found["tried"][0]["stack"]["packages"] == {"numpy": "1.26.4"}
