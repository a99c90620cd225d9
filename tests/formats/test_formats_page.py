"""The operator lists in docs/formats.md come from the tables. Run this module to write them again."""

import re
import textwrap
from pathlib import Path

from nbmodel.formats.mxnet.read import RULES as MXNET
from nbmodel.formats.nnvm.operators import RULES as NNVM
from nbmodel.formats.tfjs.read import RULES as TFJS

PAGE = Path(__file__).parents[2] / "docs/formats.md"
TABLES = {"mxnet": MXNET, "tfjs": TFJS, "nnvm": NNVM}


def with_current_lists(page):
    def listed(match):
        names = sorted(TABLES[match[1]], key=lambda name: (name.strip("_").lower(), name))
        text = f"**{len(names)} operator names:** {', '.join(f'`{name}`' for name in names)}."
        return f"<!-- operators: {match[1]} -->\n{textwrap.fill(text, 120)}\n"

    page, lists = re.subn(r"<!-- operators: (\w+) -->\n(?:.+\n)*", listed, page)
    assert lists == len(TABLES)
    return page


def test_the_page_lists_every_operator():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_current_lists(page), "Run: python -m tests.formats.test_formats_page"


if __name__ == "__main__":
    PAGE.write_text(with_current_lists(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
