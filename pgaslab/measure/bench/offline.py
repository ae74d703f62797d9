"""`python offline.py COMMAND...` runs a command where the only network is a private loopback.

Open MPI's launchers listen on every interface whatever their settings say, and check no
credentials there. In a network namespace of their own, nobody else can reach them.

This runs as a script, because only a process with one thread may enter a user namespace.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def _leave_the_network() -> None:
    user, group = os.geteuid(), os.getegid()
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    if unshare(_CLONE_NEWNET):
        if unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


if __name__ == "__main__":
    try:
        _leave_the_network()
    except (OSError, AttributeError) as error:
        sys.exit(
            f"Its launcher would listen on every network interface, and this system gives it no "
            f"private network ({error}). Where that is safe, add --peers-may-listen."
        )
    os.execv(sys.argv[1], sys.argv[1:])
