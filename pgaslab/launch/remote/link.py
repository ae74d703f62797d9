"""The channel from a process on some host to the notebook: a ZeroMQ socket under CURVE.

ZeroMQ's own thread sends the heartbeats, so a busy end is never taken for a lost one. This file
must stay quick to import: every rank's wrapper does.
"""

from __future__ import annotations

import os
import pickle
import platform
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import zmq

from pgaslab.version import VERSION

#: The variable in which a launcher carries the ticket to each rank.
TICKET = "PGASLAB_TICKET"
EVERYWHERE = "0.0.0.0"
#: In a node daemon's directory, the socket that hands out the segment.
SEGMENT_SOCKET = "segment"
_CALL_SECONDS = 20
#: Only a whole frame counts as a sign of life, so a large message goes as many.
_FRAME_BYTES = 1 << 18


class UnreachableError(Exception):
    """The notebook does not answer."""


@dataclass(frozen=True)
class Ticket:
    """Where to call, and the key without which nobody answers.

    If the notebook listens `EVERYWHERE`, `name` is its host's. `patience` is the seconds of
    silence after which either end gives the other up.
    """

    address: str
    port: int
    key: str
    name: str
    patience: float

    def reachable_address(self) -> str:
        """The notebook's address from here. Slurm tells each task where its srun is."""
        if self.address != EVERYWHERE:
            return self.address
        return os.environ.get("SLURM_LAUNCH_NODE_IPADDR") or self.name


def versions() -> str:
    """What must be alike at both ends: pickles carry our classes, and Python's bytecode."""
    python = ".".join(platform.python_version_tuple()[:2])
    return f"pgaslab {VERSION} on Python {python}"


def address_towards(host: str) -> str:
    """This machine's address on the way to `host`. Nothing is sent. May raise `OSError`."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        address: str = probe.getsockname()[0]
        return address


def heartbeat_socket(context: zmq.Context[Any], kind: int, patience: float) -> zmq.Socket[bytes]:
    """Make a socket that drops a connection which has been silent for `patience` seconds."""
    channel: zmq.Socket[bytes] = context.socket(kind)
    channel.linger = channel.sndhwm = channel.rcvhwm = 0
    channel.heartbeat_ivl = int(min(patience / 4, 1) * 1000)
    channel.heartbeat_timeout = int(patience * 1000)
    return channel


def listen(channel: zmq.Socket[bytes], address: str, patience: float) -> Ticket:
    """Bind `channel`, and give the ticket to it."""
    public, channel.curve_secretkey = zmq.curve_keypair()
    channel.curve_server = True
    channel.bind(f"tcp://{address}:*")
    # Read back, since `address` may be an interface's name.
    address, port = (
        channel.getsockopt_string(zmq.LAST_ENDPOINT).removeprefix("tcp://").rsplit(":", 1)
    )
    return Ticket(address, int(port), public.decode(), socket.gethostname(), patience)


def connect(
    context: zmq.Context[Any], ticket: Ticket
) -> tuple[zmq.Socket[bytes], zmq.Socket[bytes]]:
    """Connect. The second socket reports a handshake that succeeded, and the connection's end."""
    channel = heartbeat_socket(context, zmq.DEALER, ticket.patience)
    channel.curve_publickey, channel.curve_secretkey = zmq.curve_keypair()
    channel.curve_serverkey = ticket.key.encode()
    events = channel.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
    channel.connect(f"tcp://{ticket.reachable_address()}:{ticket.port}")
    return channel, events


def call_notebook(
    context: zmq.Context[Any], ticket: Ticket
) -> tuple[zmq.Socket[bytes], zmq.Socket[bytes]]:
    """`connect`, and wait for the handshake."""
    channel, events = connect(context, ticket)
    if not events.poll(_CALL_SECONDS * 1000) or hung_up(events):
        raise UnreachableError(
            f"{socket.gethostname()} cannot reach the notebook at "
            f"{ticket.reachable_address()}:{ticket.port}. Try another --address."
        )
    return channel, events


def hung_up(events: zmq.Socket[bytes]) -> bool:
    """Take the next report of `connect`'s: is it of the connection's end?"""
    from zmq.utils.monitor import recv_monitor_message

    return bool(recv_monitor_message(events)["event"] == zmq.EVENT_DISCONNECTED)


def frames(*message: Any) -> list[memoryview]:
    data = memoryview(pickle.dumps(message, 5))
    return [data[at : at + _FRAME_BYTES] for at in range(0, len(data), _FRAME_BYTES)]


def message(parts: Sequence[bytes]) -> tuple[Any, ...]:
    found: tuple[Any, ...] = pickle.loads(b"".join(parts))
    return found
