"""The manual hangs together. Its examples run in the tests of their topics."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Give the file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https://)([^)#\s]*)#?([^)\s]*)\)", re.sub("`.*?`", "", prose(page)))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_page_is_linked_from_another():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert set(PAGES) - linked <= {ROOT / "README.md"}


def test_one_page_lists_all_our_environment_variables():
    sources = [*(ROOT / "pgaslab").rglob("*.py"), *(ROOT / "benchmarks").rglob("*.py")]
    code = "\n".join(source.read_text("utf-8") for source in sources)
    ours = r"PGASLAB_[A-Z_]+"
    assert set(re.findall(ours, code)) <= set(re.findall(ours, prose(ROOT / "docs/environment.md")))
