"""Index expressions that simplify as they are built, knowing the range of each index.

Ranges are what remove most divisions: with x1 below 8, (8*x0 + x1) // 8 is x0. SymPy does not use them.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from math import gcd
from typing import Any, NamedTuple


class Atom(NamedTuple):
    """A "name" and its length, an expression "//" or "%" an integer, or two joined by "^" or "*"."""

    operator: str
    left: Any
    right: Any

    def bounds(self) -> tuple[int, int]:
        if self.operator in ("name", "%"):
            return 0, self.right - 1
        low, high = self.left.bounds()
        if self.operator == "//":
            return low // self.right, high // self.right
        if self.operator == "*":
            corners = [a * b for a in (low, high) for b in self.right.bounds()]
            return min(corners), max(corners)
        ends = [low, high, *self.right.bounds()]
        size = 1 << max(end.bit_length() for end in ends)
        return -size if min(ends) < 0 else 0, size - 1

    def first_name(self) -> str:
        return self.left if self.operator == "name" else self.left.terms[0][0].first_name()


@dataclass(frozen=True)
class Expression:
    """A constant plus integer multiples of atoms. It has only the operators that transforms may use."""

    terms: tuple[tuple[Atom, int], ...] = ()
    constant: int = 0

    @staticmethod
    def index(name: str, length: int) -> Expression:
        return _single("name", name, length)

    @staticmethod
    def of(value: Any) -> Expression:
        return value if isinstance(value, Expression) else Expression((), operator.index(value))

    def bounds(self) -> tuple[int, int]:
        ends = [sorted(factor * end for end in atom.bounds()) for atom, factor in self.terms]
        return self.constant + sum(low for low, _ in ends), self.constant + sum(high for _, high in ends)

    def __add__(self, other: Any) -> Expression:
        other = Expression.of(other)
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = sorted(factors.items(), key=lambda t: (t[0].first_name(), -abs(t[1]), repr(t[0])))
        return Expression(tuple(term for term in terms if term[1]), self.constant + other.constant)

    def __mul__(self, other: Any) -> Expression:
        other = Expression.of(other)
        if self.terms and other.terms:
            return _single("*", self, other)
        varying, scale = (self, other.constant) if self.terms else (other, self.constant)
        return Expression(tuple((a, f * scale) for a, f in varying.terms if scale), varying.constant * scale)

    def __neg__(self) -> Expression:
        return self * -1

    def __sub__(self, other: Any) -> Expression:
        return self + -other

    def __rsub__(self, other: Any) -> Expression:
        return -self + other

    def __divmod__(self, divisor: int) -> tuple[Expression, Expression]:
        if (divisor := operator.index(divisor)) <= 0:
            raise ValueError("only a positive divisor has a formula")
        whole, rest = self.simplified()._split(divisor)
        low, high = rest.bounds()
        if low // divisor == high // divisor:
            return whole + low // divisor, rest - low // divisor * divisor
        for unit in sorted({gcd(factor, divisor) for _, factor in rest.terms} - {1}, reverse=True):
            coarse, fine = rest._split(unit)
            if fine._is_below(unit):
                quotient, remainder = divmod(coarse, divisor // unit)
                return whole + quotient, remainder * unit + fine
        quotient, remainder = _single("//", rest, divisor), _single("%", rest, divisor)
        (atom, factor), *others = rest.terms
        if factor == 1 and not others and not rest.constant:
            if atom.operator == "//":
                quotient = atom.left // (atom.right * divisor)
            elif atom.operator == "%" and atom.right % divisor == 0:
                quotient, remainder = atom.left // divisor % (atom.right // divisor), atom.left % divisor
        return whole + quotient, remainder

    def __floordiv__(self, divisor: int) -> Expression:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> Expression:
        return divmod(self, divisor)[1]

    def __xor__(self, other: Any) -> Expression:
        left, right = self.simplified(), Expression.of(other).simplified()
        if not left.terms:
            left, right = right, left
        if not left.terms:
            return Expression.of(left.constant ^ right.constant)
        if right == Expression():
            return left
        # Bits above those of the right side pass through.
        size = 1 << right.bounds()[1].bit_length()
        high, low = left._split(size)
        if high != Expression() and right._is_below(size) and low._is_below(size):
            return high * size + (low ^ right)
        return _single("^", left, right)

    __radd__, __rmul__, __rxor__ = __add__, __mul__, __xor__

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot follow a branch")

    def simplified(self) -> Expression:
        """Put digits back together: 8*(x // 8) + x % 8 is x."""
        for atom, factor in self.terms:
            if atom.operator != "%":
                continue
            value, radix = atom.left, atom.right
            wider = [
                value % (radix * other.right)
                for other, _ in self.terms
                if other.operator == "%" and other.left == value // radix
            ]
            for whole in [*wider, value]:
                joined = self - Expression(((atom, factor),)) + (whole - whole // radix * radix) * factor
                if len(joined.terms) < len(self.terms) and joined._size() < self._size():
                    return joined.simplified()
        return self

    def _size(self) -> int:
        sides = (side for atom, _ in self.terms for side in atom[1:] if isinstance(side, Expression))
        return len(self.terms) + sum(side._size() for side in sides)

    def _is_below(self, limit: int) -> bool:
        low, high = self.bounds()
        return low >= 0 and high < limit

    def _split(self, unit: int) -> tuple[Expression, Expression]:
        """(a, b) such that this is a*unit + b, where `a` has the terms that are multiples of `unit`."""
        whole = tuple((atom, factor // unit) for atom, factor in self.terms if factor % unit == 0)
        rest = tuple(term for term in self.terms if term[1] % unit)
        return Expression(whole, self.constant // unit), Expression(rest, self.constant % unit)


def _single(kind: str, left: Any, right: Any) -> Expression:
    atom = Atom(kind, left, right)
    low, high = atom.bounds()
    return Expression((), low) if low == high else Expression(((atom, 1),))
