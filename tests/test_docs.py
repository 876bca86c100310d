"""Runs the manual's Python: each page's blocks in order, and each example."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tnframe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for registry in (tnframe.architectures, tnframe.featurizations):
        monkeypatch.setattr(registry, "_registered", {})


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_on_a_page_runs(page):
    exec(compile("\n".join(blocks(page)), str(page), "exec"), {"__name__": __name__})


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda own: own.name)
@pytest.mark.slow
def test_an_example_learns(path, optimised):
    code = "import runpy, sys; print(runpy.run_path(sys.argv[1])['score'])"
    assert (
        float(
            subprocess.check_output([sys.executable, "-c", code, path], env=optimised).split()[-1]
        )
        > 0.9
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
