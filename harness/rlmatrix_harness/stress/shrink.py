"""Finds the fewest calls, and the fewest and simplest options, that still fail in one way."""

from collections.abc import Callable, Iterator

from rlmatrix_harness.stress.case import Case, valid
from rlmatrix_harness.stress.options import GPU, OPTIONS, SECOND_GPU
from rlmatrix_harness.stress.program import AGE
from rlmatrix_harness.stress.subjects import SUBJECTS

Fails = Callable[[Case], bool]
_KEPT = ("users_env", "subject")
_COSTLY = ("collector", "env", "processes")  # which bring processes
# Options that reach much of the same code, the simplest first. Trying one in place of another
# gives a bug that several can reach one smallest case.
_DEVICES = ("policy_device", "storing_device", "env_device", "device")
_SIMPLER_CALLS = {
    **{"seed": "reset", "static_seed": "seed", "reset_one": "reset", "resume": "reload"},
    **{"train": "iterate", "soak": "iterate", "send": "update", "send_module": "send"},
    **{"pause_update": "pause", "pause_ask": "pause", "step_apart": "step", "rollout": "step"},
    **{"evaluate_module": "evaluate_weights", "trigger": "evaluate_weights", "queue": "evaluate"},
    **{"age_train": "age_update", "age_update": "update", "age_send": "send", "age_next": "next"},
    **{"age_reset": "reset", "age_reload": "reload", "age_restart": "beside", "age_step": "step"},
    **{"age_weights": "evaluate_weights", "age_evaluate": "evaluate", "pass_on": "next"},
}
# Values that have all that a simpler one has.
_ALIKE = {SECOND_GPU: GPU, "own_text": "text", "open_global": "open"}
_ONLY_DELIVER = ("next", "iterate", "step", "evaluate")


def smallest(case: Case, fails: Fails) -> Case:
    """Drop calls, then options, then simplify what is left, until none of that still fails."""
    # Each run of a case that ages takes seconds, and most of their failures need no aging.
    young = valid(case.options, [_once(call) for call in case.calls])
    if young != case and fails(young):
        case = young
    while True:
        case = _fewest_options(_fewest_calls(case, fails), fails)
        simpler = next((other for other in _simpler(case) if other != case and fails(other)), None)
        if simpler is None:
            return case
        case = simpler


def _once(call: str) -> str:
    return _once(_SIMPLER_CALLS[call]) if call.startswith(AGE) else call


def _fewest_calls(case: Case, fails: Fails) -> Case:
    usual = valid(case.options, SUBJECTS[case.subject].usual_calls)
    if case == usual or fails(usual):  # so that bugs which need no special call end alike
        return usual
    for index in reversed(range(len(case.calls))):
        fewer = valid(case.options, case.calls[:index] + case.calls[index + 1 :])
        if fewer != case and fails(fewer):
            case = fewer
    return case


def _fewest_options(case: Case, fails: Fails) -> Case:
    """Drop runs of options, the last first, and then ever shorter runs."""
    for name in _COSTLY:
        if name in case.options and fails(cheaper := case.without(name)):
            case = cheaper
    size = max(1, len(case.options) // 2)
    while True:
        before, names = case, [name for name in reversed(case.options) if name not in _KEPT]
        for start in range(0, len(names), size):
            fewer = case.without(*names[start : start + size])
            if fewer != case and fails(fewer):
                case = fewer
        if size == 1 and case == before:
            return case
        size = max(1, size // 2)


def _simpler(case: Case) -> Iterator[Case]:
    for name, value in case.chosen:
        values = OPTIONS[name].values if name != "subject" else (None, value)
        for simpler in values[1 : values.index(value, 1)]:
            yield valid({**case.options, name: simpler}, case.calls)
        for kin in _DEVICES[: _DEVICES.index(name)] if name in _DEVICES else ():
            if kin not in case.options:
                yield valid({**case.without(name).options, kin: value}, case.calls)
    for call in dict.fromkeys(case.calls):
        if call in _SIMPLER_CALLS:
            calls = [_SIMPLER_CALLS[call] if other == call else other for other in case.calls]
            yield valid(case.options, calls)


def triggers_in(case: Case, known: Case) -> list[str] | None:
    """Return the options and calls of a case that stand for a known one's, or None if it lacks any.

    An option stands for those that shrinking would turn it into, and so does a call.
    """
    if case.subject != known.subject:
        return None
    found = []
    for name, value in known.chosen:
        kin = _DEVICES[_DEVICES.index(name) :] if name in _DEVICES else (name,)
        having = [other for other in kin if _is_no_simpler(case.options.get(other), name, value)]
        if not having:
            return None
        found.append(having[0])
    for call in known.calls:
        having = [other for other in case.calls if call in _as_simplified(other)]
        if call not in _ONLY_DELIVER:
            if not having:
                return None
            found.append(having[0])
    return found


def _is_no_simpler(value: object, name: str, known: object) -> bool:
    values = OPTIONS[name].values
    is_alike = known in (value, _ALIKE.get(str(value)))
    return value is not None and (is_alike or (known == values[1] and value in values[1:]))


def _as_simplified(call: str) -> list[str]:
    return [call, *_as_simplified(_SIMPLER_CALLS[call])] if call in _SIMPLER_CALLS else [call]
