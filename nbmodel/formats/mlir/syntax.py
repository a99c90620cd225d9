"""Parse MLIR text into operations, regions, types and attributes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Transformer, v_args

from nbmodel.formats.mlir.types import NONE, Type, float_from_bits
from nbmodel.formats.text import parse

_ESCAPES = {b"n": b"\n", b"t": b"\t"}
_WORDS = {"true": True, "false": False, "unit": True}
_MAX_DIGITS = 400


class TextError(Exception):
    """The text parses, but cannot mean anything at `place`."""

    def __init__(self, place: Token, what: str) -> None:
        super().__init__(what)
        self.line, self.column = place.line or 1, place.column or 1


@dataclass(frozen=True)
class Elements:
    """A constant as it is written, such as ``dense<[1, 2]> : tensor<2xi64>``."""

    text: Token
    type: Type

    def __str__(self) -> str:
        return f"{self.text if len(self.text) <= 80 else self.text[:78] + '…>'} : {self.type}"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Type, ...] = ()
    outputs: tuple[Type, ...] = ()


@dataclass(frozen=True)
class Argument:
    name: Token | None
    type: Type
    attrs: dict[str, Any]


@dataclass(frozen=True)
class Region:
    arguments: list[Argument]
    operations: list[Operation]


@dataclass(frozen=True)
class Operation:
    """Any operation, in the generic form."""

    name: str
    place: Token
    operands: tuple[Token, ...] = ()
    attrs: dict[str, Any] = field(default_factory=dict)
    signature: Signature = Signature()
    regions: tuple[Region, ...] = ()
    results: tuple[str, ...] = ()
    """Spelled as readers do, such as ``%5#1``."""
    notes: frozenset[str] = frozenset()
    """The attributes that MLIR marks as no part of the operation's meaning."""


@dataclass(frozen=True)
class Document:
    operations: list[Operation]
    resources: dict[str, str]


def parse_mlir(text: str, name: str) -> Document:
    return parse(_parser(), text, name)


