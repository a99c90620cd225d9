"""The examples in the docs run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

from nbmodel.checks import registry as checks
from nbmodel.repairs import registry as repairs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # What an example registers is forgotten afterwards.
    checks.all_checks(), repairs.all_repairs()
    for module, table in ((checks, "_checks"), (repairs, "_repairs"), (repairs, "_transforms")):
        monkeypatch.setattr(module, table, dict(getattr(module, table)))
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert "nbmodel" in names or any(
        str(getattr(value, "__name__", "")).startswith("nbmodel") for value in names.values()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
