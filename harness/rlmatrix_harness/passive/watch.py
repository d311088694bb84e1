"""What is known of one of the user's collectors, and when to look at its batches."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from rlmatrix_harness import events
from rlmatrix_harness.passive import frames as reading
from rlmatrix_harness.passive.doubts import doubts_about
from rlmatrix_harness.passive.options import options_of
from rlmatrix_harness.stress.fixtures import any_env
from rlmatrix_harness.stress.fixtures.checks import Frames

_FIRST_BATCHES = 4  # after which it looks at the 8th, the 16th and so on, and at none on a GPU
_MOST_OF_A_BUFFER = 500
_numbers = itertools.count()


def _has_its_own_loop(collector: Any) -> bool:
    """Return whether a collector is of a subclass that collects in a way of its own."""
    for name in ("iterator", "rollout"):
        method = getattr(type(collector), name, None)
        if method and not method.__module__.startswith("torchrl."):
            return True
    return False


def _keys_written_by_policy(given: Mapping[str, Any]) -> Any:
    """Return the keys that the policy writes, or None if those are not known."""
    policy = given.get("policy")
    if policy is None and not given.get("policy_factory"):
        return []
    return getattr(policy, "out_keys", None)


def _highest_first_id(frames: Frames) -> int:
    """Return the highest of the ids with which the rows begin."""
    first_ids: dict[int, int] = {}
    for frame in frames:
        first_ids.setdefault(frame["row"], frame["id"])
    return max(first_ids.values())


class Watch:
    """Counts one collector's calls and batches, checks some of the batches, and reports it all.

    `given` has the collector's arguments, and `maker` is the user's frame that made it.
    """

    def __init__(
        self, collector: Any, kind: str, given: Mapping[str, Any], maker: FrameType
    ) -> None:
        self._number = next(_numbers)
        self._options = options_of(collector, kind, given)
        self._origin = {
            "file": os.path.basename(maker.f_code.co_filename),
            "line": maker.f_lineno,
            "function": maker.f_code.co_name,
        }
        self._written_by_policy = _keys_written_by_policy(given)
        self._may_rewrite = "postproc" in self._options or _has_its_own_loop(collector)
        self._resets_when_done = given.get("reset_when_done", True)

        self._calls: list[str] = []
        self._batches = 0
        self._batches_checked = 0
        self._frames_timed = 0
        self._first_batch_at = 0.0
        self._last_batch_at = 0.0
        self._seconds_of_checks = 0.0

        self._first_frames: Frames = []
        self._ends: Frames = []  # the last frame of each episode that was seen to end
        self._last_shared_id = -1
        self._breaches: dict[str, str] = {}
        self._doubts: list[str] = []
        self._digests: dict[str, str] = {}
        self._report()

    def note_call(self, collector: Any, call: str, *, is_the_users: bool) -> None:
        """Take note of a call that is about to be made. Only the user's own are reported."""
        if call == "reload":  # which takes ids back to those that were saved
            self._ends = []
        is_new = is_the_users and call not in self._calls
        if is_new:
            self._calls.append(call)
        has_unchecked_buffer = "replay_buffer" in self._options and not self._batches_checked
        if call == "shutdown" and has_unchecked_buffer:
            with self._timing_checks():
                self._look_at_buffer(collector, is_still=False)
        if is_new or call == "shutdown":
            self._report()

    def note_batch(self, collector: Any, batch: Any) -> None:
        """Count a batch that is being delivered, and look at it if it is its turn.

        The batch is None where the collector writes to a replay buffer.
        """
        number = self._batches
        self._batches += 1
        self._last_batch_at = time.monotonic()
        if number:  # the first took the workers' start, and is left out of the speed
            self._frames_timed += collector.frames_per_batch if batch is None else batch.numel()
        else:
            self._first_batch_at = self._last_batch_at
        is_early = number < _FIRST_BATCHES
        is_a_power_of_two = self._batches.bit_count() == 1
        if not (is_early or is_a_power_of_two):
            return
        with self._timing_checks():
            if batch is None:
                if is_early:
                    self._look_at_buffer(collector, is_still=not self._is_async)
            elif is_early or not reading.is_on_a_gpu(batch):
                self._look_at_batch(reading.frames_of(batch, number), is_early=is_early)
        self._report()

    @property
    def _is_async(self) -> bool:
        return self._options.get("collector") == "async"

    @property
    def _has_workers(self) -> bool:
        return "collector" in self._options

    @contextlib.contextmanager
    def _timing_checks(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._seconds_of_checks += time.thread_time() - began

    def _look_at_batch(self, frames: Frames, *, is_early: bool) -> None:
        if not frames:
            return
        self._digests = self._digests or reading.digests_of(frames)
        if self._may_rewrite:  # any entry, as MultiStep does
            return
        self._check(frames, is_in_order=True)
        if not is_early:
            self._first_frames = []
            return
        self._first_frames += frames
        is_by_episode = "split_trajs" in self._options or "trajs_per_batch" in self._options
        keeps_rows = not is_by_episode and not self._is_async
        if keeps_rows and reading.has_ids(frames):
            self._doubts = list(doubts_about(self._first_frames))

    def _look_at_buffer(self, collector: Any, *, is_still: bool) -> None:
        """Check the first frames in the collector's replay buffer.

        Unless it `is_still`, workers may be writing, and only a buffer of zeros is sure.
        """
        buffer = collector.replay_buffer
        storage = buffer._storage
        if not len(storage):
            return
        has_transforms = len(buffer._transform or ()) > 0
        if has_transforms or getattr(storage, "ndim", 1) > 1:
            return
        stored = storage.get(slice(0, min(len(storage), _MOST_OF_A_BUFFER)))
        frames = reading.frames_of(stored.reshape(-1), 0)
        has_several_workers = self._has_workers and self._options.get("workers", 2) > 1
        could_show_zeros = has_several_workers and reading.has_ids(frames)
        if could_show_zeros and len(frames) >= collector.frames_per_batch:
            self._apply(any_env.buffer_not_written, frames)
        if is_still and not self._may_rewrite:
            self._check(frames, is_in_order=False)

    def _check(self, frames: Frames, *, is_in_order: bool) -> None:
        """Apply each check that cannot be wrong here. A buffer's frames are not `is_in_order`."""
        self._batches_checked += 1
        # An env may mean to set a flag without ending, but `set_truncated` does not.
        if "set_truncated" in self._options:
            self._apply(any_env.flags_disagree, frames, ["truncated"])
        if not (is_in_order and reading.has_ids(frames) and self._resets_when_done):
            return
        self._apply(any_env.frames_do_not_follow, frames, self._keys_that_follow(frames))
        # With both, an episode that goes on after a batch's `done` is in one batch with that part.
        if not ("set_truncated" in self._options and "trajs_per_batch" in self._options):
            self._check_ids(frames)

    def _check_ids(self, frames: Frames) -> None:
        was_seeded_or_reset = "seed" in self._calls or "reset" in self._calls
        if self._batches == 1 and self._has_workers and was_seeded_or_reset:
            # Before 0.14, every worker then counts from 0. Their first episodes are still apart,
            # so that is told as the known bug that it is.
            self._last_shared_id = _highest_first_id(frames)
        frames = [frame for frame in frames if frame["id"] > self._last_shared_id]
        self._apply(any_env.id_of_two_episodes, self._ends + frames)
        if "set_truncated" not in self._options:  # or an episode goes on after its batch's `done`
            ends = [frame for frame in frames if frame.get(("next", "done")) == [True]]
            self._ends = (self._ends + ends)[-_MOST_OF_A_BUFFER:]

    def _keys_that_follow(self, frames: Frames) -> list[Any]:
        """Return the entries in which most frames begin as the one before them ended.

        An entry that never does is being rewritten on purpose.
        """
        if self._written_by_policy is None:
            return []
        pairs = [
            (frame, successor)
            for frame, successor in any_env.successive(frames)
            if not any_env.has_ended(frame)
        ]
        keys = []
        for key in reading.observed_keys(frames):
            if key in self._written_by_policy:
                continue
            next_key = reading.under_next(key)
            matches = sum(frame[next_key] == successor[key] for frame, successor in pairs)
            if matches > len(pairs) / 2:
                keys.append(key)
        return keys

    def _apply(self, check: Any, *arguments: object) -> None:
        """Run a check, and keep the message of its first failure."""
        try:
            check(*arguments)
        except AssertionError as error:
            self._breaches.setdefault(check.__name__, str(error)[:300])

    def _report(self) -> None:
        seconds = self._last_batch_at - self._first_batch_at
        use = {
            **self._origin,
            "options": self._options,
            "calls": self._calls,
            "batches": self._batches,
            "batches_checked": self._batches_checked,
            "frames_a_second": round(self._frames_timed / seconds, 1) if seconds else None,
            "seconds_of_checks": round(self._seconds_of_checks, 3),
            "breaches": self._breaches,
            "doubts": self._doubts,
            "digests": self._digests,
        }
        events.emit("collector", number=self._number, use=use)
