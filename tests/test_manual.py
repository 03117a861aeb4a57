"""The manual's programs run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_programs_without_a_window_run(page):
    programs = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
    for program in (program for program in programs if "Viewer" not in program):
        names = {}
        exec(program, names)
        assert names["edges"].dtype == "float32"
    assert programs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower()
