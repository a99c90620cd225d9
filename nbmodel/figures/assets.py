"""The JavaScript that pages and widgets carry with them, since nothing is fetched from a server."""

from __future__ import annotations

import gzip
import re
from functools import cache
from importlib.resources import files
from pathlib import Path

WEB = Path(__file__).parent / "web"
_IMPORT = re.compile(r'^import .* from "(\..*)";\n', re.MULTILINE)


def script(entry: Path) -> str:
    """One module's text: `entry` after the files that it imports. Their top-level names must differ."""
    texts: dict[Path, str] = {}

    def add(path: Path) -> None:
        if path not in texts:
            text = path.read_text(encoding="utf-8")
            for imported in _IMPORT.findall(text):
                add((path.parent / imported).resolve())
            texts[path] = _IMPORT.sub("", text)

    add(entry)
    return "\n".join(texts.values())


@cache
def plotly_gzip() -> bytes:
    """The plotly.js that the plotly package ships. Packing it harder would take longer than sending it."""
    return gzip.compress((files("plotly") / "package_data" / "plotly.min.js").read_bytes(), compresslevel=1, mtime=0)
