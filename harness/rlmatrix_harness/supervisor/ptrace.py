"""The ptrace requests in use, on x86-64. Each raises OSError for a thread that is gone."""

import ctypes
import signal
import struct
from collections.abc import Iterable
from typing import NamedTuple

from rlmatrix_harness.supervisor import libc

EVENT_EXEC = 4
EVENT_KILL = 7
EVENT_STOP = 128
FIRST_ARGUMENT = 5  # by DWARF number, as all registers here

_CONTINUE = 7
_GET_REGISTERS = 12
_GET_SIGNAL = 0x4202
_SET_SIGNAL = 0x4203
_SEIZE = 0x4206
_INTERRUPT = 0x4207
_LISTEN = 0x4208
_SET_MASK = 0x420B

_FOLLOW_FORK_VFORK_CLONE_EXEC_SECCOMP = 0x9E
_KILL_IF_WE_DIE = 0x100000
# The DWARF number of each field of user_regs_struct, None for those that unwinding does not use.
_REGISTERS = (15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, None, 16, None, None, 7)

_SECCOMP_MODE_FILTER = 2
_LOAD = 0x20
_IF_EQUAL = 0x15
_RETURN = 0x06
# A seccomp filter: the operation, how many to skip if true and if false, and the operand.
_STOP_FOR_SIGKILL = (
    (_LOAD, 0, 0, 0),  # the system call's number
    (_IF_EQUAL, 0, 3, 62),  # kill
    (_LOAD, 0, 0, 24),  # its second argument
    (_IF_EQUAL, 0, 1, signal.SIGKILL),
    (_RETURN, 0, 0, 0x7FF00000),  # stop for the tracer
    (_RETURN, 0, 0, 0x7FFF0000),  # allow
)


class Delivery(NamedTuple):
    """A signal on its way, which has a sender or else comes from the kernel."""

    number: int
    sender: int | None
    address: int | None
    raw: bytes


def seize(pid: int) -> None:
    """Trace a process and all that it starts, without stopping it."""
    libc.call("ptrace", _SEIZE, pid, 0, _FOLLOW_FORK_VFORK_CLONE_EXEC_SECCOMP | _KILL_IF_WE_DIE)


def announce_sigkills() -> None:
    """Make this process, which must be traced, stop with EVENT_KILL whenever it sends SIGKILL.

    That signal ends its target without a stop that names the sender.
    """
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in _STOP_FOR_SIGKILL)
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(_STOP_FOR_SIGKILL), ctypes.addressof(buffer))
    libc.call("prctl", libc.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc.call("prctl", libc.PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0)


def interrupt(thread: int) -> None:
    libc.call("ptrace", _INTERRUPT, thread, 0, 0)


def resume(thread: int, number: int = 0) -> None:
    """Let a stopped thread go on, with the signal `number` if one is given."""
    libc.call("ptrace", _CONTINUE, thread, 0, number)


def leave_stopped(thread: int) -> None:
    libc.call("ptrace", _LISTEN, thread, 0, 0)


def delivery(thread: int) -> Delivery:
    """Return the signal for which a thread has stopped."""
    info = ctypes.create_string_buffer(128)
    libc.call("ptrace", _GET_SIGNAL, thread, 0, info)
    number, code, address = struct.unpack_from("<i4xi4xQ", info)
    is_from_the_kernel = code > 0
    if is_from_the_kernel:
        return Delivery(number, sender=None, address=address, raw=info.raw)
    sender = address & 0xFFFFFFFF  # the two share a field
    return Delivery(number, sender=sender, address=None, raw=info.raw)


def deliver(thread: int, held_back: Delivery) -> None:
    """Resume a thread with a signal that it had stopped for earlier."""
    libc.call("ptrace", _SET_SIGNAL, thread, 0, held_back.raw)
    resume(thread, held_back.number)


def block_all_but(thread: int, numbers: Iterable[int]) -> None:
    mask = 2**64 - 1
    for number in numbers:
        mask &= ~(1 << (number - 1))
    libc.call("ptrace", _SET_MASK, thread, 8, struct.pack("Q", mask))


def registers(thread: int) -> dict[int, int]:
    """Return a stopped thread's registers, by DWARF number."""
    values = (ctypes.c_ulonglong * 27)()
    libc.call("ptrace", _GET_REGISTERS, thread, 0, values)
    return {name: values[index] for index, name in enumerate(_REGISTERS) if name is not None}
