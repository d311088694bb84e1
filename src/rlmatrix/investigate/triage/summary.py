"""A triage, in words and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rlmatrix.investigate.triage import excerpts
from rlmatrix.investigate.triage.advice import Advice, advise
from rlmatrix.investigate.triage.failure import verdict_on
from rlmatrix.investigate.triage.known import bug_behind
from rlmatrix.investigate.triage.rows import Rows, rows_for
from rlmatrix.investigate.triage.setups import Reported, reported_in
from rlmatrix.investigate.triage.tidy import AS_INSTALLED, tidy
from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import CORE_AXES
from rlmatrix.model.verdict import Verdict
from rlmatrix.report import as_json, labels, layout
from rlmatrix.report.document import Block, Bullets, Code, Heading, Paragraph, Table
from rlmatrix.results.cells import CellResult

_TOLD = "This is told by the author, and not shown by a log."
_MOST_CELLS, _LONGEST_LINE = 8, 300


@dataclass(frozen=True)
class Triage:
    verdict: Verdict | None
    is_told: bool
    reported: Reported
    rows: Rows
    advice: Advice
    is_cut_short: bool
    bug: Bug | None

    @classmethod
    def of(
        cls, stream: IO[bytes], cells: Sequence[CellResult], folders: Sequence[Path] = ()
    ) -> "Triage":
        read = excerpts.read(stream)
        lines = tidy(read.text)
        verdict, is_told = verdict_on(lines, is_whole=not read.is_cut_short)
        reported = reported_in(lines)
        rows = rows_for(reported)
        releases = [release for stack in reported.stacks if (release := stack["torchrl"])]
        bug = bug_behind(verdict, lines, releases) if verdict and not is_told else None
        advice = advise(verdict, reported, rows, cells, folders)
        return cls(verdict, is_told, reported, rows, advice, read.is_cut_short, bug)

    @property
    def lines(self) -> list[str]:
        lines = self.verdict.lines if self.verdict else ()
        return [line.replace(AS_INSTALLED, 'File ".../')[:_LONGEST_LINE] for line in lines]

    def notes(self) -> Iterator[str]:
        for changed in self.reported.changed_together():
            listed = " and ".join(f"{key} ({a}, {b})" for key, (a, b) in changed.items())
            count = "Two" if len(changed) == 2 else len(changed)
            yield f"{count} things changed at once, so any of them may matter: {listed}."
        if self.is_cut_short:
            yield "The text has too many different messages; the earliest were passed over."

    def as_json(self) -> dict[str, Any]:
        verdict, reported, advice = self.verdict, self.reported, self.advice
        return {
            "outcome": verdict and verdict.outcome,
            "signature": verdict and verdict.signature,
            "bug": self.bug and self.bug.id,
            "lines": self.lines,
            "told": self.is_told,
            "stacks": reported.stacks,
            "driver": next(iter(reported.drivers), None),
            "drivers": reported.drivers,
            "gpus": reported.gpus,
            "platforms": reported.platforms,
            "notes": [*[_TOLD] * self.is_told, *self.notes()],
            "same": [as_json.describe(cell) for cell in advice.same],
            "similar": [as_json.describe(cell) for cell in advice.similar],
            "nearest_pass": advice.nearest_pass and as_json.describe(advice.nearest_pass),
            "try": advice.steps,
            "rows": "".join(f"{line}\n" for line in self.rows.lines),
        }

    def blocks(self) -> Iterator[Block]:
        yield Heading("Outcome")
        if verdict := self.verdict:
            yield Paragraph(": ".join(filter(None, [verdict.outcome, verdict.signature])))
            yield from [Paragraph(_TOLD)] * self.is_told
            yield Code(self.lines)
        else:
            yield Paragraph("The text shows neither a failure nor a run that finished.")
        if bug := self.bug:
            fix = (
                f"Fixed in torchrl {bug.fixed_in}." if bug.fixed_in else "No release fixes it yet."
            )
            way_round, more = (
                f"Way round: {bug.way_round}",
                f"More: `rlmatrix repro {bug.id} --issue`",
            )
            yield Heading("It matches a known bug")
            yield Bullets([f"{bug.id}: {bug.title}. {fix}", way_round, more])
        yield from self._named()
        if verdict and verdict.outcome != "pass":
            yield Heading("In the results")
            yield Bullets(list(self._results(verdict)))
        if self.advice.steps:
            yield Heading("What to try")
            yield Code([f"- {step}" for step in self.advice.steps])
        if self.rows.lines:
            yield Heading("Rows for matrix.yaml")
            yield Code(self.rows.lines, is_to_paste=True)

    def _named(self) -> Iterator[Block]:
        reported = self.reported
        yield Heading("Named in the text")
        if reported.setups:
            rows = [
                [each[key] or "?" for key in (*CORE_AXES, "platform")] for each in reported.setups
            ]
            yield Table([*labels.headers(CORE_AXES), "platform"], rows)
        lists = {"Driver": reported.drivers, "GPU": reported.gpus, "Platform": reported.platforms}
        named = [f"{name}: {', '.join(values) or 'not named'}" for name, values in lists.items()]
        yield Bullets([*(["Stack: not named"] * (not reported.setups)), *named, *self.notes()])

    def _results(self, verdict: Verdict) -> Iterator[str]:
        advice = self.advice
        cells = advice.same or advice.similar
        relation = "The same signature" if advice.same else "The same failure, in another function"
        for cell in cells[:_MOST_CELLS]:
            yield f"{relation}: {labels.cell_name(cell.setup)}, {labels.result(cell)}"
        if len(cells) > _MOST_CELLS:
            yield f"And in {len(cells) - _MOST_CELLS} more cells."
        if not cells:
            yield "No cell has this failure, so no pass there speaks against it."
        elif passing := advice.nearest_pass:
            yield f"The nearest pass: {labels.cell_name(passing.setup)}, {labels.result(passing)}"
        elif advice.same:
            yield "No other stack is known to pass that workload on that driver."
        if verdict.outcome == "segfault":
            yield layout.SIMULATED
