"""Reads /proc. A process can vanish at any moment, so nothing here raises when one has."""

import os
import re
from collections.abc import Iterator
from signal import SIGKILL
from typing import NamedTuple

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")


class Status(NamedTuple):
    """A process as /proc/PID/stat shows it."""

    pid: int
    state: str  # R runnable, D waiting for the disk, S asleep, Z ended, and so on
    parent: int
    group: int
    cpu_seconds: float


class Mapping(NamedTuple):
    """A range of a process's memory, and the part of a file that it holds."""

    addresses: range
    executable: bool
    offset: int
    path: str


def read(path: str) -> str:
    """Return a file's text, which is empty if it cannot be read."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def number_after(label: str, path: str) -> int | None:
    """Return the number on the line of a file that begins with `label`."""
    match = re.search(rf"^{label}\s+(\d+)", read(path), re.MULTILINE)
    return int(match[1]) if match else None


def status(pid: int) -> Status | None:
    # The fields after the program's name, which is in brackets and may hold anything.
    fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if not fields:
        return None
    user_ticks = int(fields[11])
    kernel_ticks = int(fields[12])
    return Status(
        pid,
        state=fields[0],
        parent=int(fields[1]),
        group=int(fields[2]),
        cpu_seconds=(user_ticks + kernel_ticks) / _TICKS_A_SECOND,
    )


def all_processes() -> Iterator[Status]:
    for name in os.listdir("/proc"):
        if name.isdigit() and (process := status(int(name))):
            yield process


def descendants(ancestor: int) -> list[Status]:
    """Return the living descendants of a process, parents before their children."""
    children: dict[int, list[Status]] = {}
    for process in all_processes():
        children.setdefault(process.parent, []).append(process)
    family = children.pop(ancestor, [])
    for process in family:  # also visits those that it adds
        family.extend(children.pop(process.pid, []))
    return [process for process in family if process.state != "Z"]


def threads(pid: int) -> list[int]:
    try:
        return sorted(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def process_of(thread: int) -> int:
    return number_after("Tgid:", f"/proc/{thread}/status") or thread


def command(pid: int) -> str:
    """Return the start of a process's command line."""
    return read(f"/proc/{pid}/cmdline").replace("\0", " ").strip()[:300]


def handles(pid: int, signal: int) -> bool:
    """Return whether a process has a handler for a signal."""
    return _is_in_status_mask(pid, "SigCgt", signal)


def ignores(pid: int, signal: int) -> bool:
    return _is_in_status_mask(pid, "SigIgn", signal)


def _is_in_status_mask(pid: int, field: str, signal: int) -> bool:
    match = re.search(rf"{field}:\s+(\w+)", read(f"/proc/{pid}/status"))
    return match is not None and _is_in_mask(int(match[1], 16), signal)


def _is_in_mask(mask: int, signal: int) -> bool:
    return bool(mask & (1 << (signal - 1)))


def survives(thread: int, signal: int) -> bool:
    """Return whether a thread handles or ignores a signal, which must be one of the first 31."""
    # A raw read, since a runtime that handles its own faults waits for the answer each time.
    try:
        descriptor = os.open(f"/proc/{thread}/task/{thread}/stat", os.O_RDONLY)
        try:
            fields = os.read(descriptor, 1024).rpartition(b")")[2].split()
        finally:
            os.close(descriptor)
    except OSError:
        return False
    ignored, handled = fields[30:32]
    return _is_in_mask(int(ignored) | int(handled), signal)


def reached_by(sender: int, target: int, signal: int) -> list[int]:
    """Return the processes that the sender's kill(target, signal) orders to stop.

    A SIGKILL for the sender alone is no such order, but a crash.
    """
    if target == sender and signal == SIGKILL:
        return []
    if target > 0:
        return [target]
    groups = {process.pid: process.group for process in all_processes()}
    if target == -1:
        return [pid for pid in groups if pid != sender]
    target_group = groups.get(sender) if target == 0 else -target
    return [pid for pid, group in groups.items() if group == target_group]


def mappings(thread: int) -> Iterator[Mapping]:
    for line in read(f"/proc/{thread}/maps").splitlines():
        span, permissions, offset, _device, _inode, *path = line.split(maxsplit=5)
        start, end = span.split("-")
        yield Mapping(
            addresses=range(int(start, 16), int(end, 16)),
            executable="x" in permissions,
            offset=int(offset, 16),
            path="".join(path).removesuffix(" (deleted)"),
        )


def file_at(thread: int, address: int) -> str | None:
    """Return the path that is mapped at an address, or None if nothing is mapped there."""
    for mapping in mappings(thread):
        if address in mapping.addresses:
            return mapping.path
    return None


def anonymous_memory(pid: int) -> int:
    """Return the bytes that a process holds and no file backs.

    This is quick, but counts pages that forked processes share once for each.
    """
    pages = read(f"/proc/{pid}/statm").split()
    if not pages:
        return 0
    resident = int(pages[1])
    backed_by_files = int(pages[2])
    return (resident - backed_by_files) * _PAGE_SIZE


def share_of_anonymous_memory(pid: int) -> int:
    """Return the same as `anonymous_memory`, with each shared page divided among its users."""
    kibibytes = number_after("Pss_Anon:", f"/proc/{pid}/smaps_rollup")
    return anonymous_memory(pid) if kibibytes is None else kibibytes * 1024
