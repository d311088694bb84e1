"""How shells, launchers and debuggers say that a process ended."""

import re
from typing import NamedTuple

from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome.rules import KILLED


class _Signal(NamedTuple):
    number: int
    words: str  # a pattern of how it is spelled out


_SIGNALS = {
    "SIGSEGV": _Signal(11, "segmentation fault"),
    "SIGBUS": _Signal(7, "bus error"),
    "SIGABRT": _Signal(6, "abort(?:ed| trap)?"),
    "SIGILL": _Signal(4, "illegal (?:hardware )?instruction"),
    "SIGFPE": _Signal(8, "floating.point exception"),
    "SIGKILL": _Signal(9, "killed"),
}
_IN_WORDS = f"(?i:{'|'.join(signal.words for signal in _SIGNALS.values())})"
# As macOS has it. A count, such as "killed: 0", is not that.
_NUMBERED = "|".join(f"{words.capitalize()}: {number}" for number, words in _SIGNALS.values())
_BY_NAME = "|".join(_SIGNALS)
_SHELL = (
    r"(?:(?:line \d+:|\[\d+\]\W?) +(?:\W )?(?:\d+ )?|\b\w{0,2}sh: |task \d+: |\] ?|\d:\d\d\S* )"
)
# Each has one group: the signal, or in the last form the exit status.
FORMS = (
    rf"Fatal Python error: ({_IN_WORDS})",
    rf"({_IN_WORDS}) +\(core dumped\)",
    rf"{_SHELL}({_IN_WORDS})(?:$|  | python)",
    rf"^({_IN_WORDS}|{_NUMBERED})\s*$",
    r"code=(?:dumped|killed), (?:status|signal)=(\d+)/",
    r"(?:[Tt]erminated|[Kk]illed|interrupted|died|exited|[Rr]eceived|[Cc]aught)(?: by| with| on)?"
    rf"(?: fatal)? <?[Ss]ignal(?:s\.|:? )({_BY_NAME}|{_IN_WORDS}|\d+)",
    rf"process died due (?:to )?receiving signal ({_BY_NAME})",  # pystack
    rf"Unexpected ({_IN_WORDS}) encountered in worker",
    rf"({_BY_NAME})(?:\(-?\d+\)[,}}]|\)? received (?:by|at))",
    r": (segfault) at \w+ ip ",
    r"\b[Ee]xit(?:ed with(?: exit)?)? ?(?i:code|status)(?: *[:=])? *(-?\d+)\b",
)
_ANY_FORM = re.compile("|".join(FORMS))


def ending_in(line: str) -> Verdict | None:
    """Return the verdict on a line that says how a process ended, or None for any other."""
    for match in _ANY_FORM.finditer(line):
        ending = match[match.lastindex or 0]
        is_status = match.lastindex == len(FORMS)
        spelling = _signal_in_status(ending) if is_status else ending
        if spelling is None:
            return Verdict("error", f"exit status {ending}", (line,), is_symptom=True)
        name = _name_of_signal(spelling)
        if name:
            return _judge_signal(name, line)
    return None


def _signal_in_status(status: str) -> str | None:
    """Return the number of the signal that an exit status stands for, or None if it is plain.

    Python negates the number, and a shell adds 128. Success gives 0, which names no signal.
    """
    if -64 < int(status) <= 0:
        return status.lstrip("-")
    number = int(status) - 128
    if any(signal.number == number for signal in _SIGNALS.values()):
        return str(number)
    return None


def _name_of_signal(spelling: str) -> str | None:
    """Return the name of a known signal that is given by its name, its number or in words."""
    spelling = spelling.replace("segfault", "11")
    for name, (number, words) in _SIGNALS.items():
        if re.fullmatch(f"{name}|{number}|{words}(: {number})?", spelling, re.IGNORECASE):
            return name
    return None


def _judge_signal(name: str, line: str) -> Verdict:
    if name == "SIGKILL":  # memory is the usual reason, but only the kernel can confirm it
        return Verdict("host-oom", KILLED, (line,), is_symptom=True)
    outcome = {"SIGSEGV": "segfault", "SIGBUS": "shm"}.get(name, "error")
    return Verdict(outcome, name, (line,))
