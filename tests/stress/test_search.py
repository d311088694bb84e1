"""Telling failures apart, shrinking them, and going on past them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlmatrix_harness.stress import emit, shrink
from rlmatrix_harness.stress.case import from_words, valid
from rlmatrix_harness.stress.draw import draw
from rlmatrix_harness.stress.failures import are_worded_alike, failures_in, shown_by_script
from rlmatrix_harness.stress.knowledge import Knowledge
from rlmatrix_harness.stress.probe import Variant
from rlmatrix_harness.stress.search import Search
from support.model_collector import ModelRunner, evidence_with, has, traceback_of

STRUCK = traceback_of("strike", "FaultStruck")


@pytest.fixture
def examine(tmp_path):
    def findings_of(words, runner):
        found = Search(Knowledge(tmp_path), runner).examine(from_words(words))["found"]
        return [(finding["symptom"], finding["case"]) for finding in found]

    return findings_of


def symptoms_with(*errors, violations=None):
    evidence = {**evidence_with([]), "errors": [*errors], "facts": {"violations": violations}}
    return [failure.symptom for failure in failures_in(evidence)]


def test_a_staged_fault_excuses_only_what_follows_it():
    raised = traceback_of("rollout", "KeyError: 'a'")
    assert symptoms_with(STRUCK, raised) == []
    assert symptoms_with(raised, STRUCK) == symptoms_with(raised) == ["KeyError in rollout"]


def test_a_fault_that_never_struck_need_not_be_reported():
    violations = {"unreported_fault": "none"}
    assert symptoms_with(violations={**violations}) == []
    assert symptoms_with(STRUCK, violations=violations) == ["unreported_fault"]


def test_a_handler_that_breaks_on_the_staged_fault_is_a_failure():
    broken = traceback_of("shutdown", "RuntimeError: cannot join current thread")
    broken["text"] = f"StagedFault\n\nDuring handling of the above exception:\n\n{broken['text']}"
    assert symptoms_with(STRUCK, broken) == ["RuntimeError in shutdown"]


def test_a_workers_exception_comes_before_its_parents_loss():
    lost, cause = traceback_of("recv", "EOFError"), traceback_of("rollout", "KeyError: 'a'")
    assert symptoms_with(lost, cause) == ["KeyError in rollout"]


def test_printed_text_is_no_broken_check():
    assert failures_in({**evidence_with([]), "output": "episode_reward: 3.5\nwrong_reset: a"}) == []


def test_a_script_that_exits_with_0_confirms_nothing():
    evidence = evidence_with(["KeyError in rollout"])
    assert shown_by_script(evidence, "KeyError in rollout")
    evidence["processes"][0]["exit_code"] = 0
    assert not shown_by_script(evidence, "KeyError in rollout")


@pytest.mark.parametrize(
    ("first", "other"),
    [("hang in iterator", "hang in shutdown"), ("KeyError in rollout", "KeyError in reset")],
)
def test_shrinking_does_not_slide_to_another_failure_of_its_kind(examine, first, other):
    runner = ModelRunner([(first, "transform, postproc"), (other, "transform")])
    found = examine("transform, postproc, split_trajs", runner)
    assert found == [(first, "transform, postproc"), (other, "transform")]


@pytest.mark.parametrize(
    ("first", "hidden"),
    [
        ("postproc=function", "postproc"),
        ("collector=async", "collector=sync"),
        ("own_device=cuda:1", "own_device=cuda:0"),
    ],
)
def test_it_goes_on_past_a_failure_with_a_simpler_value_of_its_setting(examine, first, hidden):
    runner = ModelRunner([("KeyError in a", first), ("wrong_reset", hidden)])
    assert examine(first, runner) == [("KeyError in a", first), ("wrong_reset", hidden)]


def test_it_goes_on_with_no_value_that_the_host_lacks(examine):
    each = "collector=sync, policy_device=each"
    runner = ModelRunner([("KeyError in a", each), ("RuntimeError in to", "policy_device=cuda:1")])
    runner.lacks = ("cuda:1",)
    assert examine(each, runner) == [("KeyError in a", each)]


def test_a_value_is_never_replaced_with_a_less_simple_one():
    known = from_words("collector=sync, policy_device=each")
    case = from_words("collector=sync, policy_device=cpu")
    assert str(shrink.avoiding(case, known)) == "collector=sync"


def test_a_recorded_case_does_not_stand_for_a_failure_that_needs_less(tmp_path):
    recorded = "collector=sync, split_trajs"
    runner = ModelRunner([("RuntimeError in a", "split_trajs")])
    search = Search(Knowledge(tmp_path), runner, variants=[Variant("RuntimeError", recorded)])
    (finding,) = search.examine(from_words(recorded))["found"]
    assert finding["case"] == "split_trajs"


def test_a_recorded_case_is_not_confirmed_unless_a_script_shows_it(tmp_path):
    runner = ModelRunner([("RuntimeError in a", "split_trajs")])
    runner.run_script = lambda *_, **__: evidence_with([], is_script=True)
    knowledge = Knowledge(tmp_path)
    search = Search(knowledge, runner, variants=[Variant("RuntimeError", "split_trajs")])
    search.examine(from_words("split_trajs"))
    assert [proof["is_confirmed"] for proof in knowledge.proofs()] == [False]


def test_a_stock_script_that_fails_and_then_never_ends_is_not_taken(tmp_path):
    runner = ModelRunner([("RuntimeError in a", "split_trajs")])
    usual = runner.run_script

    def run_script(case, script, *, is_fresh):
        evidence = usual(case, script, is_fresh=is_fresh)
        if "stock" in script:
            evidence["stopped"] = {"stalled": True, "phase": "interpreter exit"}
        return evidence

    runner.run_script = run_script
    knowledge = Knowledge(tmp_path)
    Search(knowledge, runner).examine(from_words("split_trajs"))
    assert [(proof["style"], proof["is_confirmed"]) for proof in knowledge.proofs()] == [
        ("lean", True)
    ]


def test_no_further_pass_is_spent_on_a_failure_that_is_known_to_come(examine):
    settings = ["transform", "postproc", "split_trajs", "compact_obs"]
    bugs = [(f"KeyError in {name}", name) for name in settings] + [("wrong_reset", "long_episodes")]
    for name in settings:
        examine(name, ModelRunner(bugs))
    found = examine(", ".join(["long_episodes", *settings]), ModelRunner(bugs))
    assert found == [("KeyError in transform", "transform"), ("wrong_reset", "long_episodes")]


def test_two_crashes_differ_by_their_native_frame():
    def symptom(symbol):
        evidence = evidence_with(["SIGSEGV"])
        evidence["processes"][0]["fault"] = {"frames": [{"library": "a.so", "symbol": symbol}]}
        return failures_in(evidence)[0].symptom

    assert (symptom("free"), symptom(None)) == ("SIGSEGV in free", "SIGSEGV in a.so")


def test_calls_are_dropped_and_simplified(examine):
    runner = ModelRunner([("wrong_reset", lambda case: {"seed", "reset"} & {*case.calls})])
    assert examine("transform, calls=next+update+seed+next", runner) == [
        ("wrong_reset", "calls=reset")
    ]


def test_an_exception_from_a_known_place_is_not_shrunk_again(examine):
    runner = ModelRunner(
        [("KeyError in a", lambda case: {"transform", "postproc"} & {*case.options})]
    )
    assert examine("transform", runner) == examine("postproc", runner)
    assert len(runner.scripts) == 1


@pytest.mark.parametrize(
    ("message", "smallest_case"),
    [
        ("Expected msg='restart', got msg='get_distant_attr'", "postproc"),
        ("Unexpected message after time out: msg=seed", "transform"),
    ],
)
def test_an_exception_from_a_known_place_is_new_if_it_says_something_else(
    examine, message, smallest_case
):
    known = "RuntimeError in a: Unexpected message after time out: msg=reset"
    runner = ModelRunner([(known, "transform"), (f"RuntimeError in a: {message}", "postproc")])
    examine("transform", runner)
    assert examine("postproc, split_trajs", runner) == [("RuntimeError in a", smallest_case)]


def test_a_known_exception_that_does_not_come_again_takes_no_other_for_its_own(examine):
    examine("transform", ModelRunner([("KeyError in a: first", "transform")]))
    runner = ModelRunner([("KeyError in a: second", "postproc")])
    assert examine("postproc", runner) == [("KeyError in a", "postproc")]


def test_an_attribute_tells_messages_apart_and_a_class_or_a_number_does_not():
    assert are_worded_alike(
        "AttributeError: 'EchoEnv' object has no attribute 'transform'",
        "AttributeError: 'PendulumEnv' object has no attribute 'transform'",
    )
    assert not are_worded_alike(
        "AttributeError: 'NoneType' object has no attribute 'device'",
        "AttributeError: 'NoneType' object has no attribute 'keys'",
    )
    assert are_worded_alike("ValueError: worker 0 is dead", "ValueError: worker 12 is dead")


def test_a_wait_that_ends_is_no_hang(examine):
    runner = ModelRunner([("hang in shutdown", "plain")], in_fresh_processes=[])
    assert examine("transform", runner) == []


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.data())
def test_the_smallest_case_still_fails_and_has_nothing_to_spare(number, data):
    case = draw(number)
    names = [name for name in case.options if name != "subject"]
    cause = case.without(*data.draw(st.lists(st.sampled_from(names)) if names else st.just([])))
    cause = valid(cause.options, cause.calls[:1])

    def fails(other):
        return has(other, str(cause)) and {*cause.calls} <= {*other.calls}

    if fails(case):
        smallest = shrink.smallest(case, fails)
        assert smallest.options == cause.options and len(smallest.calls) <= 2 and fails(smallest)
        assert shrink.triggers_in(case, smallest) is not None and emit.digest(smallest)


def test_the_data_is_checked_where_the_fault_never_strikes():
    assert "wrong_traj_ids" in emit.checks_for(from_words("fault=raise, fault_step=seed"))
    violations = {"unreported_fault": "none", "wrong_traj_ids": "it is so"}
    assert symptoms_with(violations=violations) == ["wrong_traj_ids"]
    assert symptoms_with(STRUCK, violations=violations) == ["unreported_fault"]
