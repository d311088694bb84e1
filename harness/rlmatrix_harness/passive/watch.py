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
    """Whether it is of a subclass that collects in a way of its own."""
    methods = (getattr(type(collector), name, None) for name in ("iterator", "rollout"))
    return any(not method.__module__.startswith("torchrl.") for method in methods if method)


class Watch:
    def __init__(
        self, collector: Any, kind: str, given: Mapping[str, Any], maker: FrameType
    ) -> None:
        self._number, self._options = next(_numbers), options_of(collector, kind, given)
        file, function = os.path.basename(maker.f_code.co_filename), maker.f_code.co_name
        self._made = {"file": file, "line": maker.f_lineno, "function": function}
        self._written_by_policy = getattr(given.get("policy"), "out_keys", None)
        if given.get("policy") is None and not given.get("policy_factory"):
            self._written_by_policy = []
        self._may_rewrite = "postproc" in self._options or _has_its_own_loop(collector)
        self._resets_when_done = given.get("reset_when_done", True)
        self._calls: list[str] = []
        self._batches = self._frames = self._checked = 0
        self._first_at = self._last_at = self._own_seconds = 0.0
        self._first_frames: Frames = []
        self._ends: Frames = []  # the last frame of each episode that was seen to end
        self._last_shared_id = -1
        self._breaches: dict[str, str] = {}
        self._doubts: list[str] = []
        self._digests: dict[str, str] = {}
        self._report()

    def note(self, collector: Any, call: str, *, is_the_users: bool) -> None:
        if call == "reload":  # which takes ids back to those that were saved
            self._ends = []
        is_new = is_the_users and call not in self._calls
        if is_new:
            self._calls.append(call)
        if call == "shutdown" and "replay_buffer" in self._options and not self._checked:
            with self._looking():
                self._look_at_buffer(collector, is_still=False)
        if is_new or call == "shutdown":
            self._report()

    def take(self, collector: Any, batch: Any) -> None:
        """Count a batch that is being delivered, and look at it if it is its turn."""
        number, self._last_at = self._batches, time.monotonic()
        self._batches += 1
        if number:  # the first took the workers' start, and is left out of the speed
            self._frames += collector.frames_per_batch if batch is None else batch.numel()
        else:
            self._first_at = self._last_at
        is_early = number < _FIRST_BATCHES
        if not (is_early or self._batches.bit_count() == 1):
            return
        with self._looking():
            if batch is None and is_early:
                self._look_at_buffer(collector, is_still=self._options.get("collector") != "async")
            elif batch is not None and (is_early or not reading.is_on_a_gpu(batch)):
                self._look_at_batch(reading.frames_of(batch, number), is_early=is_early)
        self._report()

    @contextlib.contextmanager
    def _looking(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._own_seconds += time.thread_time() - began

    def _look_at_batch(self, frames: Frames, *, is_early: bool) -> None:
        if not frames:
            return
        self._digests = self._digests or reading.digests_of(frames)
        if self._may_rewrite:  # any entry, as MultiStep does
            return
        self._check(frames, is_in_order=True)
        self._first_frames = [*self._first_frames, *frames] if is_early else []
        is_by_episode = "split_trajs" in self._options or "trajs_per_batch" in self._options
        keeps_rows = not is_by_episode and self._options.get("collector") != "async"
        if is_early and keeps_rows and reading.has_ids(frames):
            self._doubts = [*doubts_about(self._first_frames)]

    def _look_at_buffer(self, collector: Any, *, is_still: bool) -> None:
        """Unless it `is_still`, workers may be writing, and only a buffer of zeros is sure."""
        buffer = collector.replay_buffer
        storage = buffer._storage
        if not len(storage) or len(buffer._transform or ()) or getattr(storage, "ndim", 1) > 1:
            return
        stored = storage.get(slice(0, min(len(storage), _MOST_OF_A_BUFFER)))
        frames = reading.frames_of(stored.reshape(-1), 0)
        has_workers = "collector" in self._options and self._options.get("workers", 2) > 1
        if has_workers and reading.has_ids(frames) and len(frames) >= collector.frames_per_batch:
            self._apply(any_env.buffer_not_written, frames)
        if is_still and not self._may_rewrite:
            self._check(frames, is_in_order=False)

    def _check(self, frames: Frames, *, is_in_order: bool) -> None:
        """Apply each check that cannot be wrong here. A buffer's frames are not `is_in_order`."""
        self._checked += 1
        # An env may mean to set a flag without ending, but `set_truncated` does not.
        if "set_truncated" in self._options:
            self._apply(any_env.flags_disagree, frames, ["truncated"])
        if not (is_in_order and reading.has_ids(frames) and self._resets_when_done):
            return
        self._apply(any_env.frames_do_not_follow, frames, self._keys_that_follow(frames))
        # With both, an episode that goes on after a batch's `done` is in one batch with that part.
        if not {"set_truncated", "trajs_per_batch"} <= {*self._options}:
            self._check_ids(frames)

    def _check_ids(self, frames: Frames) -> None:
        if (
            self._batches == 1
            and "collector" in self._options
            and {"seed", "reset"} & {*self._calls}
        ):
            # Before 0.14, every worker then counts from 0. Their first episodes are still apart,
            # so that is told as the known bug that it is.
            self._last_shared_id = max({f["row"]: f["id"] for f in reversed(frames)}.values())
        frames = [frame for frame in frames if frame["id"] > self._last_shared_id]
        self._apply(any_env.id_of_two_episodes, [*self._ends, *frames])
        if "set_truncated" not in self._options:  # or an episode goes on after its batch's `done`
            ends = (frame for frame in frames if frame.get(("next", "done")) == [True])
            self._ends = [*self._ends, *ends][-_MOST_OF_A_BUFFER:]

    def _keys_that_follow(self, frames: Frames) -> list[Any]:
        """Return those that mostly do. One that never does is being rewritten on purpose."""
        if self._written_by_policy is None:
            return []
        pairs = [pair for pair in any_env.successive(frames) if not any_env.has_ended(pair[0])]
        return [
            key
            for key in reading.observed_keys(frames)
            if key not in self._written_by_policy
            and 2 * sum(one[reading.ahead_of(key)] == other[key] for one, other in pairs)
            > len(pairs)
        ]

    def _apply(self, check: Any, *arguments: object) -> None:
        try:
            check(*arguments)
        except AssertionError as error:
            self._breaches.setdefault(check.__name__, str(error)[:300])

    def _report(self) -> None:
        seconds = self._last_at - self._first_at
        use = {
            **self._made,
            "options": self._options,
            "calls": self._calls,
            "batches": self._batches,
            "batches_checked": self._checked,
            "frames_a_second": round(self._frames / seconds, 1) if seconds else None,
            "seconds_of_checks": round(self._own_seconds, 3),
            "breaches": self._breaches,
            "doubts": self._doubts,
            "digests": self._digests,
        }
        events.emit("collector", number=self._number, use=use)
