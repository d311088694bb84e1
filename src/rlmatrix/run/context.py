"""What the trials of one command share: the plan, the hosts, the results folder and the clock."""

import contextlib
import fnmatch
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from rlmatrix.hosts.host import Host
from rlmatrix.matrix.model import family_of
from rlmatrix.model.errors import CannotRun, EngineFailed, Unavailable
from rlmatrix.plan.plan import Plan
from rlmatrix.results.cells import CellResult
from rlmatrix.results.recorder import Recorder
from rlmatrix.run.cards import Cards
from rlmatrix.run.drivers import Driver, open_drivers, urls_of
from rlmatrix.run.options import Options
from rlmatrix.run.seeds import Seeds
from rlmatrix.system import progress, tools
from rlmatrix.system.session import Session

T = TypeVar("T")


@dataclass
class Run:
    """The state of one command that runs trials. `open_run` makes it."""

    plan: Plan
    options: Options
    recorder: Recorder
    session: Session
    cleanup: contextlib.ExitStack
    deadline: float
    seeds: Seeds
    lost: dict[Host, Unavailable] = field(default_factory=dict)
    cards: dict[Host, Cards] = field(default_factory=dict)
    baseline: Sequence[CellResult] = ()

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def is_late(self) -> bool:
        return self.seconds_left() <= 0

    def open(self, url: str | None) -> tuple[Host | None, list[Driver]]:
        """Open a host until the run ends, and return it with its drivers. None is this machine."""
        return open_drivers(url, self.plan, self.options, self.session, self.cleanup)

    @contextlib.contextmanager
    def on(self, host: Host) -> Iterator[None]:
        """Guard work on a host, so that a remote one that is lost costs only its own cells.

        Raises Unavailable if the host was lost before, or is lost during this work.
        """
        try:
            if host not in self.lost:
                yield
                return
        except EngineFailed as error:
            if not host.url:
                raise
            self.lost.setdefault(host, Unavailable(f"{host.url}: {error}"))
            progress.say(f"{host.url}: {error.with_log}")
        raise self.lost[host]

    def first_driver(self) -> tuple[Host, Driver]:
        """Return the matrix's first driver that the plan selects and that can run, and its host."""
        reasons = []
        for url in urls_of(self.plan, self.options):
            host, drivers = self.open(url)
            for driver in drivers:
                if not self.plan.selects(row=driver.row):
                    continue
                if host and not driver.skip_reason:
                    return host, driver
                reasons.append(f"{driver.name}: {driver.skip_reason}")
        raise CannotRun(f"no driver row can run. {'; '.join(reasons)}")


@contextlib.contextmanager
def open_run(plan: Plan, options: Options) -> Iterator[Run]:
    """Start a run's clock and its session, and close the hosts that it opened when it ends."""
    budget = math.inf if options.budget is None else options.budget
    deadline = time.monotonic() + budget
    recorder = Recorder(options.out, with_published=options.publish)
    _warn_about_passed_variables(plan, options)
    with Session() as session, contextlib.ExitStack() as cleanup, progress.shown(budget):
        plan = _copy_workloads(plan, session.folder / "scenarios")
        seeds = Seeds(recorder.everything())
        yield Run(plan, options, recorder, session, cleanup, deadline, seeds)


def _copy_workloads(plan: Plan, folder: Path) -> Plan:
    """Copy each scenario's files into the folder, and return a plan that runs the copies."""
    scenarios = []
    for scenario in plan.scenarios:
        workload = scenario.workload.copied_to(folder / family_of(scenario.name))
        scenarios.append(replace(scenario, workload=workload))
    return replace(plan, scenarios=scenarios)


def _warn_about_passed_variables(plan: Plan, options: Options) -> None:
    patterns = dict.fromkeys(name for scenario in plan.scenarios for name in scenario.pass_env)
    unset = [pattern for pattern in patterns if not fnmatch.filter(os.environ, pattern)]
    if unset:
        progress.say(f"`pass_env` names what is not set here: {', '.join(unset)}")
    if options.keep_failed and len(unset) < len(patterns):
        progress.say("--keep-failed keeps no trial that gets values from `pass_env`")


def side_by_side(work: Callable[[T], object], items: Sequence[T]) -> None:
    """Do the work for all items at once, each on a thread.

    The first to fail stops the others. One that a spent budget stops has not failed.
    """

    def unless_stopped(item: T) -> None:
        with contextlib.suppress(tools.Stopped):
            work(item)

    if len(items) == 1:  # on this thread, where Ctrl-C reaches it at once
        unless_stopped(items[0])
        return
    with ThreadPoolExecutor(max(1, len(items))) as pool:
        try:
            started = [pool.submit(unless_stopped, item) for item in items]
            for ended in wait(started, return_when=FIRST_EXCEPTION).done:
                ended.result()
        except BaseException:
            tools.stop_all()
            raise
