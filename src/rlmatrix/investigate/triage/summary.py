"""A triage, in words and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rlmatrix.investigate.triage import excerpts
from rlmatrix.investigate.triage.advice import Advice, advise
from rlmatrix.investigate.triage.failure import read_verdict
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

_ONLY_TOLD = "This is told by the author, and not shown by a log."
_MOST_CELLS = 8
_LONGEST_LINE = 300


@dataclass(frozen=True)
class Triage:
    """All that was read from a text, and what the results and the known bugs say of it."""

    verdict: Verdict | None
    is_told: bool  # the verdict rests on the author's words alone
    reported: Reported
    rows: Rows
    advice: Advice
    is_cut_short: bool
    bug: Bug | None

    @classmethod
    def of(
        cls, stream: IO[bytes], cells: Sequence[CellResult], folders: Sequence[Path] = ()
    ) -> "Triage":
        """Triage a log or a report against these cells, which were read from those folders."""
        kept = excerpts.read(stream)
        lines = tidy(kept.text)
        verdict, is_told = read_verdict(lines, is_whole=not kept.is_cut_short)
        reported = reported_in(lines)
        rows = rows_for(reported)
        bug = None
        if verdict and not is_told:
            releases = [stack["torchrl"] for stack in reported.stacks if stack["torchrl"]]
            bug = bug_behind(verdict, lines, releases)
        return cls(
            verdict=verdict,
            is_told=is_told,
            reported=reported,
            rows=rows,
            advice=advise(verdict, reported, rows, cells, folders),
            is_cut_short=kept.is_cut_short,
            bug=bug,
        )

    @property
    def lines(self) -> list[str]:
        """The verdict's lines, shortened for display."""
        lines = self.verdict.lines if self.verdict else ()
        return [line.replace(AS_INSTALLED, 'File ".../')[:_LONGEST_LINE] for line in lines]

    def notes(self) -> Iterator[str]:
        """Yield warnings on what cannot be concluded from the text."""
        for changes in self.reported.changed_together():
            listed = " and ".join(
                f"{key} ({before}, {after})" for key, (before, after) in changes.items()
            )
            count = "Two" if len(changes) == 2 else len(changes)
            yield f"{count} things changed at once, so any of them may matter: {listed}."
        if self.is_cut_short:
            yield "The text has too many different messages; the earliest were passed over."

    def as_json(self) -> dict[str, Any]:
        """Return what `triage --json` prints."""
        verdict = self.verdict
        reported = self.reported
        advice = self.advice
        notes = list(self.notes())
        if self.is_told:
            notes.insert(0, _ONLY_TOLD)
        return {
            "outcome": verdict.outcome if verdict else None,
            "signature": verdict.signature if verdict else None,
            "bug": self.bug.id if self.bug else None,
            "lines": self.lines,
            "told": self.is_told,
            "stacks": reported.stacks,
            "driver": reported.drivers[0] if reported.drivers else None,
            "drivers": reported.drivers,
            "gpus": reported.gpus,
            "platforms": reported.platforms,
            "notes": notes,
            "same": [as_json.describe(cell) for cell in advice.same],
            "similar": [as_json.describe(cell) for cell in advice.similar],
            "nearest_pass": as_json.describe(advice.nearest_pass) if advice.nearest_pass else None,
            "try": advice.steps,
            "rows": "".join(f"{line}\n" for line in self.rows.lines),
        }

    def blocks(self) -> Iterator[Block]:
        """Yield the report, section by section."""
        yield from self._outcome_section()
        if self.bug:
            yield from _bug_section(self.bug)
        yield from self._setups_section()
        if self.verdict and self.verdict.outcome != "pass":
            yield Heading("In the results")
            yield Bullets(list(self._notes_on_results(self.verdict)))
        if self.advice.steps:
            yield Heading("What to try")
            yield Code([f"- {step}" for step in self.advice.steps])
        if self.rows.lines:
            yield Heading("Rows for matrix.yaml")
            yield Code(self.rows.lines, is_to_paste=True)

    def _outcome_section(self) -> Iterator[Block]:
        yield Heading("Outcome")
        if not self.verdict:
            yield Paragraph("The text shows neither a failure nor a run that finished.")
            return
        yield Paragraph(": ".join(filter(None, [self.verdict.outcome, self.verdict.signature])))
        if self.is_told:
            yield Paragraph(_ONLY_TOLD)
        yield Code(self.lines)

    def _setups_section(self) -> Iterator[Block]:
        reported = self.reported
        yield Heading("Named in the text")
        bullets = []
        if reported.setups:
            keys = (*CORE_AXES, "platform")
            rows = [[setup[key] or "?" for key in keys] for setup in reported.setups]
            yield Table([*labels.headers(CORE_AXES), "platform"], rows)
        else:
            bullets.append("Stack: not named")
        named = {"Driver": reported.drivers, "GPU": reported.gpus, "Platform": reported.platforms}
        for title, values in named.items():
            bullets.append(f"{title}: {', '.join(values) or 'not named'}")
        bullets += self.notes()
        yield Bullets(bullets)

    def _notes_on_results(self, verdict: Verdict) -> Iterator[str]:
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


def _bug_section(bug: Bug) -> Iterator[Block]:
    fix = f"Fixed in torchrl {bug.fixed_in}." if bug.fixed_in else "No release fixes it yet."
    yield Heading("It matches a known bug")
    yield Bullets(
        [
            f"{bug.id}: {bug.title}. {fix}",
            f"Way round: {bug.way_round}",
            f"More: `rlmatrix repro {bug.id} --issue`",
        ]
    )
