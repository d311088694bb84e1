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


def of_traceback(text: str, types: Sequence[str] = ()) -> Verdict:
    """Of one exception as Python prints it. `types` are its class and that one's bases."""
    lines = tracebacks.lines_of(text)
    found = tracebacks.chains(lines, is_one=True)
    return of_chain(found[0], types) if found else Verdict("error", "exception", (*lines[-3:],))


def of_chain(chain: list[Raised], types: Sequence[str] = ()) -> Verdict:
    """One of a known kind decides wherever it is. Otherwise the root of the last one does: an
    exception that was merely being handled is often a failed first try."""
    outermost = next(each for each in reversed(chain) if each.link != "quoted")
    chain = _unwrapped(chain, outermost, types)
    verdicts = [_of_one(each, types if each is outermost else ()) for each in chain]
    root = max(i for i, each in enumerate(chain) if not i or each.link != "cause")

    def rank(index: int) -> tuple[bool, bool, bool, int]:
        verdict = verdicts[index]
        has_kind = verdict.outcome not in ("error", "environment")
        return verdict.is_symptom, not has_kind, not has_kind and index < root, index

    chosen = min(range(len(chain)), key=rank)
    others = dict.fromkeys(one_line(each.headline, 200) for each in (chain[0], outermost))
    others.pop(one_line(chain[chosen].headline, 200), None)
    # A manager's RemoteError begins with a row of dashes.
    related = (f"in the same chain: {each.rstrip(':- ')}" for each in others if each)
    return replace(verdicts[chosen], lines=(*related, *verdicts[chosen].lines))


def _unwrapped(chain: list[Raised], outermost: Raised, types: Sequence[str]) -> list[Raised]:
    """A quoted traceback stands for the exception that quotes it, unless that is an assertion."""
    kept: list[Raised] = []
    for each in chain:
        if each.link != "quoted":
            kept.append(each)
        elif "AssertionError" not in (kept[-1].type, *(types if kept[-1] is outermost else ())):
            kept[-1] = replace(each, link=kept[-1].link) if each.type else kept[-1]
    return kept


def _of_one(raised: Raised, types: Sequence[str]) -> Verdict:
    where = signature.innermost(reversed(raised.calls))
    said = raised.headline if raised.message else ": ".join([raised.type, *raised.more[:1]])
    lines = (*raised.frames[-_FRAME_LINES_SHOWN:], said or "(the traceback is cut short)")
    names = [raised.type, raised.type.rpartition(".")[2], *types]
    if rule := rule_for(raised, names):
        name = signature.compose(rule.name_for(raised.message), where)
        return Verdict(rule.outcome, name, lines, is_symptom=rule.is_symptom)
    if _MISSING_NAME.match(raised.message) and _IMPORTING_THE_STACK.fullmatch(where or ""):
        what = f"{STACK_MISMATCH}: {signature.message(raised.headline).partition(': ')[2]}"
        return Verdict("environment", signature.compose(what, where), lines)
    ended = None if _quotes_data(names) else ending_in(raised.message)
    if ended and ended.outcome != "error":
        return replace(ended, lines=lines, is_symptom=True)  # of another process, so not here
    name = signature.compose(signature.message(raised.headline) or "exception", where)
    says_nothing = not raised.type or bool(SYMPTOMS.search(raised.headline))
    return Verdict("error", name, lines, is_symptom=says_nothing)


def _quotes_data(names: Sequence[str]) -> bool:
    return any(map(QUOTES_DATA.fullmatch, names))


def rule_for(raised: Raised, names: Sequence[str] = ()) -> Rule | None:
    # What follows an errno is a file's name.
    errno = _ERRNO.match(raised.message)
    message = errno[0] if errno else "\n".join([raised.message, *raised.more])
    context, is_data = "\n".join([raised.message, *raised.frames]), _quotes_data(names)
    for rule in MESSAGES:
        fits = any(re.fullmatch(rule.type, each) for each in names) if rule.type else not is_data
        if fits and rule.as_clause.search(message) and re.search(rule.within, context):
            files = [path for path, _ in raised.calls]
            if rule.name != BINARY_MISMATCH or libraries.is_of_the_stack(message, files):
                return rule
    return None