def unquoted(literal: str) -> str:
    """The text of a string literal, whose escapes stand for UTF-8 bytes."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else _ESCAPES.get(escape[1], escape[1])

    text = literal[1:-1]
    return re.sub(rb"\\([0-9A-Fa-f]{2}|.)", byte, text.encode()).decode(errors="replace") if "\\" in text else text


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_Tree())


def _integer(token: Token, text: str) -> int:
    if len(text) > _MAX_DIGITS or not re.fullmatch(r"-?(0x[0-9A-Fa-f]+|[0-9]+)", text):
        raise TextError(token, f"`{text[:40]}` is not a whole number that fits")
    return int(text, 16 if "x" in text else 10)


def _value(attribute: Any) -> Any:
    """The grammar cannot tell `true` from the name of a type."""
    return _WORDS.get(attribute.name, attribute) if isinstance(attribute, Type) else attribute


@v_args(inline=True)
class _Tree(Transformer):
    def start(self, *items: Any) -> Document:
        resources = {name: data for item in items if isinstance(item, dict) for name, data in item.items()}
        return Document([item for item in items if isinstance(item, Operation)], resources)

    def alias(self, *_: Any) -> None:
        return None

    def trailer(self, *sections: dict[str, str]) -> dict[str, str]:
        return {name: data for section in sections for name, data in section.items()}

    def section(self, key: str, *parts: Any) -> dict[str, str]:
        return {key: parts[0]} if parts and isinstance(parts[0], str) else self.trailer(*parts)

    # Operations

    def statement(self, targets: tuple[tuple[Token, int], ...] | None, operation: Operation) -> Operation:
        if not targets:
            return operation
        written, typed = sum(number for _, number in targets), len(operation.signature.outputs)
        if written != typed:
            raise TextError(targets[0][0], f"the operation has {written} results, but the types of {typed}")
        results = (f"{name}#{at}" if number > 1 else str(name) for name, number in targets for at in range(number))
        return replace(operation, results=tuple(results))

    def target(self, name: Token, number: Token | None) -> tuple[Token, int]:
        return name, 1 if number is None else max(1, _integer(number, number))

    def generic(
        self, name: Token, operands: Any, own: Any, regions: Any, attrs: Any, signature: Signature
    ) -> Operation:
        notes = frozenset(attrs or () if own is not None else ())
        return Operation(
            unquoted(name), name, operands, (own or {}) | (attrs or {}), signature, regions or (), (), notes
        )

    def short(self, name: Token, operands: Any, attrs: Any, signature: Signature) -> Operation:
        return Operation(str(name), name, operands, attrs or {}, signature)

    def call(self, callee: Token, operands: Any, attrs: Any, signature: Signature) -> Operation:
        return Operation("func.call", callee, operands, {"callee": self.symbol(callee), **(attrs or {})}, signature)

    def constant(self, name: Token, attrs: Any, content: Any) -> Operation:
        if isinstance(content, Elements):
            attrs, content = {**(attrs or {}), "value": content}, content.type
        elif not isinstance(content, Type) and content != "unit":
            raise TextError(name, "this constant is not a tensor")
        result = content if isinstance(content, Type) else NONE
        return Operation("onnx.Constant", name, (), attrs or {}, Signature((), (result,)))

    def terminator(self, name: Token, *parts: Any) -> Operation:
        return Operation("onnx.Return", name, next((part for part in parts if isinstance(part, tuple)), ()))

    def function(self, keyword: Token, *parts: Any) -> Operation:
        symbol, arguments, results, attrs, region = parts[-5:]
        attrs = {**(attrs or {}), "sym_name": self.symbol(symbol)}
        attrs["arg_attrs"], attrs["res_attrs"] = ([item.attrs for item in side] for side in (arguments, results or ()))
        regions = (Region(list(arguments), region.operations),) if region else ()
        return Operation("func.func", keyword, (), attrs, regions=regions)

    def module(self, *parts: Any) -> Operation:
        return Operation("builtin.module", Token("NAME", "module"), regions=parts[-1:])

    def region(self, label: Token | None, arguments: Any, *operations: Operation) -> Region:
        return Region(list(arguments or ()), list(operations))

    def argument(self, name: Token | None, type: Type, attrs: Any) -> Argument:
        return Argument(name, type, attrs or {})

    def result(self, type: Type) -> tuple[Argument]:
        return (Argument(None, type, {}),)

    def results(self, arguments: tuple[Argument, ...]) -> tuple[Argument, ...]:
        return arguments

    def _tuple(self, *items: Any) -> tuple[Any, ...]:
        return items

    targets = regions = arguments = values = some_values = types = _tuple

    # Types

    def signature(self, inputs: tuple[Type, ...], outputs: Any) -> Signature:
        return Signature(inputs, outputs if isinstance(outputs, tuple) else (outputs,))

    def tensor(self, head: Token, element: Type, *encoding: Any) -> Type:
        dims = head.removeprefix("tensor<").split("x")[:-1]
        if any(len(dim) > 18 for dim in dims):
            raise TextError(head, "a dimension is too large")
        shape = None if "*" in dims else tuple([None if dim == "?" else int(dim) for dim in dims])
        return Type("tensor", element, shape)

    def wrapper(self, head: Token, element: Type) -> Type:
        return Type(head[:-1], element)

    def named(self, name: Token) -> Type:
        return Type(str(name))

    # Attributes

    def dictionary(self, *entries: tuple[str, Any]) -> dict[str, Any]:
        return dict(entries)

    def entry(self, key: str, value: Any) -> tuple[str, Any]:
        return key, True if value is None else _value(value)

    def key(self, token: Token) -> str:
        return unquoted(token) if token.type == "STRING" else str(token)

    def number(self, token: Token, type: Type | None) -> int | float:
        if "x" in token and type and type.is_float:
            return float_from_bits(_integer(token, token), type)
        is_float = "x" not in token and ((type and type.is_float) or any(mark in token for mark in ".eE"))
        return float(token) if is_float else _integer(token, token)

    def string(self, token: Token) -> str:
        return unquoted(token)

    def symbol(self, token: Token) -> str:
        return token[1:].strip('"')

    def array(self, *items: Any) -> list[Any]:
        return [_value(item) for item in items]

    def elements(self, text: Token, type: Type) -> Elements:
        return Elements(text, type)
