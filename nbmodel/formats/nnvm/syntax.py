"""Parse NNVM text into operators and variables."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Token, Tree

from nbmodel.formats.foreign import MAX_COUNT, Foreign
from nbmodel.formats.literals import literal
from nbmodel.formats.text import parse, syntax_error
from nbmodel.formats.variables import DTYPES, Variable


@dataclass
class Program:
    operators: list[Foreign] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)
    results: list[str] = field(default_factory=list)
    written: dict[str, Variable] = field(default_factory=dict)
    """The types that the text gives for the results of operators."""


@cache
def _parser() -> Lark:
    return Lark.open_from_package(__package__, "grammar.lark", parser="lalr")


def parse_program(text: str, name: str) -> Program:
    header, *lines, returned, trailer = parse(_parser(), text, name).children
    program = Program(variables={token[1:]: Variable() for token in header.children})
    operators: dict[str, Foreign] = {}

    def value(token: Token) -> str:
        maker, _, position = token[1:].rpartition(".")
        if token[1:] in program.variables or token[1:] in operators:
            return token[1:]
        if maker not in operators or not re.fullmatch("[0-9]{1,5}", position) or int(position) >= MAX_COUNT:
            raise syntax_error(name, token.line or 0, token.column or 0, f"`{token}` is made by no earlier line")
        known = operators[maker].outputs
        if known == [maker] or len(known) <= int(position):
            known[:] = [f"{maker}.{at}" for at in range(int(position) + 1)]
        return f"{maker}.{int(position)}"

    for line in lines:
        target, call, *facts = line.children
        if call is None:
            program.variables[target[1:]] = _typed(facts)
        elif target[1:] in operators or target[1:] in program.variables:
            raise syntax_error(name, target.line, target.column, f"`{target}` is made twice")
        else:
            op, *arguments = call.children
            inputs = [value(argument) for argument in arguments if isinstance(argument, Token)]
            written = {str(a.children[0]): str(a.children[1])[1:-1] for a in arguments if isinstance(a, Tree)}
            attrs = {key: literal(text) for key, text in written.items() if not key.startswith("__")}
            operators[target[1:]] = Foreign(target[1:], str(op), inputs, [target[1:]], attrs, written)
            program.written[target[1:]] = _typed(facts)
    program.results = [value(token) for token in returned.children]
    program.operators = list(operators.values())
    _apply_trailer(program, trailer)
    return program


def _typed(facts: list[Any]) -> Variable:
    by_name = {str(fact.children[0]): fact.children[1] for fact in facts}
    kind, sizes = by_name.get("dtype"), getattr(by_name.get("shape"), "children", ())
    variable = Variable(dtype=next((dtype for code, dtype in enumerate(DTYPES) if kind == str(code)), None))
    if sizes and all(isinstance(size, Token) and re.fullmatch("[0-9]{1,18}", size) for size in sizes):
        variable.shape = [int(size) or None for size in sizes]
    return variable


def _apply_trailer(program: Program, trailer: str) -> None:
    """People print the dictionary of types after the graph."""
    for name, dtype in re.findall(r"'([^'\n]+)': *'(\w+)'", trailer):
        if name in program.variables and dtype in DTYPES:
            program.variables[name].dtype = program.variables[name].dtype or dtype
