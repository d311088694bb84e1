"""The system calls that Python 3.10 does not wrap."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)
PR_SET_PDEATHSIG = 1
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_TGKILL = 234


def call(name: str, *arguments: object) -> None:
    """Call a function of libc, with integers as longs. Raises OSError if it returns -1."""
    widened = [ctypes.c_long(item) if isinstance(item, int) else item for item in arguments]
    if getattr(_libc, name)(*widened) == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def signal_thread(pid: int, thread: int, number: int) -> None:
    call("syscall", _TGKILL, pid, thread, number)
