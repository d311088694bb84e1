"""One part: goes on with the trials on both devices, and writes the report once all are there."""

import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from fidelity import comparison
from rlmatrix.matrix.load import load
from rlmatrix.matrix.model import family_of
from rlmatrix.model.errors import RlmatrixError
from rlmatrix.model.setup import Mode
from rlmatrix.plan.selection import Selection
from rlmatrix.report import markdown, terminal
from rlmatrix.results.cells import CellResult
from rlmatrix.run.options import Options
from rlmatrix.run.pipeline import run_matrix

MATRIX = Path(__file__).with_name("matrix.yaml")
_EARLY_STOP = 20  # seconds before its budget, at which `stress` gives up to report
_GO_ON = "Run the same command again to go on."

# Exit statuses.
_AS_ASSUMED = 0
_NOT_AS_ASSUMED = 1
_NO_ANSWER = 3
_INTERRUPTED = 130


def run_part(trials: Path, reports: Path, scenarios: Sequence[str], seconds: float) -> int:
    """Run the missing trials for at most so long, and write the report if all are there.

    Return 0 where the two devices agree, 1 where they do not, and 3 without an answer.
    """
    deadline = time.monotonic() + seconds
    cells_by_gpu: dict[str, list[CellResult]] = {}
    try:
        for gpu in ("real", "simulated"):
            cells_by_gpu[gpu] = _run_on(gpu, trials / gpu, scenarios, deadline - time.monotonic())
            if time.monotonic() >= deadline - _EARLY_STOP:
                return _stop(f"this part's time is spent, on the {gpu} GPU. {_GO_ON}", _NO_ANSWER)
    except RlmatrixError as error:
        return _stop(error.with_log, error.exit_status)
    except KeyboardInterrupt:
        return _stop(f"interrupted. {_GO_ON}", _INTERRUPTED)
    for gpu, cells in cells_by_gpu.items():
        if cells and not any(cell.trials for cell in cells):
            reasons = [reason for cell in cells for reason in cell.reasons]
            reason = reasons[0] if reasons else ""
            return _stop(f"no trial reached a verdict on the {gpu} GPU: {reason}", _NO_ANSWER)
    return _write_report(
        cells_by_gpu["real"], cells_by_gpu["simulated"], reports, is_narrowed=bool(scenarios)
    )


def _run_on(gpu: str, out: Path, scenarios: Sequence[str], seconds: float) -> list[CellResult]:
    """Run the missing trials on one device, and return the cells of these scenarios, or of all."""
    source = load(MATRIX)
    names = list(scenarios or source.matrix.scenarios or ())
    if gpu != "real":
        names = [name for name in names if name not in comparison.ASSUMPTIONS]
    if not names:
        return []
    options = Options(
        engine="current", python=sys.executable, gpu=gpu, out=out, resume=True, budget=seconds
    )
    cells = run_matrix(source, Selection(scenarios=names), options, Mode()).cells
    return [cell for cell in cells if family_of(cell.setup.scenario) in names]


def _write_report(
    real: list[CellResult], simulated: list[CellResult], reports: Path, *, is_narrowed: bool
) -> int:
    """Write and print the comparison, and return the exit status."""
    pairs = comparison.compare(real, simulated)
    unanswered = comparison.unanswered(real)
    setup = next(cell.setup for cell in real if cell.trials)
    name = re.sub(r"[^\w.]+", "-", f"{setup.gpu} {setup.driver_version} torch {setup.stack.torch}")
    if is_narrowed or unanswered:
        name += "-partial"
    path = reports / f"{name}.md"

    reports.mkdir(parents=True, exist_ok=True)
    blocks = comparison.report(setup, pairs, real)
    path.write_text(markdown.render(blocks), encoding="utf-8")
    print(terminal.render(blocks))

    if unanswered:
        return _stop(f"wrote {path}, with no answer to {', '.join(unanswered)}", _NO_ANSWER)
    devices_differ = any(pair.differs for pair in pairs)
    a_probe_says_no = any(comparison.says_no(cell) for cell in real)
    status = _NOT_AS_ASSUMED if devices_differ or a_probe_says_no else _AS_ASSUMED
    return _stop(f"wrote {path}", status)


def _stop(message: str, status: int) -> int:
    print(f"fidelity: {message}", file=sys.stderr)
    return status
