"""A program while it is being written: its lines, and a model of what must be true after them.

Nothing here runs TorchRL. A `Subject` begins a `Program`, each of the case's calls (an `Op`) adds
lines of source to it and notes their effect in its `Model`, and the subject ends it. The subject
then reads the model to say what each check must find.

subjects/__init__.py shows how to add an op.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlmatrix_harness.stress.options import ENDINGS_LEFT_OPEN, FATAL_FAULTS, Settings, has_processes

AGE = "age_"  # begins the name of each op that ages
WIDTH = 88  # of ruff's formatter, by default
INDENT = "    "
Checks = dict[str, dict[str, Any]]  # by the name of a check, what the model expects

_RECORDS_OF_BATCHES = ("delivered", "frames", "texts", "devices", "kept", "steps")


@dataclass
class Model:
    """What follows from the calls so far.

    A moment is given as the number of batches that had been delivered by then.
    """

    called: list[str] = field(default_factory=list)
    version: int = 1  # of the weights that were last sent
    versions: list[int] = field(default_factory=list)  # the oldest that each batch may have
    # The moments at which all envs were reset, only the first was, any may have been, and a state
    # was loaded.
    resets: list[int] = field(default_factory=list)
    partial_resets: list[int] = field(default_factory=list)
    possible_resets: list[int] = field(default_factory=list)
    loads: list[int] = field(default_factory=list)
    seeded_before: int | None = None  # the moment of the last seed
    is_seed_static: bool = False
    total_frames: int = -1  # as in TorchRL, -1 is without end
    is_closed: bool = False
    rounds: int = 0  # of the call that has aged it, after which it only ends

    @property
    def batches(self) -> int:
        """How many have been delivered."""
        return len(self.versions)

    @property
    def is_running(self) -> bool:
        """Whether it fills its buffer by itself."""
        return self.has_called("start") and not self.is_closed

    @property
    def updates(self) -> list[int]:
        """For each batch, how many updates came before it."""
        return [version - 1 for version in self.versions]

    def deliver(self, batches: int = 1) -> None:
        """Note that so many batches were delivered."""
        self.versions += [self.version] * batches

    def update(self) -> int:
        """Note an update, and return the version of its weights."""
        self.version += 1
        return self.version

    def has_called(self, *names: str) -> bool:
        """Whether any of these calls has been made."""
        return any(name in self.called for name in names)


@dataclass(frozen=True)
class Form:
    """What a program has beyond the case itself. A script leaves out all that it can."""

    records: Collection[str] = ()  # the lists that its checks read
    is_stock: bool = False  # its env is TorchRL's Pendulum, with the stand-ins in fixtures/stock.py
    has_policy: bool = True
    has_echo: bool = True  # its env is an EchoEnv
    has_lag: bool = True  # its env is a SlowEnv, where the subject asks for one
    is_watched: bool = False  # reports its progress and its checks to the harness
    lowers_stack: bool = False  # before it ages
    rounds: int | None = None  # of its aging, in place of the op's own


@dataclass
class Program:
    """The source that has been written for a case so far, with its model."""

    settings: Settings
    calls: tuple[str, ...]  # all of the case's; `model.called` has those that are written
    form: Form
    model: Model = field(default_factory=Model)
    definitions: list[str] = field(default_factory=list)  # functions and classes of its own
    lines: list[str] = field(default_factory=list)  # of main()
    since: tuple[int, ...] = ()  # the first release that can run it, where no name tells that

    @property
    def has_fatal_fault(self) -> bool:
        return self.settings.fault in FATAL_FAULTS or "kill" in self.calls

    @property
    def ages(self) -> bool:
        return any(name.startswith(AGE) for name in self.calls)

    @property
    def is_left_open(self) -> bool:
        return self.settings.ending in ENDINGS_LEFT_OPEN

    @property
    def reads_batches(self) -> bool:
        """Whether any of its checks needs something of the batches."""
        return any(name in self.form.records for name in _RECORDS_OF_BATCHES)

    @property
    def census(self) -> str:
        """The source of a list that says what each of its processes holds."""
        return "census()" if has_processes(self.settings) else "[holdings()]"

    def add(self, *lines: str) -> None:
        """Add lines to main()."""
        self.lines += lines

    def define(self, heading: str, body: Iterable[str]) -> None:
        """Add a function or a class in front of main()."""
        self.definitions.append("\n".join([heading, *indented(body)]))

    def record(self, name: str, items: str, indent: str = "") -> None:
        """Add to one of the lists that checks read, if any of this program's checks does."""
        if name in self.form.records:
            self.add(f"{indent}{name} += {items}")

    def record_batch(self, number: object, indent: str = "") -> None:
        """Record what the checks need of the variable `batch`."""
        self.record("delivered", "[batch.clone()]", indent)
        self.record("frames", f"frames_in(batch, {number})", indent)
        self.record("steps", f"steps_in(batch, {number})", indent)
        self.record("texts", f"texts_in(batch, {number})", indent)
        self.record("devices", "devices_of(batch)", indent)
        self.record("kept", '[(batch["state"], batch["state"].clone())]', indent)

    def record_processes(self) -> None:
        """Record what its processes hold, unless they have been shut down."""
        if not self.model.is_closed:
            self.record("processes", self.census)

    def take_batch(self, expression: str) -> None:
        """Add a call that delivers one batch."""
        if "delivered" in self.form.records:  # which is then all that is read of it
            self.record("delivered", f"[{expression}.clone()]")
        else:
            self.add(f"batch = {expression}" if self.reads_batches else expression)
            self.record_batch(self.model.batches)
        self.model.deliver()

    def close(self, line: str) -> None:
        """Add a call that shuts it down, after a last look at its processes."""
        self.record_processes()
        self.add(line)
        self.model.is_closed = True

    def repeat(self, rounds: int, ops: Sequence["Op"]) -> None:
        """Add a loop of these ops, which measures its processes after each quarter."""
        rounds = self.form.rounds or rounds
        self.model.rounds = rounds
        body = self._lines_of_a_round(ops)
        if self.form.lowers_stack:
            self.add("lower_stack()")
        if "ages" in self.form.records:
            quarter = max(1, rounds // 4)
            body += [f"if number % {quarter} == 0:", f"    ages += [{self.census}]"]
            self.add(f"for number in range(1, {rounds + 1}):")
        else:
            self.add(f"for _ in range({rounds}):")
        self.add(*indented(body))

    def _lines_of_a_round(self, ops: Sequence["Op"]) -> list[str]:
        """Write the ops, and return their lines instead of keeping them."""
        earlier_lines = self.lines
        self.lines = []
        for op in ops:
            op.write(self)
        self.show_progress()
        lines_of_the_round = self.lines
        self.lines = earlier_lines
        return lines_of_the_round

    def show_progress(self, indent: str = "") -> None:
        """Have a watched program tell its supervisor that it is not hung."""
        if self.form.is_watched:
            self.add(f"{indent}watch.step()")

    def require_release(self, *version: int) -> None:
        """Note that no earlier TorchRL can run it.

        That is needed only where `release` cannot tell from a missing name, keyword or method.
        """
        self.since = max(self.since, version)


Writer = Callable[[Program], None]
Precondition = Callable[[Settings, Model], object]


@dataclass(frozen=True)
class Op:
    """One call that a case can make."""

    write: Writer  # adds its lines to a program, and its effect to the model
    may_call: Precondition  # whether TorchRL allows it after the calls so far
    weight: float  # how often it is drawn, against the others
    ages: bool = False  # repeats other calls very many times


@dataclass
class Subject:
    """A family of things to test. Its first op is the simplest that delivers a batch."""

    begin: Writer  # makes it
    end: Writer  # shuts it down
    checks: Callable[[Program], Checks]  # those that hold for a finished program
    usual_calls: tuple[str, ...]  # of a case whose words name none
    variable: str  # that holds it in a program
    ops: dict[str, Op] = field(default_factory=dict)

    def op(self, *, weight: float, when: Precondition) -> Callable[[Writer], Writer]:
        """Return a decorator that adds a function as the op of its name, less any final `_`."""

        def register(write: Writer) -> Writer:
            self.ops[write.__name__.rstrip("_")] = Op(write, when, weight)
            return write

        return register

    def add_aging_op(self, name: str, *, calls: Sequence[str], rounds: int, weight: float) -> None:
        """Add the op `age_NAME`, which makes these calls in each of so many rounds."""
        ops = [self.ops[call] for call in calls]

        def write(program: Program) -> None:
            program.repeat(rounds, ops)

        def may_call(settings: Settings, model: Model) -> bool:
            has_waits = (
                settings.fault or settings.preemptive_threshold or model.has_called("start", "kill")
            )
            return not has_waits and all(op.may_call(settings, model) for op in ops)

        self.ops[AGE + name] = Op(write, may_call, weight, ages=True)


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line for line in lines]


def literal(value: object) -> str:
    """Return a value's source, with the quotes that ruff prefers."""
    return repr(value).replace("'", '"')


def call(function: str, *arguments: str, **keywords: str) -> str:
    """Return the source of a call, on one line. `emit` breaks those that are too long."""
    named = [f"{name}={value}" for name, value in keywords.items()]
    return f"{function}({', '.join([*arguments, *named])})"
