"""Finds the fewest calls, and the fewest and simplest options, that still fail in one way."""

from collections.abc import Callable, Iterator

from rlmatrix_harness.stress.case import Case, valid
from rlmatrix_harness.stress.options import GPU, OPTIONS, SECOND_GPU
from rlmatrix_harness.stress.program import AGE
from rlmatrix_harness.stress.subjects import SUBJECTS

Fails = Callable[[Case], bool]
_NEVER_DROPPED = ("users_env", "subject")
_NEVER_AVOIDED = (*_NEVER_DROPPED, "next", "iterate")
_COSTLY = ("collector", "env", "processes")  # which bring processes
# Options that reach much of the same code, the simplest first. Trying one in place of another
# gives a bug that several can reach one smallest case.
_DEVICES = ("policy_device", "storing_device", "env_device", "device")
# For a call, the one that is tried in its place.
_SIMPLER_CALLS = {
    "seed": "reset",
    "static_seed": "seed",
    "reset_one": "reset",
    "resume": "reload",
    "train": "iterate",
    "soak": "iterate",
    "pass_on": "next",
    "send": "update",
    "send_module": "send",
    "send_dict": "send",
    "send_named": "send",
    "send_in_turn": "send",
    "ask_policy": "ask",
    "pause_update": "pause",
    "pause_ask": "pause",
    "step_apart": "step",
    "step_one": "step",
    "step_one_apart": "step_one",
    "step_view": "step",
    "receive_each": "send",
    "rollout": "step",
    "evaluate_module": "evaluate_weights",
    "trigger": "evaluate_weights",
    "queue": "evaluate",
    "age_train": "age_update",
    "age_update": "update",
    "age_send": "send",
    "age_next": "next",
    "age_reset": "reset",
    "age_reload": "reload",
    "age_restart": "beside",
    "age_step": "step",
    "age_weights": "evaluate_weights",
    "age_evaluate": "evaluate",
}
# For a value, a simpler one that it has all of.
_INCLUDED_VALUES = {SECOND_GPU: GPU, "own_text": "text", "open_global": "open"}
_CALLS_THAT_ONLY_DELIVER = ("next", "iterate", "step", "evaluate")


def smallest(case: Case, fails: Fails) -> Case:
    """Drop calls, then options, then simplify what is left, until none of that still fails."""
    # Each run of a case that ages takes seconds, and most of their failures need no aging.
    young = valid(case.options, [_without_aging(call) for call in case.calls])
    if young != case and fails(young):
        case = young
    while True:
        case = _drop_calls(case, fails)
        case = _drop_options(case, fails)
        simpler = _simplify_once(case, fails)
        if simpler is None:
            return case
        case = simpler


def _without_aging(call: str) -> str:
    while call.startswith(AGE):
        call = _SIMPLER_CALLS[call]
    return call


def _drop_calls(case: Case, fails: Fails) -> Case:
    usual = valid(case.options, SUBJECTS[case.subject].usual_calls)
    if case == usual or fails(usual):  # so that bugs which need no special call end alike
        return usual
    for index in reversed(range(len(case.calls))):
        fewer = valid(case.options, case.calls[:index] + case.calls[index + 1 :])
        if fewer != case and fails(fewer):
            case = fewer
    return case


