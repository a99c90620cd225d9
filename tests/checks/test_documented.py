"""docs/findings.md describes every code, with the repairs that answer it."""

import ast
import re
from pathlib import Path

import nbmodel
from nbmodel.repairs.registry import all_repairs

PACKAGE = Path(nbmodel.__file__).parent
PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^### `(.+)`\n((?:(?!#).*\n)*)", PAGE, re.MULTILINE))
SECTIONS |= dict(re.findall(r"^\| `(.+?)` (.*)", PAGE.partition("## From other frameworks")[2], re.MULTILINE))


def codes_in(path):
    """The first arguments of whatever reports a problem; in a check, any text that looks like a code."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Call(ast.Name("Problem" | "Fault") | ast.Attribute(attr="fault"), [ast.Constant(str(code)), *_]):
                yield code
            case ast.Constant(str(text)) if path.parent.name == "checks" and re.fullmatch(r"[a-z]+(-[a-z]+)+", text):
                yield text


def test_the_page_has_exactly_the_codes_that_exist():
    assert set(SECTIONS) == {code for path in PACKAGE.rglob("*.py") for code in codes_in(path)}


def test_each_repair_is_named_under_each_code_that_it_answers():
    pairs = [(code, rule.name) for rule in all_repairs() for code in rule.answers]
    assert [(code, name) for code, name in pairs if f"`{name}`" not in SECTIONS[code]] == []
