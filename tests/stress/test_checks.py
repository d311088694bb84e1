"""Each check passes what a right collector delivers, and fails one slip in it."""

import contextlib
import inspect

import pytest

from rlmatrix_harness.stress import emit, failures
from rlmatrix_harness.stress.case import from_words
from rlmatrix_harness.stress.draw import draw
from rlmatrix_harness.stress.fixtures import any_env, checks


def right_frames():
    """Two envs with episodes of 3 steps, in 3 batches of 2 steps."""
    frames = []
    for batch in range(3):
        for row, env in enumerate((0, 10)):
            for clock in (2 * batch, 2 * batch + 1):
                episode, age = 1 + clock // 3, clock % 3
                frame = {"env": env, "clock": clock, "episode": episode, "age": age}
                frame |= {"batch": batch, "row": row, "id": env + episode, "action": [1, 0, 1]}
                frame |= {"state": [env, clock, episode, age, 3], "extra": [1000 * env + clock]}
                frame |= {"logits": [2, 0, 2], "memory": [age], "episode_reward": [age]}
                frame |= {"is_init": [age == 0], "policy_version": [0]}
                after = {"state": [env, clock + 1, episode, age + 1, 3], "echo": [1, 0, 7 + env]}
                after |= {"done": [age == 2], "terminated": [age == 2], "reward": [1]}
                frames.append(frame | {("next", key): value for key, value in after.items()})
    return frames


# A check, what the model expects, and the frame and the entries that go wrong.
SLIPS = [
    ("broken_transition", {}, 1, {("next", "state"): [0, 0, 0, 0, 0]}),
    ("broken_transition", {}, 1, {("next", "echo"): [0, 0, 7]}),
    ("lost_or_repeated_frames", {}, 9, {"clock": 7}),
    ("lost_or_repeated_frames", {"gaps": True}, 9, {"clock": 4}),
    ("missing_envs", {"names": [0, 10]}, 0, {"env": 20}),
    ("wrong_observation", {"key": "extra"}, 2, {"extra": [0]}),
    ("wrong_done_flags", {}, 4, {("next", "terminated"): [False]}),
    ("wrong_done_flags", {}, 0, {("next", "truncated"): [True]}),
    ("wrong_reset", {}, 5, {"age": 3}),
    ("wrong_partial_reset", {"batches": [1], "env": 5}, 6, {"age": 0}),
    ("wrong_traj_ids", {}, 2, {"id": 1}),
    ("wrong_traj_ids", {}, 4, {"id": 99}),
    ("rows_out_of_order", {"names": [0, 10]}, 0, {"env": 10}),
    ("wrong_batch_size", {"sizes": [4] * 3}, 3, {"batch": 1}),
    ("wrong_seeds", {}, 11, {("next", "echo"): [1, 0, 7]}),
    ("wrong_random_frames", {}, 0, {"action": [-1, -1, -1]}),
    ("stale_weights", {"versions": [1, 1, 1]}, 8, {"action": [0.5, 0, 1]}),
    ("update_never_arrives", {"version": 1}, 8, {"action": [2, 0, 1]}),
    ("wrong_policy_version", {"updates": [0, 0, 0]}, 8, {"policy_version": [1]}),
    ("wrong_policy_output", {}, 3, {"logits": [0, 0, 0]}),
    ("wrong_recurrent_state", {}, 5, {"memory": [3]}),
    ("wrong_transform", {}, 5, {"is_init": [False]}),
    ("wrong_exploration", {}, 0, {"action": [1, 0, 0]}),
    ("wrong_policy_device", {"on_gpu": []}, 0, {"action": [1, 1, 1]}),
    ("wrong_env_device", {"on_gpu": False}, 0, {("next", "echo"): [1, 1, 7]}),
    ("wrong_postproc", {}, 0, {("next", "reward"): [2]}),
]


@pytest.mark.parametrize(("name", "expected", "index", "slip"), SLIPS)
def test_a_slip_in_one_frame_is_found(name, expected, index, slip):
    frames, check = right_frames(), getattr(checks, name)
    check(frames, **expected)
    frames[index] |= slip
    with pytest.raises(AssertionError, match=r"expected .*got"):
        check(frames, **expected)


class Same(str):
    equal = str.__eq__


def counts(*descriptors):
    return [{"descriptors": count, "shared memory blocks": 0} for count in descriptors]


def metrics(reward):
    return [{"eval/reward": reward, "eval/episode_length": 4.0}]


def holding(*cards):
    """A process at each depth, with contexts on these cards."""
    return [{"depth": depth, "cards": own} for depth, own in enumerate(cards)]


def aged(what, *totals):
    return [[{what: total}] for total in totals]


