"""Models of machines that you do not have. They need no lab.

May import `host`, `telemetry`, `records`, `layouts` and `errors`.

Each name is imported only when it is first used, so that a PE never pays for NetworkX.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgaslab.models.coherence.replay import mesi as mesi
    from pgaslab.models.memory.program import litmus as litmus
    from pgaslab.models.networks.replay import Replay as Replay
    from pgaslab.models.networks.specs import network as network
    from pgaslab.models.networks.topology import Network as Network
    from pgaslab.models.networks.topology import Route as Route

#: Each public name's module. No module may have a public name's spelling: it would hide the name.
_HOMES: dict[str, str] = {
    "Network": "pgaslab.models.networks.topology",
    "Replay": "pgaslab.models.networks.replay",
    "Route": "pgaslab.models.networks.topology",
    "litmus": "pgaslab.models.memory.program",
    "mesi": "pgaslab.models.coherence.replay",
    "network": "pgaslab.models.networks.specs",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'pgaslab.models' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
