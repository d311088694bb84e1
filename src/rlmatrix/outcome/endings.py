"""How shells, launchers and debuggers say that a process ended."""

import re

from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome.rules import KILLED

_SIGNALS = {
    "SIGSEGV": (11, "segmentation fault"),
    "SIGBUS": (7, "bus error"),
    "SIGABRT": (6, "abort(?:ed| trap)?"),
    "SIGILL": (4, "illegal (?:hardware )?instruction"),
    "SIGFPE": (8, "floating.point exception"),
    "SIGKILL": (9, "killed"),
}
_IN_WORDS = f"(?i:{'|'.join(words for _, words in _SIGNALS.values())})"
# As macOS has it. A count, such as "killed: 0", is not that.
_NUMBERED = "|".join(f"{words.capitalize()}: {number}" for number, words in _SIGNALS.values())
_BY_NAME = "|".join(_SIGNALS)
_SHELL = (
    r"(?:(?:line \d+:|\[\d+\]\W?) +(?:\W )?(?:\d+ )?|\b\w{0,2}sh: |task \d+: |\] ?|\d:\d\d\S* )"
)
# Each has one group: the signal, or the exit status.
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
    for found in _ANY_FORM.finditer(line):
        said, is_status = found[found.lastindex or 0], found.lastindex == len(FORMS)
        if is_status and -64 < int(said) <= 0:
            said, is_status = said.lstrip("-"), False
        elif is_status and int(said) - 128 in (number for number, _ in _SIGNALS.values()):
            said, is_status = str(int(said) - 128), False
        if is_status:
            return Verdict("error", f"exit status {said}", (line,), is_symptom=True)
        for name, (number, words) in _SIGNALS.items():
            spellings = f"{name}|{number}|{words}(: {number})?"
            if re.fullmatch(spellings, said.replace("segfault", "11"), re.I):
                return of_signal(name, line)
    return None


def of_signal(name: str, line: str) -> Verdict:
    if name == "SIGKILL":  # memory is the usual reason, but only the kernel can confirm it
        return Verdict("host-oom", KILLED, (line,), is_symptom=True)
    return Verdict({"SIGSEGV": "segfault", "SIGBUS": "shm"}.get(name, "error"), name, (line,))
