"""What a bisection found, in words and as JSON."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from packaging.version import Version

from rlmatrix.investigate.bisect.commits import Commit
from rlmatrix.investigate.bisect.search import RAREST, Answer, Tally
from rlmatrix.model.stack import axes_of
from rlmatrix.report import labels, layout
from rlmatrix.report.document import Block, Bullets, Code, Heading, Paragraph, Table
from rlmatrix.results.cells import CellResult


@dataclass(frozen=True)
class Tried:
    """A release or a commit, with what the search learnt of it."""

    version: str
    tally: Tally
    cell: CellResult | None
    obstacle: str
    commit: Commit | None = None

    @property
    def name(self) -> str:
        return self.version[:9] if self.commit else self.version

    def precedes(self, other: "Tried") -> bool:
        """Whether this is older than the other, which must be its neighbour in the search."""
        if other.commit:
            return self.version in other.commit.parents
        return Version(self.version) < Version(other.version)

    @property
    def skipped_because(self) -> str | None:
        """Why it tells nothing, or None if it was not skipped."""
        if not self.tally.is_skipped:
            return None
        if not self.cell:
            return self.obstacle
        other_failures = [
            f"it fails in another way, or the signature changed: {failure.signature}"
            for failure in self.cell.failures
        ]
        reasons = [*other_failures, *self.cell.reasons]
        return reasons[0]

    @property
    def result(self) -> str:
        """Its entry in the table's last column."""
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


class Neighbours(NamedTuple):
    """The good and the bad release that are nearest to each other."""

    good: Tried
    bad: Tried


