"""A case: the options of an env, a policy and a collector, and the calls that are made on them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlmatrix_harness.stress.options import OPTIONS, Options, applicable, settings_of
from rlmatrix_harness.stress.program import Form, Op, Program
from rlmatrix_harness.stress.subjects import SUBJECTS, users_env


class _Shorthand(NamedTuple):
    """The calls that a word stands for."""

    first: tuple[str, ...] = ()  # before the first batch
    middle: tuple[str, ...] = ()  # after the second
    last: tuple[str, ...] = ()


_SHORTHANDS = {
    "set_seed": _Shorthand(first=("seed",)),
    "set_seed=static": _Shorthand(first=("static_seed",)),
    "reset": _Shorthand(middle=("reset",)),
    "state_dict": _Shorthand(middle=("reload",)),
    "second_collector=beside": _Shorthand(first=("beside",)),
    "second_collector=restarted": _Shorthand(first=("restart",)),
    "second_collector=resumed": _Shorthand(middle=("update", "next", "resume")),
    "shutdown_twice": _Shorthand(last=("shutdown",)),
    # These only choose how the batches are taken.
    "update_weights=by_hand": _Shorthand(),
    "update_weights=each_batch": _Shorthand(),
    "long_run": _Shorthand(),
    "leave_early": _Shorthand(),
}


@dataclass(frozen=True)
class Case:
    """One generated workload. Make one with `valid`, `from_words` or `from_json`."""

    chosen: tuple[tuple[str, Any], ...]  # the name and value of each option that is not plain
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
        """How many rounds it ages for, or 0 if it does not age."""
        return write_program(self, Form()).model.rounds

    def without(self, *names: str) -> "Case":
        """Return it without these options and calls, and without what then no longer applies."""
        options = {name: value for name, value in self.chosen if name not in names}
        return valid(options, [call for call in self.calls if call not in names])

    def with_call(self, name: str) -> "Case":
        """Return it with one more call at the end, or unchanged if that is not allowed there."""
        return valid(self.options, [*self.calls, name])

    def as_json(self) -> dict[str, Any]:
        """Return its options, with its calls unless they are the subject's usual ones."""
        if self.calls == SUBJECTS[self.subject].usual_calls:
            return self.options
        return {**self.options, "calls": "+".join(self.calls) or "none"}

    def __str__(self) -> str:
        return in_words(self.as_json())


def write_program(case: Case, form: Form) -> Program:
    """Return the case's program, without the calls that TorchRL does not allow."""
    subject = SUBJECTS[case.subject]
    program = Program(settings_of(case.options), case.calls, form)
    if program.settings.parent_cuda:
        program.add('torch.ones(1, device="cuda:0")  # as a learner would')
    subject.begin(program)
    for name in case.calls:
        if case.has_users_env and name not in users_env.CALLS:
            continue
        op = subject.ops.get(name)
        if op and _may_come_next(op, program):
            earlier_calls = list(program.model.called)  # a copy, since an op may note itself early
            program.show_progress()
            op.write(program)
            program.model.called = [*earlier_calls, name]
    program.show_progress()
    subject.end(program)
    return program


def _may_come_next(op: Op, program: Program) -> bool:
    has_aged = program.model.rounds
    return not has_aged and bool(op.may_call(program.settings, program.model))


def valid(options: Mapping[str, Any], calls: Iterable[str]) -> Case:
    """Return the case that has all of these options and calls that go together."""
    chosen = tuple(applicable(options).items())
    program = write_program(Case(chosen, tuple(calls)), Form())
    return Case(chosen, tuple(program.model.called))


def word_for(name: str, value: object) -> str:
    """Return an option as it is typed."""
    return name if value is True else f"{name}={value}"


def in_words(stored: Mapping[str, Any]) -> str:
    """Return the words of a case that is given as JSON."""
    return ", ".join(word_for(name, value) for name, value in stored.items()) or "plain"


def tidied(text: str) -> str:
    """Return a case's words in their usual order, or as typed if any stands for calls."""
    case = from_words(text)
    words = _split(text)
    if any(word in _SHORTHANDS for word in words):
        return ", ".join(words)
    return str(case)


def from_json(stored: Mapping[str, Any]) -> Case:
    return from_words(in_words(stored))


@functools.cache
def from_words(text: str) -> Case:
    """Return the case that these words name. Raises ValueError for what is not a case."""
    call_lists = []
    shorthands = []
    option_words = []
    for typed in _split(text):
        word = typed.removesuffix("=True")
        if word.startswith("calls="):
            call_lists.append(word.removeprefix("calls="))
        elif word in _SHORTHANDS:
            shorthands.append(word)
        elif word != "plain":
            option_words.append(word)
    if "update_weights=each_batch" in shorthands:
        option_words.append("update_at_each_batch")
    options = _parse_options(option_words)

    if len(call_lists) > 1 or (call_lists and shorthands):
        rival = shorthands[0] if shorthands else "more calls"
        raise ValueError(f"calls cannot be given twice, or with {rival}")
    if shorthands:
        is_async = options.get("collector") == "async"
        return valid(options, _expand_shorthands(shorthands, is_async=is_async))
    subject = SUBJECTS[options.get("subject", "collector")]
    names = call_lists[0].split("+") if call_lists else list(subject.usual_calls)
    calls = [name for name in names if name != "none"]
    _check_calls(calls, options, subject.ops)
    return valid(options, calls)


def _split(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parse_options(words: list[str]) -> Options:
    meanings = {
        word_for(name, value): (name, value)
        for name, option in OPTIONS.items()
        for value in option.values[1:]
    }
    for word in words:
        if word not in meanings:
            raise ValueError(f"{word} is not a setting of a case")
    chosen = [meanings[word] for word in words]
    options = dict(chosen)
    for name, value in chosen:
        if options[name] != value:
            raise ValueError(f"{name} is there twice")
    unused = options.keys() - applicable(options).keys()
    if unused:
        raise ValueError(f"{min(unused)} does not go with the case's other settings")
    return options


def _check_calls(calls: Sequence[str], options: Options, ops: Mapping[str, Op]) -> None:
    """Raise ValueError unless each call is one of the ops, and is allowed where it stands."""
    for name in calls:
        if name not in ops:
            raise ValueError(f"{name} is not a call; choose from: {', '.join(ops)}")
    for count, name in enumerate(calls, start=1):
        if len(valid(options, calls[:count]).calls) < count:
            raise ValueError(f"{name} cannot be called there, with these settings")


def _expand_shorthands(words: list[str], *, is_async: bool) -> list[str]:
    """Return the calls that the words stand for, with calls between them that take batches."""
    first: list[str] = []
    middle: list[str] = []
    last: list[str] = []
    for word in words:
        first += _SHORTHANDS[word].first
        middle += _SHORTHANDS[word].middle
        last += _SHORTHANDS[word].last
    if is_async and middle == ["reload"]:  # which would drop what is in flight
        first.append("reload")
        middle = []
    if "long_run" in words:
        return [*first, "soak", *middle, "next", *last]
    trains = any(word.startswith("update_weights") for word in words)
    if not middle and "leave_early" not in words:
        return [*first, "train" if trains else "iterate", *last]
    two_batches = ["next", "update", "next", "update"] if trains else ["next", "next"]
    return [*first, *two_batches, *middle, *two_batches, *last]
