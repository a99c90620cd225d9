"""Symbolic integers: polynomials over symbols, rounded quotients, minima and maxima.

Formulas are normalised and interned, so equal forms are one object and compare and hash at the speed of a pointer.
Arithmetic gives a plain `int` wherever the symbols cancel. `str()` is Python, which sympy also parses.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Dim: TypeAlias = "int | Formula"

MAX_TERMS = 4096
"""A product that would have more terms raises `OverflowError`."""


class Atom(NamedTuple):
    """A factor that polynomial arithmetic cannot look into."""

    text: str
    op: str
    """"symbol", "//", "min" or "max"."""
    operands: tuple[Any, ...]
    """Two dimensions; for a symbol, the least size that it stands for."""


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = Mapping[Monomial, int]

_interned: weakref.WeakValueDictionary[frozenset[tuple[Monomial, int]], Formula] = weakref.WeakValueDictionary()
_interning = threading.Lock()


class Formula:
    """A size that depends on symbols. Start from `symbol` and use ``+ - * // %``."""

    __slots__ = ("__weakref__", "symbols", "terms", "text")

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=_reading_order))
        self.text = _sum_text(self.terms)
        self.symbols: frozenset[str] = frozenset(
            name
            for monomial in terms
            for atom in monomial
            for name in ([atom.text] if atom.op == "symbol" else symbols_of(*atom.operands))
        )

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return polynomial, (self.terms,)

    def __add__(self, other: Dim) -> Dim:
        terms = dict(self.terms)
        for monomial, factor in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return polynomial(terms)

    def __mul__(self, other: Dim) -> Dim:
        return _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return _quotient(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: int) -> Dim:
        return other - self * (other // self)


def symbol(name: str, least: int = 1) -> Formula:
    """A size called `name` that is at least `least`."""
    return from_atom(Atom(name, "symbol", (least,)))


def from_atom(atom: Atom) -> Formula:
    return _intern({(atom,): 1})


def terms_of(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Formula) else {(): int(dim)}


def symbols_of(*dims: object) -> frozenset[str]:
    return frozenset().union(*(dim.symbols for dim in dims if isinstance(dim, Formula)))


def polynomial(terms: Terms) -> Dim:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return _intern(terms) if any(terms) else terms.get((), 0)


def evaluate(dim: Dim, sizes: Mapping[str, Any]) -> Any:
    """The number that `dim` is when every symbol has a size. Sizes may be numpy arrays."""
    return sum(
        factor * math.prod(_evaluate_atom(atom, sizes) for atom in monomial)
        for monomial, factor in terms_of(dim).items()
    )


def _evaluate_atom(atom: Atom, sizes: Mapping[str, Any]) -> Any:
    if atom.op == "symbol":
        return sizes[atom.text]
    operation = {"//": np.floor_divide, "min": np.minimum, "max": np.maximum}[atom.op]
    return operation(*(evaluate(operand, sizes) for operand in atom.operands))


def _intern(terms: Terms) -> Formula:
    key = frozenset(terms.items())
    with _interning:
        return _interned.get(key) or _interned.setdefault(key, Formula(terms))


@lru_cache(maxsize=4096)
def _product(left: Formula, right: Dim) -> Dim:
    if len(left.terms) * len(terms_of(right)) > MAX_TERMS:
        raise OverflowError
    terms: dict[Monomial, int] = {}
    for first, a in left.terms.items():
        for second, b in terms_of(right).items():
            monomial = tuple(sorted(first + second, key=lambda atom: atom.text))
            terms[monomial] = terms.get(monomial, 0) + a * b
    return polynomial(terms)


@lru_cache(maxsize=4096)
def _quotient(top: Dim, bottom: Dim) -> Dim:
    if isinstance(bottom, int):
        return _by_number(top, bottom) if bottom > 0 else _by_number(-top, -bottom)
    scale = math.gcd(*bottom.terms.values())
    exact = _exact_quotient(top, bottom // scale)
    return _floor(top, bottom) if exact is None else exact // scale


def _by_number(top: Dim, bottom: int) -> Dim:
    """Whole multiples leave the quotient and nested quotients merge, so a chain of strides stays one quotient."""
    terms = terms_of(top)
    whole = {m: factor // bottom for m, factor in terms.items() if not m or factor % bottom == 0}
    rest = {m: factor for m, factor in terms.items() if m not in whole}
    if not rest:
        return polynomial(whole)
    common = math.gcd(bottom, *rest.values())
    remainder = polynomial({m: factor // common for m, factor in rest.items()}) + terms.get((), 0) % bottom // common
    bottom //= common
    for monomial, factor in terms_of(remainder).items():
        if factor == 1 and len(monomial) == 1 and monomial[0].op == "//" and isinstance(monomial[0].operands[1], int):
            inner_top, inner_bottom = monomial[0].operands
            merged = (remainder - from_atom(monomial[0])) * inner_bottom + inner_top
            return polynomial(whole) + merged // (bottom * inner_bottom)
    if all(factor < 0 for factor in rest.values()):
        return polynomial(whole) - (bottom - 1 - remainder) // bottom
    return polynomial(whole) + _floor(remainder, bottom)


def _exact_quotient(top: Dim, bottom: Dim) -> Dim | None:
    """Long division of polynomials; `None` if something remains."""

    def leading(dim: Dim) -> tuple[Monomial, int]:
        return min(terms_of(dim).items(), key=lambda term: _degree_order(term[0]))

    divisor, scale = leading(bottom)
    quotient: Dim = 0
    while top != 0:
        monomial, factor = leading(top)
        if factor % scale or any(monomial.count(atom) < divisor.count(atom) for atom in divisor):
            return None
        rest = list(monomial)
        for atom in divisor:
            rest.remove(atom)
        step = polynomial({tuple(rest): factor // scale})
        quotient, top = quotient + step, top - step * bottom
    return quotient


def _floor(top: Dim, bottom: Dim) -> Formula:
    return from_atom(Atom(f"{grouped(top)} // {grouped(bottom)}", "//", (top, bottom)))


def grouped(dim: object) -> str:
    """The text of `dim`, in brackets unless it is a number, a symbol or a call."""
    text = str(dim)
    is_call = isinstance(dim, Formula) and any(text == atom.text and atom.op != "//" for atom in next(iter(dim.terms)))
    return text if is_call or text.isdecimal() else f"({text})"


def _reading_order(term: tuple[Monomial, int]) -> tuple[Any, ...]:
    monomial, factor = term
    return factor < 0, _degree_order(monomial)


def _degree_order(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [atom.text for atom in monomial]


def _sum_text(terms: Terms) -> str:
    text = ""
    for monomial, factor in terms.items():
        bare = len(monomial) == 1 and (factor == 1 or (factor == -1 and text))
        words = [atom.text if bare or atom.op != "//" else f"({atom.text})" for atom in monomial]
        product = "*".join(words if abs(factor) == 1 and words else [str(abs(factor)), *words])
        text += f" {'-' if factor < 0 else '+'} {product}" if text else f"{'-' * (factor < 0)}{product}"
    return text
