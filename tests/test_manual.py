"""The manual hangs together. Most of its examples run in the tests of their topics."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest

import pgaslab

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


def examples(name, language="python"):
    """A page's blocks of code. A `%%spmd` line is left blank, so that lines keep their numbers."""
    blocks = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / name).read_text("utf-8"), re.S)
    return [re.sub("^%%spmd.*", "", block) for block in blocks]


@pytest.mark.slow
def test_the_checkers_example_draws_the_finding_that_is_quoted(labs):
    (example,), (report,) = examples("checker.md"), examples("checker.md", "text")
    (finding,) = labs(2).run(example, check=True).findings
    assert " ".join(report.split()).endswith(finding.message)


@pytest.mark.slow
def test_the_shaken_examples_go_wrong_as_they_say(labs):
    late_put, lost_update = examples("shaking.md")
    assert labs(2).run(late_put, shake=1).stdout[1] == "0\n"
    run = labs(2).run(lost_update, shake=1, check=True)
    assert run.values[0] < 5 * 2 and not run.findings


@pytest.mark.slow
def test_the_views_example_writes_its_files(labs, tmp_path, monkeypatch):
    lab = labs(2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(pgaslab), "Lab", lambda n: nullcontext(lab))
    exec("\n".join(examples("views.md")), {})
    assert (tmp_path / "traffic.pdf").exists() and (tmp_path / "run.html").exists()


@pytest.mark.slow
def test_the_models_examples_run():
    names = {}
    # The page's sizes are for a real measurement.
    code = "\n".join(examples("models.md")).replace("10**7", "1000").replace("[1, 2, 4]", "[1]")
    exec(code, names)
    assert names["study"].data["pes"].tolist() == [1]
