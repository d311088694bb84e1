"""Where the two devices disagree, and what the real one answers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlmatrix.model.setup import Setup
from rlmatrix.model.text import plural
from rlmatrix.report.document import Block, Code, Fold, Heading, Headline, Paragraph, Table
from rlmatrix.results.cells import CellResult


class Question(NamedTuple):
    """An assumption of rlmatrix that a probe tests, with what the probe ends in if it holds."""

    text: str
    outcome: str
    in_signature: str = ""


# By scenario. They run on the real device only.
ASSUMPTIONS = {
    "forked-driver": Question("Is a forked child's driver call `child-cuda`?", "child-cuda"),
    "forked-torch": Question("Is a forked child's first tensor `child-cuda`?", "child-cuda"),
    "no-room": Question("Is a context that does not fit `gpu-oom`?", "gpu-oom"),
    "room": Question("Does ballast leave room for just the contexts asked for?", "pass"),
    "driver-fault": Question("Is a fault in the driver named?", "segfault", "libcuda.so.1"),
    "early-read": Question("Is a copy stale before a synchronisation?", "error", "stale"),
}


class Pair(NamedTuple):
    """The verdicts of one scenario or test on the two devices."""

    work: str
    real: str | None  # None without a verdict
    simulated: str | None

    @property
    def has_both(self) -> bool:
        return self.real is not None and self.simulated is not None

    @property
    def differs(self) -> bool:
        return self.has_both and self.real != self.simulated


def compare(real: Sequence[CellResult], simulated: Sequence[CellResult]) -> list[Pair]:
    """Pair the verdicts of each scenario, and of each test of a suite."""
    on_real = _verdicts_by_work(real)
    on_simulated = _verdicts_by_work(simulated)
    return [
        Pair(work, on_real.get(work), on_simulated.get(work)) for work in on_real | on_simulated
    ]


def _verdicts_by_work(cells: Sequence[CellResult]) -> dict[str, str | None]:
    verdicts = {}
    for cell in cells:
        if cell.setup.scenario in ASSUMPTIONS:
            continue
        if cell.tests:
            for test, part in cell.tests.items():
                verdicts[test.rpartition("::")[2]] = _verdict(part)
        else:
            verdict = _verdict(cell)
            if verdict and not cell.failed and not cell.cases:
                verdict += f", {plural(cell.cuda_contexts or 0, 'context')}"
            verdicts[cell.setup.scenario] = verdict
    return verdicts


def _verdict(cell: CellResult) -> str | None:
    """Return a cell's failures or "pass", or None if it has no verdict."""
    if not cell.trials:
        return None
    failures = []
    for failure in cell.failures:
        signature = failure.signature.removesuffix(f" <- {failure.test}")
        failures.append(f"{failure.outcome}: {signature}")
    return "; ".join(sorted(failures)) or "pass"


def report(setup: Setup, pairs: Sequence[Pair], real: Sequence[CellResult]) -> list[Block]:
    """Return where the devices disagree, the real one's answers, and where they agree."""
    different = [pair for pair in pairs if pair.differs]
    undecided = [pair for pair in pairs if not pair.has_both]
    agreeing = [pair for pair in pairs if pair.has_both and not pair.differs]
    counts = [
        f"{len(different)} disagree",
        f"{len(agreeing)} agree",
        f"{len(undecided)} without a verdict on both devices",
    ]
    blocks: list[Block] = [
        Headline(counts),
        Paragraph(f"{setup.gpu}, driver {setup.driver_version}, {setup.stack}."),
    ]
    if different or undecided:
        blocks.append(_table(different + undecided))
    for cell in _probes_among(real):
        blocks += _answer(cell)
    for cell in real:
        blocks += [Paragraph(f"{cell.setup.scenario}: {reason}") for reason in cell.reasons]
    if agreeing:
        blocks.append(Fold("Where they agree", [_table(agreeing)]))
    return blocks


def _table(pairs: Sequence[Pair]) -> Table:
    rows = [[text or "no verdict" for text in pair] for pair in pairs]
    return Table(["work", "real", "simulated"], rows)


def _probes_among(cells: Sequence[CellResult]) -> list[CellResult]:
    return [cell for cell in cells if cell.setup.scenario in ASSUMPTIONS]


def unanswered(real: Sequence[CellResult]) -> list[str]:
    """Return the scenarios of the probes that reached no verdict."""
    return [cell.setup.scenario for cell in _probes_among(real) if not cell.trials]


def says_no(cell: CellResult) -> bool:
    """Whether the cell is a probe with a trial that ended otherwise than rlmatrix assumes."""
    assumed = ASSUMPTIONS.get(cell.setup.scenario)
    if not assumed:
        return False
    return any(
        trial.outcome != assumed.outcome or assumed.in_signature not in (trial.signature or "")
        for trial in cell.trials
    )


def _answer(probe: CellResult) -> Iterator[Block]:
    """Yield a probe's question with its answer, and the driver's own words."""
    text = ASSUMPTIONS[probe.setup.scenario].text
    if not probe.trials:
        yield Heading(f"{text} No answer")
        return
    yield Heading(f"{text} {'NO' if says_no(probe) else 'Yes'}")
    lines = []
    for failure in probe.failures:
        lines += [failure.signature, *failure.lines]
    if lines:
        yield Code(lines)
