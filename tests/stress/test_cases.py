"""Cases, their words, and the programs that are written for them."""

import statistics
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruff.__main__ import find_ruff_bin

from rlmatrix.plan import bugs
from rlmatrix_harness.stress import emit, failures, library
from rlmatrix_harness.stress.case import from_json, from_words, valid, write_program
from rlmatrix_harness.stress.draw import draw
from rlmatrix_harness.stress.options import OPTIONS, Option
from rlmatrix_harness.stress.program import Form
from rlmatrix_harness.stress.subjects import SUBJECTS
from rlmatrix_harness.stress.tasks import over_users_env

COLLECTORS = ("Collector", "MultiSyncCollector", "MultiAsyncCollector")
RENAMED = {name: f"torchrl.collectors.{name}" for name in COLLECTORS}
RENAMED |= {name: f"torchrl.data.{name}" for name in ("Bounded", "Composite", "Unbounded")}
RENAMED["make_users_env"] = "myrl.envs.make"
EVERY_OP = sorted({name for subject in SUBJECTS.values() for name in subject.ops})
cases = st.builds(
    valid,
    st.fixed_dictionaries({}, optional={k: st.sampled_from(v.values) for k, v in OPTIONS.items()}),
    st.lists(st.sampled_from(EVERY_OP), max_size=30),
)


@pytest.fixture(scope="module")
def drawn():
    return [draw(number) for number in range(400)]


@given(cases)
def test_a_case_comes_back_from_its_words_and_its_json(case):
    assert from_words(str(case)) == from_json(case.as_json()) == case


@given(cases)
def test_every_case_has_a_program(case):
    assert compile(emit.watched(case, RENAMED), "case.py", "exec")


def test_400_cases_have_every_call_and_every_option(drawn):
    for name, subject in SUBJECTS.items():
        made = {call for case in drawn if case.subject == name for call in case.calls}
        assert made >= {call for call, op in subject.ops.items() if not op.ages}
        assert made - {call for call, op in subject.ops.items() if not op.ages} or not subject.ops
    assert {name for case in drawn for name in case.options} == {*OPTIONS} - {"users_env"}


def test_a_fault_in_a_seed_gets_its_seed(drawn):
    waiting = [case for case in drawn if case.options.get("fault_step") == "seed"]
    assert len(waiting) > 5
    assert [str(case) for case in waiting if "seed" not in "+".join(case.calls)] == []


def test_a_case_is_the_same_in_every_process(drawn):
    program = "from rlmatrix_harness.stress.draw import draw; print(draw(7))"
    printed = subprocess.check_output([sys.executable, "-Bc", program], cwd="harness", text=True)
    assert printed.strip() == str(drawn[7])


def test_a_new_option_changes_only_the_cases_that_draw_it(drawn, monkeypatch):
    monkeypatch.setitem(OPTIONS, "new", Option((False, True), 0.1))
    monkeypatch.setitem(sys.modules[Option.__module__].PLAIN, "new", False)
    again = [draw(number) for number in range(100)]
    assert 0 < sum("new" in case.options for case in again) < 20
    assert [case.without("new") for case in again] == drawn[:100]


def test_a_new_op_changes_only_the_cases_that_draw_it(drawn, monkeypatch):
    ops = SUBJECTS["collector"].ops
    monkeypatch.setitem(ops, "new", replace(ops["describe"], weight=0.3))
    changed = [case for number in range(100) if (case := draw(number)) != drawn[number]]
    assert changed and all("new" in case.calls for case in changed)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("plain", "calls=iterate"),
        ("split_trajs=True", "split_trajs"),
        ("reset, set_seed=static", "calls=static_seed+next+next+reset+next+next"),
        ("update_weights=by_hand, shutdown_twice", "calls=train+shutdown"),
        ("collector=async, state_dict", "collector=async, calls=reload+iterate"),
        (
            "collector=sync update_weights=each_batch",
            "collector=sync, update_at_each_batch, calls=train",
        ),
    ],
)
def test_words_may_stand_for_calls(typed, meant):
    assert from_words(typed) == from_words(meant)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("rest", "rest is not a setting"),
        ("workers=3", "workers does not go with"),
        ("env=serial, env=parallel", "env is there twice"),
        ("calls=next+nxt", "nxt is not a call; choose from: next"),
        ("calls=shutdown+next", "next cannot be called there"),
        ("calls=start", "start cannot be called there"),
        ("reset, calls=next", "calls cannot be given twice, or with reset"),
    ],
)
def test_what_is_no_case_is_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        from_words(typed)


def test_scripts_are_formatted_and_define_all_that_they_use(drawn, tmp_path):
    for number, case in enumerate(
        [*drawn[:100], *(over_users_env(drawn[n], n) for n in range(20))]
    ):
        others = ("hang in a", "hang at exit", "in a thread, E in a", "SIGSEGV stack overflow in a")
        for index, symptom in enumerate([*emit.checks_for(case), *others]):
            for style in emit.styles_for(case, symptom):
                script = emit.script(case, symptom, style, RENAMED)
                assert "rlmatrix" not in script
                (tmp_path / f"case_{number}_{index}_{style}.py").write_text(script)
    for command in (["format", "--diff"], ["check", "--select=F"]):
        done = subprocess.run(
            [find_ruff_bin(), *command, "--isolated"], cwd=tmp_path, capture_output=True
        )
        assert done.returncode == 0, done.stdout[:3000].decode()


