"""Which of a host's real cards a job may use: those that are idle and have passed a preflight."""

import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.gpus import probing
from rlmatrix.hosts.host import Host
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.request import Placement
from rlmatrix.model.stack import Stack
from rlmatrix.model.text import duration, gigabytes
from rlmatrix.run.drivers import Driver
from rlmatrix.run.options import Options
from rlmatrix.system import progress

_SECONDS_BETWEEN_LOOKS = 20  # at a card that other work is using
_PROCESSES_OF_A_PREFLIGHT = 3
_MEMORY_OF_A_PREFLIGHT = 2**31


class Cards:
    """What one command has learnt of one host's cards. A `handle` names a built stack."""

    def __init__(self, host: Host, options: Options) -> None:
        self._host = host
        self._options = options
        self._busy_since: dict[str, float] = {}
        self._overdue: set[str] = set()  # the cards that were still busy when the wait was over
        # By handle and card: why the preflight failed, or None if it passed.
        self._preflights: dict[tuple[str, str], Unavailable | None] = {}
        self._cluster_preflight = threading.Lock()

    def narrow(self, need: Need, handle: str, avoided: Collection[str] = ()) -> Need:
        """Return the need without the cards that failed this stack's preflight.

        It is without the `avoided` too, unless that leaves too few.
        Raises Unavailable if too few cards work, or too few came free in time.
        """
        if not need.gpus or not need.among:
            return need
        faults = {uuid: self._preflights.get((handle, uuid)) for uuid in need.among}
        working = tuple(uuid for uuid, fault in faults.items() if not fault)
        if len(working) < need.fewest_gpus:
            raise next(fault for fault in faults.values() if fault)
        if len(set(working) - self._overdue) < need.fewest_gpus:
            waited = duration(self._options.gpu_wait)
            raise Unavailable(
                f"other work held over 1 GiB of the GPU for {waited}. "
                "--gpu-wait waits longer, and --share-gpu runs beside it"
            )
        untried = tuple(uuid for uuid in working if uuid not in avoided)
        return replace(need, among=untried if len(untried) >= need.fewest_gpus else working)

    def unready(self, gpus: Sequence[str], handle: str, stack: Stack, driver: Driver) -> list[str]:
        """Return those of a job's cards on which it may not start. It should then ask for others.

        Raises Unavailable where the host chooses the cards itself, and the preflight fails.
        """
        if driver.row.simulated:
            return []
        if not gpus:
            self._preflight_in_cluster(handle, stack, driver)
        return [uuid for uuid in gpus if not self._is_ready(uuid, handle, stack, driver)]

    def _is_ready(self, uuid: str, handle: str, stack: Stack, driver: Driver) -> bool:
        if self._preflights.get((handle, uuid)):
            return False
        try:
            if self._is_busy(uuid, handle):
                return False
            if (handle, uuid) not in self._preflights:
                fault = self._preflight([uuid], handle, stack, driver)
                if fault and self._is_busy(uuid, handle):  # other work came meanwhile
                    return False
                self._note_preflight(uuid, handle, fault, driver)
        except Unavailable as error:  # not even Python starts with this card
            self._note_preflight(uuid, handle, error, driver)
        return not self._preflights[handle, uuid]

    def _note_preflight(
        self, uuid: str, handle: str, fault: Unavailable | None, driver: Driver
    ) -> None:
        self._preflights[handle, uuid] = fault
        if fault and len(driver.uuids) > 1:
            progress.say(f"leaving {uuid} out for this stack: {fault}")

    def _is_busy(self, uuid: str, handle: str) -> bool:
        """Whether other work is using the card, which is then lent to no job for a while."""
        if self._options.share_gpu:
            return False
        held = probing.busy_gpus(self._host.launcher, handle, [uuid]).get(uuid)
        if not held:
            self._busy_since.pop(uuid, None)
            self._overdue.discard(uuid)
            return False
        wait = self._options.gpu_wait
        if uuid not in self._busy_since:
            self._busy_since[uuid] = time.monotonic()
            progress.say(
                f"other work holds {gigabytes(held)} of {uuid}, so it is left alone. "
                f"With no idle GPU, trials wait for up to {duration(wait)}; "
                "--share-gpu runs them beside that work"
            )
        if time.monotonic() - self._busy_since[uuid] >= wait:
            self._overdue.add(uuid)
        self._host.capacity.leave_alone(uuid, min(_SECONDS_BETWEEN_LOOKS, wait))
        return True

    def _preflight_in_cluster(self, handle: str, stack: Stack, driver: Driver) -> None:
        key = handle, driver.name
        with self._cluster_preflight:
            if key not in self._preflights:
                self._preflights[key] = self._preflight([], handle, stack, driver)
        if fault := self._preflights[key]:
            raise fault

    def _preflight(
        self, gpus: Sequence[str], handle: str, stack: Stack, driver: Driver
    ) -> Unavailable | None:
        """Return why the stack cannot launch a kernel there, or None if it can or need not."""
        if not stack.has_cuda:
            return None
        placement = Placement(
            driver.version,
            driver.gpu,
            processes=_PROCESSES_OF_A_PREFLIGHT,
            memory=_MEMORY_OF_A_PREFLIGHT,
        )
        try:
            with progress.activity(f"preflight of {stack}"):
                probing.preflight(self._host.launcher, handle, gpus, placement)
        except Unavailable as error:
            return error
        return None
