"""A case: the options of an env, a policy and a collector, and the calls that are made on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rlmatrix_harness.stress.options import OPTIONS, Options, applicable, settings_of
from rlmatrix_harness.stress.program import Form, Program
from rlmatrix_harness.stress.subjects import SUBJECTS, users_env

# Words that stand for calls. Each gives those before the first batch, after the second, and at
# the end.
_SHORTHANDS = {
    "set_seed": ("seed", "", ""),
    "set_seed=static": ("static_seed", "", ""),
    "reset": ("", "reset", ""),
    "state_dict": ("", "reload", ""),
    "second_collector=beside": ("beside", "", ""),
    "second_collector=restarted": ("restart", "", ""),
    "second_collector=resumed": ("", "update next resume", ""),
    "shutdown_twice": ("", "", "shutdown"),
    "update_weights=by_hand": ("", "", ""),
    "update_weights=each_batch": ("", "", ""),
    "long_run": ("", "", ""),
    "leave_early": ("", "", ""),
}


@dataclass(frozen=True)
class Case:
    """Make one with `valid`, `from_words` or `from_json`."""

    chosen: tuple[tuple[str, Any], ...]
    calls: tuple[str, ...]

    @property
    def options(self) -> Options:
        return dict(self.chosen)

    @property
    def subject(self) -> str:
        return str(self.options.get("subject", "collector"))

    @property
    def has_users_env(self) -> bool:
        return "users_env" in self.options

    @property
    def rounds(self) -> int:
        """How many it ages for, if it does."""
        return write(self, Form()).model.rounds

    def without(self, *names: str) -> "Case":
        """Return it without these options and calls, and without what then no longer applies."""
        options = {name: value for name, value in self.chosen if name not in names}
        return valid(options, [call for call in self.calls if call not in names])

    def as_json(self) -> dict[str, Any]:
        if self.calls == SUBJECTS[self.subject].usual_calls:
            return self.options
        return {**self.options, "calls": "+".join(self.calls) or "none"}

    def __str__(self) -> str:
        return in_words(self.as_json())


def write(case: Case, form: Form) -> Program:
    """Return the case's program. Its model leaves out the calls that TorchRL does not allow."""
    subject, program = SUBJECTS[case.subject], Program(settings_of(case.options), case.calls, form)
    if program.case.parent_cuda:
        program.add('torch.ones(1, device="cuda:0")  # as a learner would')
    subject.begin(program)
    for name in case.calls:
        op = subject.ops.get(name)
        is_barred = program.model.rounds or (case.has_users_env and name not in users_env.CALLS)
        if op and not is_barred and op.may_call(program.case, program.model):
            before = [*program.model.called]
            program.show_progress()
            op.write(program)
            program.model.called = [*before, name]
    program.show_progress()
    subject.end(program)
    return program


def valid(options: Mapping[str, Any], calls: Iterable[str]) -> Case:
    """Return the case that has all of these that go together."""
    chosen = tuple(applicable(options).items())
    return Case(chosen, tuple(write(Case(chosen, tuple(calls)), Form()).model.called))


def in_words(stored: Mapping[str, Any]) -> str:
    words = (name if value is True else f"{name}={value}" for name, value in stored.items())
    return ", ".join(words) or "plain"


def tidied(text: str) -> str:
    """Return a case's words in their usual order. Those that stand for calls stay as typed."""
    case, words = from_words(text), text.replace(",", " ").split()
    return ", ".join(words) if _SHORTHANDS.keys() & words else str(case)


def from_json(stored: Mapping[str, Any]) -> Case:
    return from_words(in_words(stored))


def from_words(text: str) -> Case:
    """The reverse of `str`. Raises ValueError for what is not a case."""
    words = [word.removesuffix("=True") for word in text.replace(",", " ").split()]
    given_calls = [word.removeprefix("calls=") for word in words if word.startswith("calls=")]
    short = [word for word in words if word in _SHORTHANDS]
    rest = [word for word in words if word not in (*short, "plain") and word[:6] != "calls="]
    if "update_weights=each_batch" in short:
        rest.append("update_at_each_batch")
    options = _options_in(rest)
    if len(given_calls) + bool(short) > 1:
        raise ValueError(f"calls cannot be given twice, or with {(short or ['more calls'])[0]}")
    subject = SUBJECTS[options.get("subject", "collector")]
    if short:
        return valid(options, _calls_for(short, is_async=options.get("collector") == "async"))
    calls = given_calls[0].split("+") if given_calls else [*subject.usual_calls]
    calls = [name for name in calls if name != "none"]
    if unknown := [name for name in calls if name not in subject.ops]:
        raise ValueError(f"{unknown[0]} is not a call; choose from: {', '.join(subject.ops)}")
    for count in range(1, len(calls) + 1):
        if len(valid(options, calls[:count]).calls) < count:
            raise ValueError(f"{calls[count - 1]} cannot be called there, with these settings")
    return valid(options, calls)


def _options_in(words: list[str]) -> Options:
    known = {
        in_words({name: value}): (name, value)
        for name, option in OPTIONS.items()
        for value in option.values[1:]
    }
    if unknown := [word for word in words if word not in known]:
        raise ValueError(f"{unknown[0]} is not a setting of a case")
    options = dict(known[word] for word in words)
    if twice := [name for name, value in map(known.__getitem__, words) if options[name] != value]:
        raise ValueError(f"{twice[0]} is there twice")
    if unused := options.keys() - applicable(options).keys():
        raise ValueError(f"{min(unused)} does not go with the case's other settings")
    return options


def _calls_for(words: list[str], *, is_async: bool) -> list[str]:
    first, middle, last = (
        [call for word in words for call in _SHORTHANDS[word][moment].split()]
        for moment in range(3)
    )
    trains = any(word.startswith("update_weights") for word in words)
    if is_async and middle == ["reload"]:  # which would drop what is in flight
        first, middle = [*first, "reload"], []
    if "long_run" in words:
        return [*first, "soak", *middle, "next", *last]
    if not middle and "leave_early" not in words:
        return [*first, "train" if trains else "iterate", *last]
    two = ["next", "update"] * 2 if trains else ["next"] * 2
    return [*first, *two, *middle, *two, *last]