@dataclass(frozen=True)
class Conclusion:
    """The search's answer, with the releases that its numbers stand for."""

    axis: str
    signature: str | None
    releases: Sequence[Tried]  # from the good end
    answer: Answer
    renamed: Sequence[str] = ()  # the failure's other signatures
    next_command: str | None = None

    @property
    def is_found(self) -> bool:
        return self.answer.kind == "found"

    @property
    def neighbours(self) -> Neighbours:
        answer = self.answer
        return Neighbours(self.releases[answer.last_good], self.releases[answer.first_bad])

    @property
    def change(self) -> str:
        """What the culprit did to the failure: "introduced" or "fixed"."""
        nearer_the_good_end = self.releases[self.answer.first_bad - 1]
        return "introduced" if nearer_the_good_end.precedes(self.neighbours.bad) else "fixed"

    @property
    def suspects(self) -> list[Tried]:
        """The releases that may have made the change, oldest first.

        There are several where releases between the neighbours could not be tried.
        """
        span = self.releases[self.answer.last_good : self.answer.first_bad + 1]
        newer_of_each_pair = [
            second if first.precedes(second) else first
            for first, second in itertools.pairwise(span)
        ]
        return newer_of_each_pair if self.change == "introduced" else newer_of_each_pair[::-1]

    @property
    def merged_branch(self) -> tuple[str, str] | None:
        """The culprit's parents as a good and a bad end, or None unless it is a merge."""
        if not self.is_found or len(self.suspects) > 1:
            return None
        culprit = self.suspects[0].commit
        if not culprit:
            return None
        good, bad = self.neighbours
        for parent in culprit.parents:
            if parent in (good.version, bad.version):
                continue
            if self.change == "introduced":
                return good.version, parent
            return parent, bad.version
        return None

    def headline(self) -> str:
        """Return the answer in a sentence or two, without the last full stop."""
        axis = self.axis
        kind = self.answer.kind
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
        suspects = " or ".join(suspect.name for suspect in self.suspects)
        return (
            f"{axis} {suspects} {self.change} it: {bad.name} fails "
            f"{bad.tally.failures}/{bad.tally.trials} and {good.name} passes "
            f"{good.tally.passes}/{good.tally.trials}. Confidence: {confidence:g}%, if all bad "
            f"{'commits' if bad.commit else 'releases'} fail at one rate"
        )

    def blocks(self) -> Iterator[Block]:
        """Yield the report: the answer, a table of what was tried, and where to go from there."""
        cells = [release.cell for release in self.releases if release.cell]
        yield Heading("Bisection")
        yield Bullets(self._notes(cells))
        yield self._table(cells)
        if any(cell.setup.simulated for cell in cells):
            yield Paragraph(layout.SIMULATED)
        for commit in self._culprits():
            lines = [f"{commit.id} {commit.subject}"]
            if commit.link:
                lines.append(commit.link)
            yield Code(lines, is_to_paste=True)
        if self.next_command:
            yield Paragraph("To go on to the commit:")
            yield Code([self.next_command])

    def _notes(self, cells: Sequence[CellResult]) -> list[str]:
        notes = [f"{self.headline()}."]
        if cells:
            where = f"{cells[0].setup.scenario} [{labels.driver_and_engine(cells[0].setup)}]"
            notes.append(f"Followed in {where}: {self.signature or '-'}")
        notes += self._notes_on_renaming()
        if self.is_found:
            notes += self._notes_on_moved_axes()
        return notes

    def _notes_on_renaming(self) -> Iterator[str]:
        for signature in self.renamed:
            names = []
            for release in self.releases:
                failures = release.cell.failures if release.cell else []
                if any(failure.signature == signature for failure in failures):
                    names.append(release.name)
            yield (
                f"The signature changed: in {', '.join(names)} it is {signature}. If that is "
                "another failure, give the whole of the first as --signature."
            )

    def _notes_on_moved_axes(self) -> Iterator[str]:
        def listed(moved: dict[str, list[str]]) -> str:
            return "; ".join(f"{axis} {', '.join(values)}" for axis, values in moved.items())

        between = self._moved_axes(self.neighbours)
        if between:
            yield f"These had to move between the two, and may be the cause: {listed(between)}."
        else:
            yield "No other axis differs between the two."
        anywhere = self._moved_axes(self.releases)
        elsewhere = {axis: values for axis, values in anywhere.items() if axis not in between}
        if elsewhere:
            yield f"Elsewhere in the search these had to move: {listed(elsewhere)}."

    def _moved_axes(self, releases: Sequence[Tried]) -> dict[str, list[str]]:
        """Return the other axes on which these releases' trials differ, each with its values."""
        cells = [release.cell for release in releases if release.cell]
        stacks = [cell.setup.stack for cell in cells if cell.trials]
        moved = {}
        for axis in axes_of(stacks):
            values = list(dict.fromkeys(stack[axis] or "" for stack in stacks))
            if axis != self.axis and len(values) > 1:
                moved[axis] = values
        return moved

    def _table(self, cells: Sequence[CellResult]) -> Table:
        axes = axes_of(cell.setup.stack for cell in cells)
        if self.axis not in axes:
            axes = [*axes, self.axis]
        rows = [[*self._columns(release, axes), release.result] for release in self._listed()]
        return Table([*labels.headers(axes), "result"], rows)

    def _listed(self) -> list[Tried]:
        """Return the table's releases, oldest first. Of commits, return only those tried."""
        if self.releases[0].commit:
            return [tried for tried in self.releases if tried.cell or tried.skipped_because]
        return sorted(self.releases, key=lambda release: Version(release.version))

    def _columns(self, release: Tried, axes: Sequence[str]) -> list[str]:
        if release.cell:
            return labels.stack_columns(release.cell.setup.stack, axes)
        return [release.name if axis == self.axis else "" for axis in axes]

    def _culprits(self) -> list[Commit]:
        if not self.is_found:
            return []
        return [suspect.commit for suspect in self.suspects if suspect.commit]

    def as_json(self) -> dict[str, Any]:
        """Return what `bisect --json` prints."""
        is_found = self.is_found
        good, bad = self.neighbours
        return {
            "axis": self.axis,
            "signature": self.signature,
            "renamed": list(self.renamed),
            "result": self.change if is_found else self.answer.kind,
            "releases": [suspect.version for suspect in self.suspects] if is_found else [],
            "commits": [
                {"id": commit.id, "subject": commit.subject, "link": commit.link}
                for commit in self._culprits()
            ],
            "next": self.next_command,
            "good": good.version if is_found else None,
            "bad": bad.version if is_found else None,
            "confidence": round(self.answer.confidence, 4),
            "moved": self._moved_axes(self.neighbours) if is_found else {},
            "tried": [
                {
                    "version": release.version,
                    "stack": release.cell.setup.stack.as_json() if release.cell else None,
                    "failures": release.tally.failures,
                    "passes": release.tally.passes,
                    "skipped": release.skipped_because,
                }
                for release in self.releases
            ],
        }
