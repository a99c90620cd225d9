"""What can be proved about formulas for all sizes, and the operations that need such proofs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from nbmodel.shapes.formula import Atom, Dim, Formula, from_atom, polynomial, symbol, terms_of

MAX_SIZE = 10**9
"""No free dimension is taken to reach this, so a Slice that ends here ends at the end."""
_MAX_CASES = 5
"""Minima and maxima in one formula past which no bound is sought: each doubles the work."""


@lru_cache(maxsize=16384)
def lowest(dim: Dim) -> float:
    """A number that `dim` is never below; -inf if none is found."""
    if isinstance(dim, int):
        return dim
    compound = [(atom, monomial) for monomial in dim.terms for atom in monomial if atom.op != "symbol"]
    if not compound:
        return _lowest_polynomial(dim)
    if len(compound) > 4 * _MAX_CASES or dim.text.count("min(") + dim.text.count("max(") > _MAX_CASES:
        return _lowest_by_terms(dim)
    atom, monomial = max(compound, key=lambda pair: len(pair[0].text))
    return max(_lowest_by_terms(dim), _lowest_without(dim, atom, monomial))


def highest(dim: Dim) -> float:
    return -lowest(-dim)


def _lowest_polynomial(dim: Formula) -> float:
    """Counted from each symbol's least size, a polynomial with no negative factor is lowest at the start."""
    atoms = {atom for monomial in dim.terms for atom in monomial}
    shifted = terms_of(substitute(dim, {atom.text: symbol(atom.text, 0) + atom.operands[0] for atom in atoms}))
    return -math.inf if any(monomial and factor < 0 for monomial, factor in shifted.items()) else shifted.get((), 0)


def _lowest_by_terms(dim: Formula) -> float:
    bound: float = 0
    for monomial, factor in dim.terms.items():
        lows = [_lowest_atom(atom) for atom in monomial]
        if (monomial and factor < 0) or (len(lows) > 1 and min(lows) < 0):
            return -math.inf
        bound += factor * math.prod(lows)
    return bound


def _lowest_atom(atom: Atom) -> float:
    if atom.op == "symbol":
        return atom.operands[0]
    first, second = map(lowest, atom.operands)
    if atom.op != "//":
        return min(first, second) if atom.op == "min" else max(first, second)
    if isinstance(atom.operands[1], int):
        return first // second if math.isfinite(first) else first
    return 0 if min(first, second) >= 0 else -math.inf


def _lowest_without(dim: Formula, atom: Atom, monomial: tuple[Atom, ...]) -> float:
    """The bound found by replacing `atom`, in one term, with something simpler that can only lower the sum."""
    others = list(monomial)
    others.remove(atom)
    if any(_lowest_atom(other) < 0 for other in others):
        return -math.inf
    factor = dim.terms[monomial]
    weight = polynomial({tuple(others): factor})
    rest = dim - weight * from_atom(atom)
    if atom.op != "//":
        cases = [lowest(rest + weight * operand) for operand in atom.operands]
        return max(cases) if (atom.op == "max") == (factor > 0) else min(cases)
    top, bottom = atom.operands
    if not isinstance(bottom, int):
        return -math.inf
    scaled = lowest(rest * bottom + weight * (top - (bottom - 1) if factor > 0 else top))
    return -(-scaled // bottom) if math.isfinite(scaled) else scaled


def at_most(left: Dim, right: Dim) -> bool:
    """Whether `left` never exceeds `right`."""
    return lowest(right - left) >= 0


def equal(left: Dim, right: Dim) -> bool | None:
    """True if the two always agree, False if they never do, and None if that depends on the sizes."""
    if left == right:
        return True
    low, high = lowest(left - right), highest(left - right)
    return False if low > 0 or high < 0 else True if low == high else None


def minimum(left: Dim, right: Dim) -> Dim:
    return left if at_most(left, right) else right if at_most(right, left) else _extreme("min", left, right)


def maximum(left: Dim, right: Dim) -> Dim:
    return left if at_most(right, left) else right if at_most(left, right) else _extreme("max", left, right)


def _extreme(op: str, *operands: Dim) -> Formula:
    first, second = sorted(operands, key=lambda dim: (isinstance(dim, int), str(dim)))
    return from_atom(Atom(f"{op}({first}, {second})", op, (first, second)))


def is_negative(dim: Dim) -> Dim:
    """1 where `dim` is below zero, else 0."""
    return 1 if highest(dim) < 0 else minimum(maximum(-dim, 0), 1)


def floor_div(top: Dim, bottom: Dim) -> Dim:
    """Like ``//``, and it sees when a formula divides something smaller than itself."""
    if isinstance(bottom, Formula) and at_most(top + 1, bottom) and at_most(-bottom, top):
        return -is_negative(top)
    return top // bottom


def ceil_div(top: Dim, bottom: Dim) -> Dim:
    return (top + bottom - 1) // bottom


def product(dims: Iterable[Dim | None]) -> Dim | None:
    factors: list[Any] = list(dims)
    return None if None in factors else math.prod(factors)


def total(dims: Iterable[Dim | None]) -> Dim | None:
    terms: list[Any] = list(dims)
    return None if None in terms else sum(terms)


def simplest(*dims: Dim) -> Dim:
    """Of dimensions that are known to agree, the one that reads best."""
    return min(dims, key=lambda dim: (0, 0) if isinstance(dim, int) else (len(dim.symbols), len(dim.text)))


def stretched(left: Dim, right: Dim) -> Dim:
    """What two sizes broadcast to, if they do: the larger, except that 0 wins against 1."""
    if equal(left, right):
        return simplest(left, right)
    for whole, part in ((left, right), (right, left)):
        pairs = (atom.operands for monomial in terms_of(whole) for atom in monomial if atom.op == "max")
        if any(part in pair and whole == stretched(*pair) for pair in pairs):
            return whole
    return maximum(left, right) * minimum(minimum(left, right), 1)


def substitute(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    """`dim` with some of its symbols replaced."""
    if isinstance(dim, int) or dim.symbols.isdisjoint(sizes):
        return dim
    terms = dim.terms.items()
    return sum(factor * math.prod(_substitute_atom(atom, sizes) for atom in monomial) for monomial, factor in terms)


def _substitute_atom(atom: Atom, sizes: Mapping[str, Dim]) -> Any:
    if atom.op == "symbol":
        return sizes.get(atom.text, from_atom(atom))
    first, second = (substitute(operand, sizes) for operand in atom.operands)
    return first // second if atom.op == "//" else (minimum if atom.op == "min" else maximum)(first, second)
