"""Has a stopped thread write its own Python stack, and run nothing else.

faulthandler's dump of all threads reads stacks that are changing, and can crash. Here each thread
gets the dump's signal twice. The first runs the handler, during which the second is blocked, so
the second stops the thread as the handler returns, exactly where it had been.
"""

from rlmatrix_harness import procfs
from rlmatrix_harness.events import DUMP_SIGNAL, FAULTS
from rlmatrix_harness.supervisor import libc, ptrace


class Dump:
    """One thread's dump. Afterwards the thread gets the signal `then`, or else stays stopped."""

    def __init__(self, thread: int, then: ptrace.Delivery | None) -> None:
        self._thread = thread
        self._then = then
        self._has_begun = False

    def start(self, pid: int) -> bool:
        """Start the dump, and return whether it goes on. Without a handler, it is over at once."""
        if not procfs.handles(pid, DUMP_SIGNAL):
            self._end()
            return False
        ptrace.block_all_but(self._thread, (DUMP_SIGNAL, *FAULTS))
        for _ in range(2):
            libc.signal_thread(pid, self._thread, DUMP_SIGNAL)
        ptrace.resume(self._thread)
        return True

    def on_stop(self, number: int, event: int) -> bool:
        """Deal with a stop of the thread, and return whether the dump goes on.

        A fault in the handler ends the dump, and is never delivered.
        """
        if event:
            ptrace.resume(self._thread)
        elif number == DUMP_SIGNAL and not self._has_begun:
            self._has_begun = True
            ptrace.resume(self._thread, number)
        else:
            self._end()
            return False
        return True

    def _end(self) -> None:
        if self._then:
            ptrace.deliver(self._thread, self._then)
