"""SymPy's side of the algebra. Import this lazily: SymPy takes a third of a second to load."""

from __future__ import annotations

from typing import Any

import sympy


class BitXor(sympy.Function):
    """Bitwise XOR of two integers."""

    is_integer = True

    @classmethod
    def eval(cls, a: Any, b: Any) -> Any:
        if a.is_Integer and b.is_Integer:
            return sympy.Integer(int(a) ^ int(b))
        if a.is_zero or b.is_zero:
            return a + b
        return None


class Mod(sympy.Function):
    """A remainder that SymPy leaves alone until its arguments are numbers.

    SymPy 1.14 gets remainders of its own remainders wrong: `2 * (x % 3) % 5` comes out squared.
    """

    is_integer = True
    is_nonnegative = True

    @classmethod
    def eval(cls, value: Any, modulus: Any) -> Any:
        return value % modulus if value.is_Integer and modulus.is_Integer else None


def shield_remainders(expression: Any) -> Any:
    return expression.replace(sympy.Mod, Mod)
