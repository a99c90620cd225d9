"""Read a model that is text, and say where its syntax breaks."""

from __future__ import annotations

import io
import json
from typing import TYPE_CHECKING, Any

from nbmodel.graph import NbmodelError

if TYPE_CHECKING:
    from lark import Lark

MAX_TEXT_BYTES = 2**30


def decode(data: bytes, name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        before = data[: error.start]
        line, column = before.count(b"\n") + 1, error.start - before.rfind(b"\n")
        raise syntax_error(name, line, column, "the text is not UTF-8") from None


def syntax_error(name: str, line: int, column: int, what: str) -> NbmodelError:
    return NbmodelError(f"{name}, line {line}, column {column}: {what}. Mend that place, or export the model again.")


def parse_json(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        what = "the JSON is cut short" if not text[error.pos :].strip() else f"this is not JSON ({error.msg})"
        raise syntax_error(name, error.lineno, error.colno, what) from None
    except (RecursionError, ValueError):
        raise NbmodelError(f"{name} has nesting or numbers far beyond any model's. Export it again.") from None


def parse(parser: Lark, text: str, name: str) -> Any:
    """What an LALR `parser` makes of `text`."""
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        return parser.parse(text)
    except UnexpectedCharacters as error:
        raise syntax_error(name, error.line, error.column, f"`{error.char}` is not expected") from None
    except UnexpectedToken as error:
        what = "the text ends too early" if error.token.type == "$END" else f"`{error.token[:40]}` is not expected"
        raise syntax_error(name, error.line, error.column, what) from None
