"""What a bisection found, in words and as JSON."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from rlmatrix.investigate.bisect.commits import Commit
from rlmatrix.investigate.bisect.search import RAREST, Answer, Tally
from rlmatrix.model.stack import axes_of
from rlmatrix.report import labels, layout
from rlmatrix.report.document import Block, Bullets, Code, Heading, Paragraph, Table
from rlmatrix.results.cells import CellResult


@dataclass(frozen=True)
class Tried:
    version: str
    tally: Tally
    cell: CellResult | None
    obstacle: str
    commit: Commit | None = None

    @property
    def name(self) -> str:
        return self.version[:9] if self.commit else self.version

    def precedes(self, other: "Tried") -> bool:
        """Of two neighbours."""
        if other.commit:
            return self.version in other.commit.parents
        return Version(self.version) < Version(other.version)

    @property
    def skipped_because(self) -> str | None:
        if not self.tally.is_skipped:
            return None
        if not self.cell:
            return self.obstacle
        others = [
            f"it fails in another way, or the signature changed: {each.signature}"
            for each in self.cell.failures
        ]
        return [*others, *self.cell.reasons][0]

    @property
    def result(self) -> str:
        if self.skipped_because:
            return f"skipped: {self.skipped_because}"
        if not self.cell or not self.cell.records:
            return "not needed"
        if not self.cell.cases:
            return labels.result(self.cell)
        # A count of findings would look the same on a good release that has another one.
        counts = {
            "fails": self.tally.failures,
            "passes": self.tally.passes,
            "tells nothing": self.tally.inconclusive,
        }
        total = sum(counts.values())
        return ", ".join(f"{name} {count}/{total}" for name, count in counts.items() if count)


@dataclass(frozen=True)
class Conclusion:
    axis: str
    signature: str | None
    releases: Sequence[Tried]  # from the good end
    answer: Answer
    renamed: Sequence[str] = ()
    next_command: str | None = None

    @property
    def change(self) -> str:
        nearer_good, bad = self.releases[self.answer.first_bad - 1], self.neighbours[1]
        return "introduced" if nearer_good.precedes(bad) else "fixed"

    @property
    def suspects(self) -> list[Tried]:
        """Oldest first. Several, where releases between the neighbours could not be tried."""
        span = self.releases[self.answer.last_good : self.answer.first_bad + 1]
        newer = [b if a.precedes(b) else a for a, b in itertools.pairwise(span)]
        return newer if self.change == "introduced" else newer[::-1]

    @property
    def merged_branch(self) -> tuple[str, str] | None:
        """If the culprit is a merge: its parents, as a good and a bad end."""
        if self.answer.kind != "found" or len(self.suspects) > 1:
            return None
        good, bad = (each.version for each in self.neighbours)
        merge = self.suspects[0].commit
        for other in (each for each in (merge.parents if merge else ()) if each not in (good, bad)):
            return (good, other) if self.change == "introduced" else (other, bad)
        return None

    def moved(self, releases: Sequence[Tried]) -> dict[str, list[str]]:
        stacks = [each.cell.setup.stack for each in releases if each.cell and each.cell.trials]
        values = {
            axis: list(dict.fromkeys(s[axis] or "" for s in stacks)) for axis in axes_of(stacks)
        }
        return {axis: each for axis, each in values.items() if axis != self.axis and len(each) > 1}

    @property
    def neighbours(self) -> tuple[Tried, Tried]:
        return self.releases[self.answer.last_good], self.releases[self.answer.first_bad]

    def headline(self) -> str:
        axis, kind = self.axis, self.answer.kind
        if kind == "end cannot run":
            end = self.releases[self.answer.first_bad]
            return f"{axis} {end.name} tells nothing; choose another end: {end.skipped_because}"
        if kind == "good end fails":
            return f"{axis} {self.releases[0].name}, the good end, fails too: {self.signature}"
        if kind == "bad end passes":
            bad = self.releases[-1]
            return (
                f"{axis} {bad.name}, the bad end, did not show the failure in "
                f"{bad.tally.trials} trials, which rules out a rate of {RAREST:.0%}"
            )
        good, bad = self.neighbours
        confidence = math.floor(self.answer.confidence * 1000) / 10
        if kind == "unsure":
            return (
                f"not settled: {good.name} as the nearest good {axis} and {bad.name} as the "
                f"nearest bad one have a confidence of only {confidence:g}%. Run it again to go on"
            )
        suspects = " or ".join(each.name for each in self.suspects)
        return (
            f"{axis} {suspects} {self.change} it: {bad.name} fails "
            f"{bad.tally.failures}/{bad.tally.trials} and {good.name} passes "
            f"{good.tally.passes}/{good.tally.trials}. Confidence: {confidence:g}%, if all bad "
            f"{'commits' if bad.commit else 'releases'} fail at one rate"
        )

    def blocks(self) -> Iterator[Block]:
        cells = [each.cell for each in self.releases if each.cell]
        yield Heading("Bisection")
        notes = [f"{self.headline()}."]
        if cells:
            where = f"{cells[0].setup.scenario} [{labels.site(cells[0].setup)}]"
            notes.append(f"Followed in {where}: {self.signature or '-'}")
        notes += self._changes_of_signature()
        if self.answer.kind == "found":
            notes += self._what_moved()
        yield Bullets(notes)
        axes = list(dict.fromkeys([*axes_of(cell.setup.stack for cell in cells), self.axis]))
        rows = [[*self._columns(each, axes), each.result] for each in self._listed()]
        yield Table([*labels.headers(axes), "result"], rows)
        if any(cell.setup.simulated for cell in cells):
            yield Paragraph(layout.SIMULATED)
        for commit in self._culprits():
            yield Code([f"{commit.id} {commit.subject}", *filter(None, [commit.link])], True)
        if self.next_command:
            yield from (Paragraph("To go on to the commit:"), Code([self.next_command]))

    def _listed(self) -> list[Tried]:
        if self.releases[0].commit:
            return [each for each in self.releases if each.cell or each.skipped_because]
        return sorted(self.releases, key=lambda each: Version(each.version))

    def _culprits(self) -> list[Commit]:
        suspects = self.suspects if self.answer.kind == "found" else ()
        return [each.commit for each in suspects if each.commit]

    def _changes_of_signature(self) -> Iterator[str]:
        for signature in self.renamed:
            showing = (
                each.name
                for each in self.releases
                if each.cell and any(f.signature == signature for f in each.cell.failures)
            )
            yield (
                f"The signature changed: in {', '.join(showing)} it is {signature}. If that is "
                "another failure, give the whole of the first as --signature."
            )

    def _what_moved(self) -> Iterator[str]:
        def listed(moved: dict[str, list[str]]) -> str:
            return "; ".join(f"{axis} {', '.join(values)}" for axis, values in moved.items())

        if between := self.moved(self.neighbours):
            yield f"These had to move between the two, and may be the cause: {listed(between)}."
        else:
            yield "No other axis differs between the two."
        elsewhere = {a: v for a, v in self.moved(self.releases).items() if a not in between}
        if elsewhere:
            yield f"Elsewhere in the search these had to move: {listed(elsewhere)}."

    def _columns(self, release: Tried, axes: Sequence[str]) -> list[str]:
        if release.cell:
            return labels.stack_columns(release.cell.setup.stack, axes)
        return [release.name if axis == self.axis else "" for axis in axes]

    def as_json(self) -> dict[str, Any]:
        found = self.answer.kind == "found"
        good, bad = self.neighbours
        return {
            "axis": self.axis,
            "signature": self.signature,
            "renamed": [*self.renamed],
            "result": self.change if found else self.answer.kind,
            "releases": [each.version for each in self.suspects] if found else [],
            "commits": [
                {"id": e.id, "subject": e.subject, "link": e.link} for e in self._culprits()
            ],
            "next": self.next_command,
            "good": good.version if found else None,
            "bad": bad.version if found else None,
            "confidence": round(self.answer.confidence, 4),
            "moved": self.moved(self.neighbours) if found else {},
            "tried": [
                {
                    "version": each.version,
                    "stack": each.cell and each.cell.setup.stack.as_json(),
                    "failures": each.tally.failures,
                    "passes": each.tally.passes,
                    "skipped": each.skipped_because,
                }
                for each in self.releases
            ],
        }
