import math
import threading
import time
import uuid

import pytest

from rlmatrix import tools
from rlmatrix.run.resources import Need, Resources
from rlmatrix.run.scheduler import Job, Postponed, Scheduler


@pytest.fixture(autouse=True)
def _not_stopping():
    yield
    tools.stopping.clear()


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setattr("rlmatrix.run.resources._GPU_LOCKS", tmp_path)
    return tuple(f"GPU-{uuid.uuid4()}" for _ in range(8))


def run(resources, *builds, deadline=math.inf):
    return Scheduler(resources, builds, deadline).run()


class Overlap:
    """Records which jobs were running whenever one started."""

    def __init__(self, together=1):
        self.now, self.seen, self.barrier = [], [], threading.Barrier(together, timeout=30)

    def job(self, need, stack="a"):
        def work(held):
            entry = (need, tuple(held))
            self.now.append(entry)
            self.seen.append(list(self.now))
            self.barrier.wait()
            time.sleep(0.005)
            self.now.remove(entry)
            return []

        return Job(need, stack, work)


def test_all_eight_gpus_work_at_once(gpus):
    overlap = Overlap(together=8)
    run(Resources(64, 2**40), lambda _: [overlap.job(Need(gpus=1, among=gpus))] * 32)
    assert len(overlap.seen) == 32
    assert max(len({held for _, held in moment}) for moment in overlap.seen) == 8


def test_no_gpu_has_two_trials_even_across_runs(gpus):
    overlap = Overlap()
    jobs = [overlap.job(Need(gpus=count, among=gpus)) for count in (1, 2, 1, 4, 8, 3)] * 3
    runs = [
        threading.Thread(target=run, args=(Resources(64, 2**40), lambda _: jobs)) for _ in range(2)
    ]
    for each in runs:
        each.start()
    for each in runs:
        each.join()
    assert len(overlap.seen) == 36
    for moment in overlap.seen:
        taken = [gpu for _, held in moment for gpu in held]
        assert len(set(taken)) == len(taken) == sum(need.gpus for need, _ in moment)


def test_trials_wait_for_cores_and_memory_and_one_too_large_runs_alone():
    overlap = Overlap()
    needs = [Need(3, 10), Need(1, 60), Need(73, 10), Need(1, 500)]
    run(Resources(8, 100), lambda _: [overlap.job(need) for need in needs] * 6)
    assert len(overlap.seen) == 24
    for moment in filter(lambda each: len(each) > 1, overlap.seen):
        assert sum(need.cores for need, _ in moment) <= 8
        assert sum(need.memory for need, _ in moment) <= 100


def test_with_cores_for_both_trials_run_while_the_next_stack_builds():
    overlap = Overlap(together=2)
    second_build = overlap.job(Need()).work
    run(Resources(16, 2**40), lambda _: [overlap.job(Need())], lambda _: second_build([]))
    assert len(overlap.seen[-1]) == 2


def test_builds_do_not_starve_a_trial_that_needs_most_of_the_cores():
    order = []
    trial = Job(Need(13), "a", lambda _: order.append("trial") or [])
    run(Resources(16, 2**40), *[lambda _: order.append("build") or [trial]] * 3)
    assert order == ["build", "trial"] * 3


def test_a_build_that_needs_disk_is_tried_again_when_a_stack_is_done_with():
    attempts, postponed = [], threading.Event()

    def build(busy):
        attempts.append(busy)
        if busy:
            postponed.set()
            raise Postponed
        return []

    trial = Job(Need(), "first", lambda _: postponed.wait(30) and [])
    run(Resources(16, 2**40), lambda _: [trial], build)
    assert attempts == [{"first"}, set()]


def test_the_deadline_stops_what_is_running():
    ended = []
    endless = Job(Need(), "a", lambda _: ended.append(tools.stopping.wait(30)) or [])
    assert not run(Resources(1, 2**40), lambda _: [endless] * 5, deadline=time.monotonic() + 1)
    assert ended == [True]
