"""A made-up /sys/class/powercap."""

RANGE = 100_000_000


def powercap(folder, names=None):
    """Make a zone for each folder's name and its own, and give their counters, which are at 0."""
    counters = []
    for zone, name in (names or {"intel-rapl:0": "package-0"}).items():
        (folder / zone).mkdir()
        for file, text in {"name": name, "max_energy_range_uj": RANGE, "energy_uj": 0}.items():
            (folder / zone / file).write_text(f"{text}\n")
        counters.append(folder / zone / "energy_uj")
    return counters
