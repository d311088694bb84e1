"""What a report's author says happened, for a text that shows no failure."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rlmatrix.investigate.triage.tidy import FENCE
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome.rules import KILLED, MILD_LEVEL

_GPU = r"(?:CUDA|GPU|VRAM|video|device)"
_RUNS_OUT = r"(?:out[ -]of[ -]memory|OOMs?)(?: errors?)?"
_LEAKS = r"(?:leak(?:s|age)?|(?:keeps )?(?:(?:grow|increas|climb)(?:e?s|ing)|go(?:es|ing) up))"
# The outcome, the signature, and people's words for it. The first that a sentence has wins.
_WORDS = (
    ("segfault", "SIGSEGV", r"seg(?:mentation)?[ -]?fault(?:s|ed|ing)?|SIGSEGV"),
    ("child-cuda", "CUDA after fork", r"re-?initiali[sz]e CUDA in (?:a )?forked subprocess"),
    ("shm", "SIGBUS", r"(?:a|with) \W?bus error|^\W*bus error|SIGBUS"),
    ("shm", "shared memory full", r"out of shared memory|/dev/shm (?:is full|fills up)"),
    ("fd-limit", "out of descriptors", r"too many open files|out of (?:file )?descriptors"),
    ("cuda-error", "illegal memory access", r"illegal memory access"),
    ("cuda-error", "device-side assert", r"device-side assert(?:ion)?(?: triggered)?"),
    (
        "gpu-oom",
        "CUDA out of memory",
        rf"{_GPU}(?: \w+){{0,2}} {_RUNS_OUT}|out of {_GPU} memory|out of VRAM"
        rf"|{_RUNS_OUT} on the GPU",
    ),
    ("leak", "GPU memory grows", rf"{_GPU}(?: memory)?(?: usage)? {_LEAKS}|leaks? {_GPU} memory"),
    ("leak", "memory grows", rf"(?:memory|RAM)(?: usage)? {_LEAKS}|leaks? memory"),
    (
        "child-cuda",
        "wrong values received",
        r"(?:CUDA|GPU) (?:tensor|parameter|weight)s? (?:\w+ ){1,3}(?:zeros?|zeroed(?: out)?)",
    ),
    (
        "host-oom",
        KILLED,
        r"(?-i:(?<= )\W?Killed)|(?:gets?|got|is|was) killed|OOM[ -]?kill(?:e[dr]|s)?",
    ),
    ("host-oom", "host out of memory", rf"out of (?:host memory|RAM)|{_RUNS_OUT}"),
    (
        "hang",
        "hang",
        r"hang(?:s|ing)?|hung|free?z(?:es?|ing)|frozen?|stuck|stall(?:s|ed)|deadlock(?:s|ed)?"
        r"|(?:blocks|waits) (?:for ?ever|indefinitely)|never (?:returns|finishes|ends|yields)",
    ),
)
# As the end of a phrase. In "segfault handler" or "bus error rate" it only qualifies a noun.
_ENDS_A_PHRASE = (
    r"(?=\W*$|[.,;:!)\"'`*]| [(-]| (?:when|while|in|inside|on|at|after|before|during|with|without"
    r"|and|but|if|as|every|for|from|by|once|because|due|using|unless|until|up|here|there|right"
    r"|about|around|within|somewhere|sometimes|again|whenever|waiting|forever|occurs?|happens?"
    r"|problems?|issues?|crash(?:es)?|bugs?|\w+ly)\b)"
)


class _Claim(NamedTuple):
    outcome: str
    signature: str
    pattern: re.Pattern[str]


_CLAIMS = [
    _Claim(outcome, signature, re.compile(rf"(?i)(?<![\w/=-])(?:{words}){_ENDS_A_PHRASE}"))
    for outcome, signature, words in _WORDS
]
_DENIAL = re.compile(
    r"(?i)\b(no|not|never|without|neither|nor|ruled out|whether|avoid\w*|prevent\w*|instead of"
    r"|rather than|fix(ed|es)?|used to|in case|may|might|could|would)\b|n't"
    r"|\b(if|unless)( \w+){0,2}\W*$"
)
# What is learnt gets stuck, frozen and killed too, in a program that runs well.
_OF_WHAT_IS_LEARNT = re.compile(
    r"(?i)\b(reward|return|score|loss|entropy|gradient|weight|param|parameter|layer|encoder"
    r"|backbone|critic|policy|agent|player|robot)(s|es)?"
    r"( (is|are|was|were|gets?|got|stays?|remains?|seems?|just|still|\w+ly))*"
    r" (stuck|frozen|stall\w+|killed)$"
)
_SETTING = re.compile(r"\s*[\"']?[a-z_][\w.-]*[\"']? ?[:=]|\W*\d|.*(::|\t| \| )")
A_PERSON = re.compile(r"\b(I|[Ww]e|[Mm]y|[Oo]ur)\b(?![/\d])|^#+ |^\[BUG\]")


def claimed_failure(lines: list[str], *, needs_an_author: bool) -> Verdict | None:
    """Return the first failure that a sentence of the text claims.

    `needs_an_author` is for a text that may be all a program's own sentences. It then counts only
    with a sign that a person wrote in it.
    """
    if needs_an_author and not _has_an_author(lines):
        return None
    for sentence in _statements(lines):
        for claim in _CLAIMS:
            for match in claim.pattern.finditer(sentence):
                is_about_learning = _OF_WHAT_IS_LEARNT.search(sentence, 0, match.end())
                if not is_about_learning and not is_denied(sentence, match.start()):
                    return Verdict(claim.outcome, claim.signature, (sentence,))
    return None


def _has_an_author(lines: list[str]) -> bool:
    return FENCE in lines or any(map(A_PERSON.search, lines))


def is_denied(sentence: str, position: int) -> bool:
    """Whether the clause that leads up to this position denies or doubts what comes there."""
    clause = re.split(r"[,;.] | but | and | so ", sentence[:position])[-1]
    return bool(_DENIAL.search(clause))


def prose_in(lines: list[str]) -> dict[int, str]:
    """Return the lines that a person may have written, by their numbers."""
    prose = {}
    for number, line in outside_fences(lines):
        is_output = line.startswith("    ") or MILD_LEVEL.search(line)
        words = re.findall(r"(?<!\S)[A-Za-z']+(?![\w=/])", line)
        has_words = len(words) > 2 or line[:1] in "#["
        without_list_number = re.sub(r"^\d\. ", "", line)
        if has_words and not is_output and not _SETTING.match(without_list_number):
            prose[number] = line
    return prose


def outside_fences(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines that are in no block of code, with their numbers."""
    is_fenced = False
    for number, line in enumerate(lines):
        if line == FENCE:
            is_fenced = not is_fenced
        if not is_fenced:
            yield number, line


def _statements(lines: list[str]) -> Iterator[str]:
    """Yield the sentences of the prose that are not questions."""
    for line in prose_in(lines).values():
        for sentence in re.split(r"(?<=[.!?])\s+", line.strip()):
            if not sentence.endswith("?"):
                yield sentence