def test_a_hang_fails_its_script_even_in_a_finalizer_that_swallows_the_alarm(tmp_path):
    (tmp_path / "torchrl").mkdir()
    (tmp_path / "torchrl/envs.py").write_text("""
import os, signal
PendulumEnv = None
class AsyncEnvPool:
    def __init__(self, *arguments, **options): pass
    def reset(self): pass
    def close(self, **options): pass
    def __del__(self):
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        signal.pause()
""")
    case = from_words("subject=env, env=process_pool, calls=close")
    script = emit.script(case, "hang in shutdown", "stock", RENAMED)
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and b"in __del__" in done.stderr


def test_a_script_has_only_what_its_bug_needs():
    case = from_words("collector=async, calls=next+reset")
    script = emit.script(case, "Exception in reset", "stock", RENAMED)
    assert len(script.splitlines()) < 40 and "class " not in script and "policy" not in script


def test_most_bugs_have_a_case_whose_script_is_under_40_lines():
    def lines_of(known):
        script = emit.script(from_words(known.case), known.symptom, known.style, RENAMED)
        return len(script.splitlines())

    shortest = [min(map(lines_of, bug.cases)) for bug in bugs.known()]
    assert statistics.median(shortest) < 40


@pytest.mark.parametrize(
    ("words", "symptom"),
    [
        ("plain", "broken_transition"),  # a check with no stand-in
        ("observation=nested", "KeyError in a"),  # an env with none
        ("policy=recurrent", "KeyError in a"),  # a policy with none
        ("collector=sync, fault=kill", "hang in a"),  # the stand-in can only raise
        ("collector=sync, fault=raise", "unreported_fault"),
        ("compact_obs", "wrong_traj_ids"),  # whose stand-in reads an observation under "next"
        ("replay_buffer=extend, policy_device=cpu", "KeyError in a"),  # no room for a scalar
    ],
)
def test_what_pendulum_cannot_stand_in_for_has_no_stock_script(words, symptom):
    assert emit.styles_for(from_words(words), symptom) == ["lean", "full"]


@pytest.mark.parametrize(("batches", "status"), [("iter([])", 0), ("1 / 0", 1)])
def test_a_stock_script_ends_though_its_workers_never_would(tmp_path, batches, status):
    (tmp_path / "torchrl").mkdir()
    (tmp_path / "torchrl/envs.py").write_text("PendulumEnv = None")
    (tmp_path / "torchrl/collectors.py").write_text(f"""
import multiprocessing.util, signal  # as torch does
class MultiSyncCollector:
    def __init__(self, *arguments, **options):
        self.worker = multiprocessing.get_context("fork").Process(target=signal.pause)
        self.worker.start()
    def __iter__(self): return {batches}
    def shutdown(self): self.worker.kill()
    def __del__(self): signal.pause()
""")
    script = emit.script(from_words("collector=sync"), "ZeroDivisionError in a", "stock", RENAMED)
    # Reading its output to the end also waits for the worker, which holds the pipe.
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == status and (b"ZeroDivisionError" in done.stderr) == bool(status)


def test_long_calls_do_not_break_a_docstring_within_its_quotes():
    calls = "episodes+evaluate_weights+trigger" + "+evaluate" * 4 + "_weights+evaluate"
    for name in ("a" * length for length in range(1, 89)):
        case = from_words(f"subject=evaluator, calls={calls}")
        assert compile(emit.script(case, f"KeyError in {name}", "lean", RENAMED), "a.py", "exec")


def test_a_script_without_a_policy_passes_none_since_torchrl_0_4_has_no_default():
    script = emit.script(from_words("set_truncated"), "Exception in rollout", "lean", RENAMED)
    assert "make_env(0), None, frames_per_batch" in script


def test_every_record_has_cases_that_could_show_its_symptom():
    assert bugs.known()
    signatures = [signature for bug in bugs.known() for signature in bug.signatures]
    assert len(signatures) == len({*signatures})
    for known in (known for bug in bugs.known() for known in bug.cases):
        case = from_words(known.case)
        assert str(case) == known.case and known.style in emit.styles_for(case, known.symptom)
        if known.symptom in library.definitions():
            assert failures.is_a_check(known.symptom) and known.symptom in emit.checks_for(case)


def test_a_single_collector_need_not_count_its_updates_before_torchrl_0_13():
    def first_release(words):
        return write_program(from_words(words), Form()).since

    assert first_release("track_policy_version, calls=update") == (0, 13)
    assert first_release("track_policy_version, calls=train") == (0, 13)
    assert first_release("track_policy_version, calls=next") < (0, 13)


def test_a_reset_is_expected_before_each_of_the_many_batches_that_preemption_can_make():
    case = from_words("collector=sync, reset_at_each_iter, preemptive_threshold=0.5")
    program = write_program(case, Form())
    checks = SUBJECTS[case.subject].checks(program)
    batches_of_one_step = program.model.total_frames // program.settings.workers
    assert checks["wrong_reset"]["asked"] == list(range(1, batches_of_one_step))
