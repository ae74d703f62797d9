"""Models of machines that you do not have. They need no lab.

May import `host` and what lies below it.

Each name is imported only when it is first used, so that a PE never pays for NetworkX.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgaslab.models.coherence.replay import mesi
    from pgaslab.models.memory.program import litmus
    from pgaslab.models.networks.network import Network
    from pgaslab.models.networks.replay import Replay
    from pgaslab.models.networks.specs import network
    from pgaslab.models.networks.topology import Route

# No module here may have one of these names: importing it would hide the name.
__all__ = ["Network", "Replay", "Route", "litmus", "mesi", "network"]


def __getattr__(name: str) -> Any:
    match name:
        case "mesi":
            from pgaslab.models.coherence.replay import mesi

            return mesi
        case "litmus":
            from pgaslab.models.memory.program import litmus

            return litmus
        case "Network" | "Replay" | "Route" | "network":
            from pgaslab.models.networks import replay, specs, topology

            return getattr({"Replay": replay, "Route": topology}.get(name, specs), name)
    raise AttributeError(f"module 'pgaslab.models' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
