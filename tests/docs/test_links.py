"""The manual's links lead somewhere, and so do the source's references to the manual."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.sim_only

TOP = Path(__file__).resolve().parents[2]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yields the file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def sources():
    """Having a CMakeLists.txt tells a folder of sources from a build tree."""
    folders = [path.parent for path in TOP.glob("*/CMakeLists.txt")]
    folders += [TOP / name for name in ("scripts", "cmake", "examples", ".ci")]
    paths = (path for folder in folders for path in folder.rglob("*"))
    return [path for path in paths if path.is_file() and path.suffix != ".pyc"]


def test_every_link_has_its_file_and_heading():
    broken = [
        f"{page}: {target}#{anchor}"
        for page in [*TOP.glob("*.md"), *TOP.glob("docs/**/*.md")]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(TOP / "README.md") if target.parent != TOP}
    assert {path for path in listed if path.suffix == ".md"} == set(TOP.glob("docs/**/*.md"))


def test_every_page_that_the_source_names_exists():
    named = [
        (source, page)
        for source in sources()
        for page in re.findall(
            r"(?:docs|share/doc/gpumemd)/([\w/-]+\.md)", source.read_text(errors="replace")
        )
    ]
    assert named
    assert [(source, page) for source, page in named if not (TOP / "docs" / page).exists()] == []
