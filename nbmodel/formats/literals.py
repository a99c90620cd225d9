"""Attribute values as MXNet and NNVM write them: Python literals, inside strings."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}
_LONGEST = 10_000


@lru_cache(maxsize=4096)
def literal(text: str) -> Any:
    """A number, a truth value, `None` or a tuple; anything else stays text."""
    word = text.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    for number in (int, float):
        with suppress(ValueError):
            return number(word.removesuffix("l"))
    if len(text) <= _LONGEST and re.fullmatch(r"[(\[]([-+.\d\s,()\[\]eL]|None)*", text.strip()):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(
                text.strip().replace("L", "").replace("[]", "()").replace("[", "(").replace("]", ",)")
            )
    return text
