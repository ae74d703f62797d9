"""The adapter to ipyparallel: all that subclasses it, or uses its private parts.

Each module is for one process: the notebook's `client`, the `controller`, an `engine`, and the one
that runs a site's `profile`. This file does not import ipyparallel, which takes half a second.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

#: How many signatures each end remembers, to refuse a replayed message. The encryption refuses
#: those too, and the default of 65,536 would look like a leak for thousands of cells.
DIGESTS = 512


def connection_file(directory: str, kind: str) -> str:
    """Give where the controller of `directory` writes its details for a "client" or an "engine"."""
    return os.path.join(directory, "security", f"ipcontroller-{kind}.json")


def connection_info(directory: str) -> dict[str, Any] | None:
    """Read both kinds of details, once they are there and whole."""
    try:
        kinds = ("client", "engine")
        return {k: json.loads(Path(connection_file(directory, k)).read_text()) for k in kinds}
    except (OSError, ValueError):
        return None
