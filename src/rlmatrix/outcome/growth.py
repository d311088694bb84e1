"""Notes on memory that grew steadily through a trial."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlmatrix.model.evidence import Evidence

_MIB = 2**20
_PARTS = 4
_LEAST_ON_THE_GPU = 64 * _MIB
_LEAST_ON_THE_HOST = 200 * _MIB
_SECONDS_TO_SETTLE = 30  # after a first batch, in which late imports take the host's memory
# The columns of `Evidence.memory_over_time`.
_SECONDS = 0
_HOST_BYTES = 1
_GPU_BYTES = 3


class _Sample(NamedTuple):
    at: float  # in seconds
    size: float  # in bytes


def notes_on(evidence: Evidence) -> Iterator[str]:
    """Yield a note for each of the GPU's memory and the host's that kept growing."""
    if _gpu_memory_grows(evidence):
        yield "GPU memory keeps growing through the trial"
    if _host_memory_grows(evidence):
        yield "host memory keeps growing through the trial, as it also does while a buffer fills"


def _samples(evidence: Evidence, column: int) -> list[_Sample]:
    return [_Sample(row[_SECONDS] or 0, row[column] or 0) for row in evidence.memory_over_time]


def _gpu_memory_grows(evidence: Evidence) -> bool:
    samples = [sample for sample in _samples(evidence, _GPU_BYTES) if sample.size]
    rises = sum(late.size > early.size for early, late in itertools.pairwise(samples))
    # Each process's context, and its first allocation, is a rise too.
    is_more_than_a_start = rises > 2 * len(evidence.context_holders) + 1
    is_the_trials = is_more_than_a_start and not evidence.busy_gpus
    return is_the_trials and _grows_steadily(samples, _LEAST_ON_THE_GPU)


def _host_memory_grows(evidence: Evidence) -> bool:
    settled_at = (evidence.first_batch_at or math.inf) + _SECONDS_TO_SETTLE
    samples = [sample for sample in _samples(evidence, _HOST_BYTES) if sample.at > settled_at]
    return _grows_steadily(samples, _LEAST_ON_THE_HOST)


def _grows_steadily(samples: Sequence[_Sample], least: int) -> bool:
    """Return whether the size rose in each part of the time until a peak near the end."""
    if not samples:
        return False
    first = samples[0]
    last = samples[-1]
    peak = max(samples, key=lambda sample: sample.size)
    levels = [first.size]
    for part in range(1, _PARTS):
        end_of_part = first.at + (peak.at - first.at) * part / _PARTS
        levels.append(max(sample.size for sample in samples if sample.at <= end_of_part))
    levels.append(peak.size)
    growth = peak.size - first.size
    least_in_a_part = growth / _PARTS / 4
    is_steady = all(late - early > least_in_a_part for early, late in itertools.pairwise(levels))
    peaks_late = last.at - peak.at <= max(3, (last.at - first.at) / _PARTS)
    return is_steady and growth >= least and peaks_late
