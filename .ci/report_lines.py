"""Report the lines that mark_lines.py has marked, by package. Usage: report_lines.py MARKS"""

import sys
from collections import Counter
from pathlib import Path

from coverage import Coverage


def main(marks: Path) -> None:
    coverage = Coverage(data_file=None)
    sources = {path.relative_to(marks): path.read_bytes() for path in sorted(marks.rglob("*.py"))}
    ran = {str(p.resolve()): [k for k, mark in enumerate(b) if mark] for p, b in sources.items()}
    coverage.get_data().add_lines(ran)
    statements, missed = Counter[str](), Counter[str]()
    for path in sources:
        _, found, _, missing, _ = coverage.analysis2(str(path))
        for group in ("/".join(path.parent.parts[:2]), "total"):
            statements[group] += len(found)
            missed[group] += len(missing)
    for group, count in sorted(statements.items()):
        print(f"{group:24} {count:6} statements  {1 - missed[group] / count:6.1%} run")
    coverage.html_report(directory=str(marks.with_name("coverage")))
    print(f"Line by line: {marks.with_name('coverage')}/index.html")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
