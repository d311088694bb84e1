import threading
import time
import uuid

import pytest

from rlmatrix.hosts.capacity import Capacity, Need
from rlmatrix.run.scheduler import Job, Postponed, Scheduler
from rlmatrix.system import tools


@pytest.fixture(autouse=True)
def _not_stopping():
    yield
    tools.stopping.clear()


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setattr("rlmatrix.hosts.capacity._GPU_LOCKS", tmp_path)
    return tuple(f"GPU-{uuid.uuid4()}" for _ in range(8))


def run(capacity, *builds, is_late=lambda: False):
    return Scheduler(capacity, builds, is_late).run()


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
    run(Capacity(64, 2**40), lambda _: [overlap.job(Need(gpus=1, among=gpus))] * 32)
    assert len(overlap.seen) == 32
    assert max(len({held for _, held in moment}) for moment in overlap.seen) == 8


def test_no_gpu_has_two_trials_even_across_runs(gpus):
    overlap = Overlap()
    jobs = [overlap.job(Need(gpus=count, among=gpus)) for count in (1, 2, 1, 4, 8, 3)] * 3
    runs = [
        threading.Thread(target=run, args=(Capacity(64, 2**40), lambda _: jobs)) for _ in range(2)
    ]
    for each in runs:
        each.start()
    for each in runs:
        each.join()
    assert len(overlap.seen) == 36
    for moment in overlap.seen:
        taken = [gpu for _, held in moment for gpu in held]
        assert len(set(taken)) == len(taken) == sum(need.gpus for need, _ in moment)


@pytest.mark.parametrize(
    ("need", "at_once"),
    [(Need(3, 10), 2), (Need(1, 30), 3), (Need(73, 10), 1), (Need(1, 500), 1)],
    ids=["cores", "memory", "more cores than there are", "more memory than there is"],
)
def test_trials_wait_for_cores_and_memory_and_one_too_large_runs_alone(need, at_once):
    held = []

    class Watched(Capacity):
        def try_take(self, need):
            lease = super().try_take(need)
            held.append(len(self._leases))
            return lease

    assert run(Watched(8, 100), lambda _: [Job(need, "a", lambda _: [])] * 6)
    assert max(held) == at_once


def test_with_cores_for_both_trials_run_while_the_next_stack_builds():
    overlap = Overlap(together=2)
    second_build = overlap.job(Need()).work
    run(Capacity(16, 2**40), lambda _: [overlap.job(Need())], lambda _: second_build([]))
    assert len(overlap.seen[-1]) == 2


def test_builds_do_not_starve_a_trial_that_needs_most_of_the_cores():
    order = []
    trial = Job(Need(13), "a", lambda _: order.append("trial") or [])
    run(Capacity(16, 2**40), *[lambda _: order.append("build") or [trial]] * 3)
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
    run(Capacity(16, 2**40), lambda _: [trial], build)
    assert attempts == [{"first"}, set()]


def test_the_deadline_stops_what_is_running():
    started, ended = threading.Event(), []
    endless = Job(
        Need(), "a", lambda _: started.set() or ended.append(tools.stopping.wait(30)) or []
    )
    assert not run(Capacity(1, 2**40), lambda _: [endless] * 5, is_late=started.is_set)
    assert ended == [True]
