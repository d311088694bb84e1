"""The kind, the signature and the deciding lines of an exception."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rlmatrix.model.text import one_line
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import libraries, signature, tracebacks
from rlmatrix.outcome.endings import ending_in
from rlmatrix.outcome.rules import (
    BINARY_MISMATCH,
    MESSAGES,
    QUOTES_DATA,
    STACK_MISMATCH,
    SYMPTOMS,
    Rule,
)
from rlmatrix.outcome.tracebacks import Raised

_FRAME_LINES_SHOWN = 8
_ERRNO = re.compile(r"\[Errno \d+\]")
_MISSING_NAME = re.compile(r"cannot import name|No module named|module '[\w.]+' has no attribute")
_IMPORTING_THE_STACK = re.compile(r"(torch|torchrl|torchvision|torchaudio|tensordict)\.<module>")


def judge_traceback(text: str, types: Sequence[str] = ()) -> Verdict:
    """Return the verdict on one exception as Python prints it.

    `types` are its class and that one's bases.
    """
    lines = tracebacks.lines_of(text)
    chains = tracebacks.find_chains(lines, is_one_exception=True)
    if not chains:
        return Verdict("error", "exception", tuple(lines[-3:]))
    return judge_chain(chains[0], types)


def judge_chain(chain: list[Raised], types: Sequence[str] = ()) -> Verdict:
    """Return the verdict on the exception that decides a chain, with a line on its other ends."""
    outermost = [raised for raised in chain if raised.link != "quoted"][-1]
    chain = _unwrap_quoted(chain, outermost, types)
    verdicts = [_judge_exception(raised, types if raised is outermost else ()) for raised in chain]
    deciding = _deciding_index(chain, verdicts)
    deciding_headline = one_line(chain[deciding].headline, 200)
    end_headlines = [one_line(raised.headline, 200) for raised in (chain[0], outermost)]
    related = []
    for headline in dict.fromkeys(end_headlines):
        if headline and headline != deciding_headline:
            # A manager's RemoteError begins with a row of dashes.
            related.append(f"in the same chain: {headline.rstrip(':- ')}")
    verdict = verdicts[deciding]
    return replace(verdict, lines=(*related, *verdict.lines))


def _deciding_index(chain: list[Raised], verdicts: list[Verdict]) -> int:
    """Return the index of the exception that decides a chain.

    One of a known kind decides wherever it is. Otherwise the root cause of the last one does: an
    exception that was merely being handled is often a failed first try.
    """
    root = len(chain) - 1
    while root > 0 and chain[root].link == "cause":
        root -= 1

    def rank(index: int) -> tuple[bool, bool, bool, int]:
        verdict = verdicts[index]
        lacks_a_kind = verdict.outcome in ("error", "environment")
        was_only_handled = lacks_a_kind and index < root
        return verdict.is_symptom, lacks_a_kind, was_only_handled, index

    return min(range(len(chain)), key=rank)


def _unwrap_quoted(chain: list[Raised], outermost: Raised, types: Sequence[str]) -> list[Raised]:
    """Put each quoted traceback in the place of the exception that quotes it.

    An assertion keeps its place.
    """
    kept: list[Raised] = []
    for raised in chain:
        if raised.link != "quoted":
            kept.append(raised)
            continue
        quoting = kept[-1]
        quoting_types = [quoting.type]
        if quoting is outermost:
            quoting_types += types
        if raised.type and "AssertionError" not in quoting_types:
            kept[-1] = replace(raised, link=quoting.link)
    return kept


def _judge_exception(raised: Raised, types: Sequence[str]) -> Verdict:
    where = signature.innermost(reversed(raised.calls))
    lines = _deciding_lines(raised)
    type_names = [raised.type, raised.type.rpartition(".")[2], *types]
    rule = rule_for(raised, type_names)
    if rule:
        name = signature.compose(rule.name_for(raised.message), where)
        return Verdict(rule.outcome, name, lines, is_symptom=rule.is_symptom)
    if _MISSING_NAME.match(raised.message) and _IMPORTING_THE_STACK.fullmatch(where or ""):
        what = f"{STACK_MISMATCH}: {signature.message(raised.headline).partition(': ')[2]}"
        return Verdict("environment", signature.compose(what, where), lines)
    ending = None if _quotes_data(type_names) else ending_in(raised.message)
    if ending and ending.outcome != "error":
        return replace(ending, lines=lines, is_symptom=True)  # of another process, so not here
    name = signature.compose(signature.message(raised.headline) or "exception", where)
    says_nothing = not raised.type or bool(SYMPTOMS.search(raised.headline))
    return Verdict("error", name, lines, is_symptom=says_nothing)


def _deciding_lines(raised: Raised) -> tuple[str, ...]:
    """Return the innermost frames and the headline, whose message may start on the next line."""
    headline = raised.headline
    if not raised.message and raised.more:
        headline = f"{raised.type}: {raised.more[0]}"
    return (*raised.frames[-_FRAME_LINES_SHOWN:], headline or "(the traceback is cut short)")


def _quotes_data(type_names: Sequence[str]) -> bool:
    return any(QUOTES_DATA.fullmatch(name) for name in type_names)


def rule_for(raised: Raised, type_names: Sequence[str] = ()) -> Rule | None:
    """Return the first rule that fits an exception whose class goes by these names."""
    # What follows an errno is a file's name.
    errno = _ERRNO.match(raised.message)
    message = errno[0] if errno else "\n".join([raised.message, *raised.more])
    context = "\n".join([raised.message, *raised.frames])
    is_data = _quotes_data(type_names)
    for rule in MESSAGES:
        if rule.type:
            type_fits = any(re.fullmatch(rule.type, name) for name in type_names)
        else:
            type_fits = not is_data
        if type_fits and rule.as_clause.search(message) and re.search(rule.within, context):
            files = [call.path for call in raised.calls]
            if rule.name != BINARY_MISMATCH or libraries.is_of_the_stack(message, files):
                return rule
    return None
