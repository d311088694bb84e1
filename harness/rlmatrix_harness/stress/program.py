"""A program while it is being written: its lines, and a model of what must be true after them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlmatrix_harness.stress.options import FATAL_FAULTS, LEFT_OPEN, Settings, has_processes

AGE = "age_"  # begins the name of each op that ages
WIDTH = 88  # of ruff's formatter, by default
Checks = dict[str, dict[str, Any]]  # by the name of a check, what the model expects


@dataclass
class Model:
    """What follows from the calls so far. Each list of numbers is of batches."""

    called: list[str] = field(default_factory=list)
    version: int = 1  # of the weights that were last sent
    versions: list[int] = field(default_factory=list)  # the oldest that each batch may have
    resets: list[int] = field(default_factory=list)
    partial_resets: list[int] = field(default_factory=list)
    possible_resets: list[int] = field(default_factory=list)
    loads: list[int] = field(default_factory=list)
    seeded_before: int | None = None
    is_seed_static: bool = False
    total_frames: int = -1
    is_closed: bool = False
    rounds: int = 0  # of the call that has aged it, after which it only ends

    @property
    def batches(self) -> int:
        return len(self.versions)

    @property
    def updates(self) -> list[int]:
        """How many came before each batch."""
        return [version - 1 for version in self.versions]

    def deliver(self, batches: int = 1) -> None:
        self.versions += [self.version] * batches

    def update(self) -> int:
        """Note an update, and return the version of its weights."""
        self.version += 1
        return self.version

    def has_called(self, *names: str) -> bool:
        return any(name in self.called for name in names)


@dataclass(frozen=True)
class Form:
    """What a program has beyond the case itself. A script leaves out all that it can."""

    records: Collection[str] = ()  # the lists that its checks read
    has_own_env: bool = True  # or else one of TorchRL's
    has_policy: bool = True
    has_echo: bool = True
    has_lag: bool = True
    is_watched: bool = False  # reports its progress and its checks to the harness
    lowers_stack: bool = False  # before it ages
    rounds: int | None = None  # of its aging, in place of the op's own


@dataclass
class Program:
    case: Settings
    calls: tuple[str, ...]
    form: Form
    model: Model = field(default_factory=Model)
    definitions: list[str] = field(default_factory=list)  # functions and classes of its own
    lines: list[str] = field(default_factory=list)  # of main()
    since: tuple[int, ...] = ()  # the first release that can run it, where no name tells that

    @property
    def has_fatal_fault(self) -> bool:
        return self.case.fault in FATAL_FAULTS or "kill" in self.calls

    @property
    def ages(self) -> bool:
        return any(name.startswith(AGE) for name in self.calls)

    @property
    def is_left_open(self) -> bool:
        return self.case.ending in LEFT_OPEN

    @property
    def census(self) -> str:
        """The source of a list that says what each of its processes holds."""
        return "census()" if has_processes(self.case) else "[holdings()]"

    def add(self, *lines: str) -> None:
        self.lines += lines

    def record(self, name: str, items: str, indent: str = "") -> None:
        """Add to one of the lists that checks read, if any of this program's checks does."""
        if name in self.form.records:
            self.add(f"{indent}{name} += {items}")

    @property
    def reads_batches(self) -> bool:
        return bool({"frames", "texts", "devices", "kept", "steps"} & {*self.form.records})

    def record_batch(self, number: object, indent: str = "") -> None:
        """Record what the checks need of the variable `batch`."""
        self.record("frames", f"frames_in(batch, {number})", indent)
        self.record("steps", f"steps_in(batch, {number})", indent)
        self.record("texts", f"texts_in(batch, {number})", indent)
        self.record("devices", "devices_of(batch)", indent)
        self.record("kept", '[(batch["state"], batch["state"].clone())]', indent)

    def take_batch(self, expression: str) -> None:
        """Add a call that delivers one batch."""
        self.add(f"batch = {expression}" if self.reads_batches else expression)
        self.record_batch(self.model.batches)
        self.model.deliver()

    def close(self, line: str) -> None:
        """Add a call that shuts it down, after a last look at its processes."""
        self.note_contexts()
        self.add(line)
        self.model.is_closed = True

    def note_contexts(self) -> None:
        if not self.model.is_closed:
            self.record("processes", self.census)

    def repeat(self, rounds: int, ops: Sequence["Op"]) -> None:
        """Add a loop of these ops, which measures its processes after each quarter."""
        rounds = self.model.rounds = self.form.rounds or rounds
        before, self.lines = self.lines, []
        for op in ops:
            op.write(self)
        self.show_progress()
        is_measured = "ages" in self.form.records
        if is_measured:
            self.add(f"if number % {max(1, rounds // 4)} == 0:", f"    ages += [{self.census}]")
        body, self.lines = self.lines, before
        if self.form.lowers_stack:
            self.add("lower_stack()")
        self.add(
            f"for number in range(1, {rounds + 1}):"
            if is_measured
            else f"for _ in range({rounds}):"
        )
        self.add(*(f"    {line}" for line in body))

    def show_progress(self, indent: str = "") -> None:
        if self.form.is_watched:
            self.add(f"{indent}watch.step()")

    def needs_release(self, *version: int) -> None:
        self.since = max(self.since, version)


@dataclass(frozen=True)
class Op:
    """One call. `write` adds its lines to a program, and its effect to the model."""

    write: Callable[[Program], None]
    may_call: Callable[[Settings, Model], object]
    weight: float  # how often it is drawn, against the others
    ages: bool = False  # repeats other calls very many times


@dataclass
class Subject:
    """A family of things to test. Its first op is the simplest that delivers a batch."""

    begin: Callable[[Program], None]
    end: Callable[[Program], None]
    checks: Callable[[Program], Checks]
    usual_calls: tuple[str, ...]
    variable: str  # that holds it in a program
    ops: dict[str, Op] = field(default_factory=dict)

    def op(
        self, weight: float, when: Callable[[Settings, Model], object]
    ) -> Callable[[Callable[[Program], None]], Callable[[Program], None]]:
        """Return a decorator that makes a function an op, named as it is."""

        def register(write: Callable[[Program], None]) -> Callable[[Program], None]:
            self.ops[write.__name__.rstrip("_")] = Op(write, when, weight)
            return write

        return register

    def age(self, name: str, *calls: str, rounds: int, weight: float) -> None:
        """Add the op `age_NAME`, which makes these calls in each of so many rounds."""
        ops = [self.ops[call] for call in calls]

        def may_call(case: Settings, model: Model) -> bool:
            has_waits = case.fault or case.preemptive_threshold or model.has_called("start", "kill")
            return not has_waits and all(op.may_call(case, model) for op in ops)

        self.ops[AGE + name] = Op(lambda p: p.repeat(rounds, ops), may_call, weight, ages=True)


def literal(value: object) -> str:
    """Return a value's source, with the quotes that ruff prefers."""
    return repr(value).replace("'", '"')


def call(function: str, *arguments: str, **keywords: str) -> str:
    """Return the source of a call, on one line. `emit` breaks those that are too long."""
    named = [f"{name}={value}" for name, value in keywords.items()]
    return f"{function}({', '.join([*arguments, *named])})"
