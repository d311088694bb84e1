"""Notes on memory that grew steadily through a trial."""

import itertools
import math
from collections.abc import Iterator, Sequence

from rlmatrix.model.evidence import Evidence

_MIB = 2**20
_PARTS = 4
_LEAST_ON_THE_GPU, _LEAST_ON_THE_HOST = 64 * _MIB, 200 * _MIB
_SECONDS_TO_SETTLE = 30  # after a first batch, in which late imports take the host's memory
Samples = Sequence[tuple[float, float]]  # seconds and bytes


def notes_on(evidence: Evidence) -> Iterator[str]:
    rows = evidence.memory_over_time
    gpu = [(row[0] or 0, row[3]) for row in rows if row[3]]
    rises = sum(late > early for (_, early), (_, late) in itertools.pairwise(gpu))
    # Each process's context, and its first allocation, is a rise too.
    is_more_than_a_start = rises > 2 * len(evidence.context_holders) + 1
    is_the_trials = is_more_than_a_start and not evidence.busy_gpus
    if is_the_trials and _grows_steadily(gpu, _LEAST_ON_THE_GPU):
        yield "GPU memory keeps growing through the trial"
    settled_at = (evidence.first_batch_at or math.inf) + _SECONDS_TO_SETTLE
    host = [(row[0] or 0, row[1] or 0) for row in rows if (row[0] or 0) > settled_at]
    if _grows_steadily(host, _LEAST_ON_THE_HOST):
        yield "host memory keeps growing through the trial, as it also does while a buffer fills"


def _grows_steadily(samples: Samples, least: int) -> bool:
    """Whether it rose in each part of the time until its peak, and that peak came near the end."""
    if not samples:
        return False
    (start, first), (end, _) = samples[0], samples[-1]
    peak_at, peak = max(samples, key=lambda sample: sample[1])
    moments = (start + (peak_at - start) * part / _PARTS for part in range(1, _PARTS))
    levels = [first, *(max(size for at, size in samples if at <= m) for m in moments), peak]
    share = (peak - first) / _PARTS / 4
    is_steady = all(late - early > share for early, late in itertools.pairwise(levels))
    return is_steady and peak - first >= least and end - peak_at <= max(3, (end - start) / _PARTS)