FIRST_ENV = [frame for frame in right_frames() if frame["env"] == 0]
SPLIT = [{**frame, "row": frame["id"]} for frame in right_frames()]
# A check, and its arguments where all is well and where it is not.
RECORDS = [
    ("wrong_split", [SPLIT], [right_frames()]),
    ("incomplete_trajectory", [FIRST_ENV], [FIRST_ENV[1:]]),
    ("incomplete_trajectory", [FIRST_ENV], [FIRST_ENV[:-1]]),
    ("another_workers_weights", [FIRST_ENV], [right_frames()]),
    ("too_few_frames", [FIRST_ENV, 6], [FIRST_ENV, 7]),
    ("stale_weights", [FIRST_ENV, [1, 1, 2], 1], [FIRST_ENV, [1, 2, 2], 1]),
    ("wrong_text", [[("a", "a")]], [[("a", "b")]]),
    ("wrong_storing_device", [["cpu"], "cpu"], [["cpu", "cuda:0"], "cpu"]),
    ("changed_after_delivery", [[(Same("a"), "a")]], [[(Same("a"), "b")]]),
    ("ran_while_paused", [[(6, 6)]], [[(6, 12)]]),
    ("wrong_metrics", [metrics(4.0)], [metrics(3.0)]),
    ("lost_progress", [[(12, 12)]], [[(12, 0)]]),
    ("lost_parameters", [[["a"], ["a"]]], [[["a"], []]]),
    ("growth_with_batches", [counts(10, 12), 15], [counts(10, 30), 15]),
    ("left_after_shutdown", [counts(1, 2, 2)], [counts(1, 2, 3)]),
    ("surviving_processes", [[]], [["Manager-1"]]),
    (
        "stray_context",
        [holding([1], [1], []), [[1], [1], []]],
        [holding([1], [1], [1]), [[1], [1], []]],
    ),
    ("stray_context", [holding([0], []), [[0], []]], [holding([0], [0]), [[0], []]]),
    ("wrong_stream", [[True, True]], [[True, False]]),
    (
        "gpu_memory_grows",
        [aged("GPU bytes", 0, 9e5, 9e5, 9e5), 8],
        [aged("GPU bytes", 0, 512, 1024, 1536), 8],
    ),
    (
        "host_memory_grows",
        [aged("host KiB", 0, 50, 99, 150), 400],
        [aged("host KiB", 0, 500, 1000, 1500), 400],
    ),
    (
        "descriptors_grow",
        [aged("descriptors", 9, 90, 20, 99), 40],
        [aged("descriptors", 9, 19, 29, 39), 40],
    ),
]


@pytest.mark.parametrize(("name", "right", "wrong"), RECORDS)
def test_a_wrong_record_is_found(name, right, wrong):
    getattr(checks, name)(*right)
    with pytest.raises(AssertionError, match=r"expected .*got"):
        getattr(checks, name)(*wrong)


def test_every_check_is_tested():
    tested = {name for name, *_ in SLIPS + RECORDS} | {"unreported_fault"}
    assert tested == {*filter(failures.is_a_check, vars(checks))}


@pytest.mark.parametrize(
    ("words", "allowed"),
    [
        ("policy_device=cpu", [[]]),
        ("env=parallel, policy_device=cuda:1", [[1], []]),
        ("collector=sync, learner_device=cuda:0, policy_device=cpu", [[0], [], []]),
        ("collector=sync, own_device=cuda:1, storing_device=cuda:0", [[0, 1], [0, 1], [1]]),
        ("collector=sync, start_method=fork, parent_cuda", [[0], [], []]),
    ],
)
def test_a_process_may_use_only_the_cards_that_its_settings_name(words, allowed):
    assert emit.checks_for(from_words(words))["stray_context"] == {"allowed": allowed}


@pytest.mark.parametrize(
    ("name", "arguments", "index", "slip"),
    [
        ("flags_disagree", [], 4, {("next", "done"): [False]}),
        ("flags_disagree", [], 0, {("next", "truncated"): [True]}),
        ("id_of_two_episodes", [], 2, {"id": 1}),
        ("id_of_two_episodes", [], 8, {"id": 1}),
        ("frames_do_not_follow", [["state"]], 1, {"state": [0, 9, 1, 1, 3]}),
    ],
)
def test_a_slip_is_found_whatever_the_env(name, arguments, index, slip):
    frames = [{**frame, "index": number} for number, frame in enumerate(right_frames())]
    getattr(any_env, name)(frames, *arguments)
    frames[index] |= slip
    with pytest.raises(AssertionError, match=r"frame \d+ of batch \d.*expected"):
        getattr(any_env, name)(frames, *arguments)


def test_a_buffer_of_zeros_was_not_written():
    any_env.buffer_not_written(right_frames())
    with pytest.raises(AssertionError):
        any_env.buffer_not_written([{"id": 0, "state": [0.0, 0.0], ("next", "done"): [False]}])


def test_the_model_follows_the_calls():
    expected = emit.checks_for(from_words("calls=next+update+reset+next+send+reload+next"))
    assert expected["stale_weights"] == {"versions": [1, 2, 3]}
    assert expected["wrong_reset"] == {"asked": [1], "allowed": [2]}
    assert expected["wrong_batch_size"] == {"sizes": [12] * 3}


def test_every_check_takes_what_the_model_gives_it():
    for number in range(200):
        for name, expected in emit.checks_for(draw(number)).items():
            if "frames" in inspect.signature(getattr(checks, name)).parameters:
                with contextlib.suppress(AssertionError, KeyError, IndexError):
                    getattr(checks, name)(right_frames(), **expected)
            assert failures.is_a_check(name)


@pytest.mark.parametrize(("call", "gaps"), [("reset", True), ("reload", [2])])
def test_whole_trajectories_that_waited_may_come_after_a_reset_and_not_after_a_load(call, gaps):
    expected = emit.checks_for(from_words(f"trajs_per_batch=2, calls=next+next+{call}+next"))
    assert expected["lost_or_repeated_frames"] == {"gaps": gaps}


@pytest.mark.parametrize(
    ("words", "check"),
    [
        ("subject=evaluator, calls=episodes", "wrong_metrics"),
        ("subject=env, batch_device=cuda:0", "wrong_storing_device"),
        ("subject=batched, calls=send+next", "stale_weights"),
    ],
)
def test_what_a_setting_or_a_call_promises_is_checked(words, check):
    assert check in emit.checks_for(from_words(words))
