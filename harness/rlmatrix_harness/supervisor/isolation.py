"""Outside a container: a /dev/shm of the trial's own and no network, where the kernel allows it."""

import contextlib
import fcntl
import os
import socket
import struct
from collections.abc import Iterable
from pathlib import Path

from rlmatrix_harness.supervisor import libc

_NEW_MOUNTS = 0x20000
_NEW_USERS = 0x10000000
_NEW_NETWORK = 0x40000000
_RECURSIVE_PRIVATE = 0x4000 | 0x40000
_SET_INTERFACE_FLAGS = 0x8914
_UP = 1


def isolate(shm_size: int) -> bool:
    """Move this process into namespaces of its own, and return whether the kernel allowed it."""
    for with_users in (False, True):
        if _can_enter(shm_size, with_users=with_users):
            _enter(shm_size, with_users=with_users)
            return True
    return False


def _can_enter(shm_size: int, *, with_users: bool) -> bool:
    """Try it in a child, since some kernels grant the namespaces and then refuse the mount."""
    child = os.fork()
    if child == 0:
        with contextlib.suppress(OSError):
            _enter(shm_size, with_users=with_users)
            os._exit(0)
        os._exit(1)
    _, status = os.waitpid(child, 0)
    return status == 0


def _enter(shm_size: int, *, with_users: bool) -> None:
    user = os.getuid()
    group = os.getgid()
    namespaces = _NEW_MOUNTS | _NEW_NETWORK
    if with_users:
        namespaces |= _NEW_USERS
    libc.call("unshare", namespaces)
    if with_users:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    libc.call("mount", None, b"/", None, _RECURSIVE_PRIVATE, None)
    libc.call("mount", b"shm", b"/dev/shm", b"tmpfs", 0, b"size=%d" % shm_size)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def remove_shared_files(pids: Iterable[int], made_after: float) -> None:
    """Remove the files that these processes left in /dev/shm.

    Where others use that too, only torch's names say whose a file is.
    """
    for pid in pids:
        for path in Path("/dev/shm").glob(f"torch_{pid}_*"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime >= made_after - 1:
                    path.unlink()
