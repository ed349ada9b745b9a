"""The manual's Python blocks run, top to bottom within each page, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from places import ROOT

pytestmark = pytest.mark.framework

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_the_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page))
    command = [sys.executable, "page.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr


def test_links_lead_to_files():
    links = [
        (page.name, page.parent / target)
        for page in PAGES
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert [link for link in links if not link[1].exists()] == []
    assert {page for page in PAGES[1:] if page.name != "index.md"} <= {path for _, path in links}
