"""Every host of a run, side by side."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from rlmatrix import progress, tools
from rlmatrix.errors import CannotRun
from rlmatrix.plan.plan import Plan
from rlmatrix.results.records import now
from rlmatrix.run.builds import Builder
from rlmatrix.run.recorder import Recorder
from rlmatrix.run.runner import Pace, Runner
from rlmatrix.run.settle import Goals
from rlmatrix.run.sites import Site
from rlmatrix.run.station import Choices, Station, hosts_of, open_station
from rlmatrix.run.targets import Target, TargetFinder
from rlmatrix.session import Session


@dataclass
class Lane:
    """One host's part of a run."""

    station: Station
    runner: Runner | None
    targets: list[Target]

    def run(self, targets: list[Target]) -> None:
        if self.runner:
            self.runner.run(targets)

    def top_up(self, goals: Goals) -> None:
        if self.runner:
            self.runner.top_up(self.targets, goals)


class Lab:
    def __init__(
        self,
        plan: Plan,
        choices: Choices,
        recorder: Recorder,
        pace: Pace,
        session: Session,
        cleanup: contextlib.ExitStack,
    ) -> None:
        folder = session.folder / "scenarios"
        self.plan = replace(plan, scenarios=[s.copied_to(folder / s.name) for s in plan.scenarios])
        self.recorder, self.began = recorder, now()
        self._choices, self._pace, self._session, self._cleanup = choices, pace, session, cleanup
        self._hosts = hosts_of(plan, choices)
        self._lanes: dict[str | None, Lane] = {}

    def run(self, mode: str) -> None:
        def run_on(lane: Lane) -> None:
            lane.targets = self.targets_of(self.plan, lane, lane.station.sites, mode)
            lane.run(lane.targets)

        self.on_every_host(run_on)

    def top_up(self, goals: Goals) -> None:
        self.on_every_host(lambda lane: lane.top_up(goals))

    def targets_of(self, plan: Plan, lane: Lane, sites: list[Site], mode: str = "") -> list[Target]:
        return TargetFinder(plan, lane.station.engine, sites, self.recorder, mode).find()

    def first_site(self) -> tuple[Lane, Site]:
        """Of those that the plan selects and that can run, in the matrix's order."""
        excuses = []
        for lane in map(self._lane, self._hosts):
            for site in (each for each in lane.station.sites if self.plan.selects(row=each.row)):
                if not site.excuse:
                    return lane, site
                excuses.append(f"{site.driver}: {site.excuse}")
        raise CannotRun(f"no driver row can run. {'; '.join(excuses)}")

    def on_every_host(self, work: Callable[[Lane], object]) -> None:
        if len(self._hosts) == 1:
            work(self._lane(self._hosts[0]))
            return
        with ThreadPoolExecutor(len(self._hosts)) as pool:
            try:
                started = [pool.submit(lambda h: work(self._lane(h)), host) for host in self._hosts]
                wait(started, return_when=FIRST_EXCEPTION)
                # The first to fail stops the others, which then have nothing to add.
                errors = [error for each in started if each.done() and (error := each.exception())]
                if all(isinstance(error, tools.Stopped) for error in errors):
                    errors = [error for each in started if (error := each.exception())]
                for error in errors:
                    if not isinstance(error, tools.Stopped):
                        raise error
            except BaseException:
                tools.stop_all()
                raise

    def _lane(self, host: str | None) -> Lane:
        if host not in self._lanes:
            station = open_station(host, self.plan, self._choices, self._session, self._cleanup)
            runner = None
            if engine := station.engine:
                builder = Builder(engine, self._session, self._choices.disk)
                runner = Runner(engine, builder, self.recorder, self._pace)
            self._lanes[host] = Lane(station, runner, [])
        return self._lanes[host]


@contextlib.contextmanager
def open_lab(plan: Plan, choices: Choices, recorder: Recorder, pace: Pace) -> Iterator[Lab]:
    with Session() as session, contextlib.ExitStack() as cleanup, progress.shown():
        yield Lab(plan, choices, recorder, pace, session, cleanup)