def _drop_options(case: Case, fails: Fails) -> Case:
    """Drop the costly options, then runs of options from the last, and then ever shorter runs."""
    for name in _COSTLY:
        if name in case.options:
            cheaper = case.without(name)
            if fails(cheaper):
                case = cheaper
    size = max(1, len(case.options) // 2)
    while True:
        before = case
        names = [name for name in reversed(case.options) if name not in _NEVER_DROPPED]
        for start in range(0, len(names), size):
            fewer = case.without(*names[start : start + size])
            if fewer != case and fails(fewer):
                case = fewer
        if size == 1 and case == before:
            return case
        size = max(1, size // 2)


def _simplify_once(case: Case, fails: Fails) -> Case | None:
    for simpler in _simpler_cases(case):
        if simpler != case and fails(simpler):
            return simpler
    return None


def _simpler_cases(case: Case) -> Iterator[Case]:
    """Yield the case with one option or one call made simpler, in each way that there is."""
    for name, value in case.chosen:
        for simpler in _simpler_values(name, value):
            yield valid({**case.options, name: simpler}, case.calls)
        if name in _DEVICES:
            for simpler_name in _DEVICES[: _DEVICES.index(name)]:
                if simpler_name not in case.options:
                    yield valid({**case.without(name).options, simpler_name: value}, case.calls)
    for call in dict.fromkeys(case.calls):
        if call in _SIMPLER_CALLS:
            calls = [_SIMPLER_CALLS[call] if other == call else other for other in case.calls]
            yield valid(case.options, calls)


def _simpler_values(name: str, value: object) -> tuple[object, ...]:
    """Return the option's values that come before this one, apart from the plain one."""
    if name in _NEVER_DROPPED:
        return ()
    values = OPTIONS[name].values[1:]
    return values[: values.index(value)]


def avoiding(case: Case, known: Case) -> Case:
    """Return as much of a case as is likely to get past the failure whose smallest case is known.

    One of the settings or calls that the failure needs is left out. If shrinking had a simpler
    value of that setting to try, which then did not fail, that value takes its place.
    """
    trigger = _likeliest_trigger(case, known)
    if not trigger:
        return case
    if (trigger, case.options.get(trigger)) in known.chosen:
        harmless = _simpler_values(trigger, known.options[trigger])
        if harmless:
            return valid({**case.options, trigger: harmless[-1]}, case.calls)
    return case.without(trigger)


def has_nothing_to_spare(case: Case, fails: Fails) -> bool:
    """Whether the case stops failing without any one of its settings and calls."""
    names = [name for name in _names_in(case) if name not in _NEVER_AVOIDED]
    return not any(fails(case.without(name)) for name in names)


def _likeliest_trigger(case: Case, known: Case) -> str | None:
    """Return the option or call of this case whose absence is likeliest to avoid a finding."""
    shared = [name for name in _names_in(known) if name in _names_in(case)]
    triggers = triggers_in(case, known) or shared
    candidates = [name for name in triggers if name not in _NEVER_AVOIDED]
    return candidates[-1] if candidates else None


def _names_in(case: Case) -> list[str]:
    return [*case.options, *case.calls]


def triggers_in(case: Case, known: Case) -> list[str] | None:
    """Return the options and calls of a case that stand for a known one's, or None if it lacks any.

    An option stands for those that shrinking would turn it into, and so does a call.
    """
    if case.subject != known.subject:
        return None
    triggers = []
    for name, value in known.chosen:
        options = _options_that_stand_for(name, value, case)
        if not options:
            return None
        triggers.append(options[0])
    for known_call in known.calls:
        if known_call in _CALLS_THAT_ONLY_DELIVER:
            continue
        calls = [call for call in case.calls if known_call in _with_simpler_calls(call)]
        if not calls:
            return None
        triggers.append(calls[0])
    return triggers


def _options_that_stand_for(name: str, value: object, case: Case) -> list[str]:
    candidates = _DEVICES[_DEVICES.index(name) :] if name in _DEVICES else (name,)
    return [other for other in candidates if _could_shrink_to(case.options.get(other), name, value)]


def _could_shrink_to(value: object, name: str, known_value: object) -> bool:
    if value is None:
        return False
    if known_value in (value, _INCLUDED_VALUES.get(str(value))):
        return True
    values = OPTIONS[name].values[1:]
    is_the_simplest = known_value == values[0]
    return is_the_simplest and value in values


def _with_simpler_calls(call: str) -> list[str]:
    """Return the call, and all that shrinking could turn it into."""
    calls = [call]
    while calls[-1] in _SIMPLER_CALLS:
        calls.append(_SIMPLER_CALLS[calls[-1]])
    return calls
