"""The gate's answer in words: what it is, why, and what to do next."""

from typing import Any

from rlmatrix.model.text import one_line, plural
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Paragraph
from rlmatrix.results.cells import grouped
from rlmatrix.results.gate import Answer, Judgement, Reason

_NAMES = {Answer.NO_WORSE: "no worse", Answer.WORSE: "worse", Answer.CANNOT_TELL: "cannot tell"}
_MOST_REASONS = 5


def summary(judgement: Judgement) -> str:
    """Return the answer for a terminal, with a line for each reason."""
    heading = f"the gate: {_NAMES[judgement.answer]} (exit status {judgement.answer:d})"
    return "\n  ".join([heading, *_explanation(judgement)])


def doubts(judgement: Judgement) -> list[Block]:
    """Return blocks that say why the gate cannot tell, if that is its answer."""
    if judgement.answer is not Answer.CANNOT_TELL:
        return []
    return [
        Paragraph("The gate cannot tell whether this is worse:"),
        Bullets(_explanation(judgement)),
    ]


def describe(judgement: Judgement) -> dict[str, Any]:
    """Return the answer as the JSON of `diff` has it."""
    reasons = [
        {
            "answer": _NAMES[reason.answer],
            "cell": _subject(reason),
            "reason": reason.text,
            "next_step": reason.next_step,
        }
        for reason in judgement.reasons
    ]
    return {"answer": _NAMES[judgement.answer], "reasons": reasons}


def _explanation(judgement: Judgement) -> list[str]:
    """Return a line for each reason that decided, and one line for cells that share a reason."""
    deciding = [reason for reason in judgement.reasons if reason.answer is judgement.answer]
    groups = list(grouped(deciding, lambda reason: reason.text).values())
    lines = []
    for group in groups[:_MOST_REASONS]:
        names = [_subject(reason) for reason in group]
        subjects = list(dict.fromkeys(name for name in names if name))
        line = one_line(group[0].text)
        if len(subjects) > 1:
            line = f"{subjects[0]}, and {len(subjects) - 1} more: {line}"
        elif subjects:
            line = f"{subjects[0]}: {line}"
        lines.append(line)
    if len(groups) > _MOST_REASONS:
        lines.append(f"and {plural(len(groups) - _MOST_REASONS, 'more reason')}")
    if judgement.answer is Answer.CANNOT_TELL:
        steps = dict.fromkeys(reason.next_step for reason in deciding if reason.next_step)
        lines += [f"Next: {step}." for step in steps]
    return lines


def _subject(reason: Reason) -> str | None:
    """Name the cell or the test that a reason is about, if it is about one."""
    if not reason.setup:
        return None
    name = labels.cell_name(reason.setup)
    return f"{reason.test} in {name}" if reason.test else name
